"""What runs add to the totals that limits are set on."""

from collections.abc import Iterable
from decimal import Decimal
from itertools import product
from typing import Literal, NamedTuple

from pydantic import BaseModel

from tracegrade_schemas.verdict import ANY

ONE = 10**9
"""Amounts are whole billionths, so that 0.1 and 0.2 add up to 0.3 in any order."""
UNBOUNDED = 10**28
"""Above every limit."""
LATEST_NS = 2**62
"""Senders choose the times, and the store has 64 bits for one."""
Standing = Literal["", "under", "over", "open"]


def billionths(amount: float) -> int:
    return min(round(Decimal(repr(amount)) * ONE), UNBOUNDED)


def in_figures(amount: int) -> str:
    whole, fraction = divmod(amount, ONE)
    return f"{whole:,}.{fraction:09}".rstrip("0").rstrip(".")


class Meter(NamedTuple):
    """One way of adding calls up. A change to what a limit counts makes another."""

    key: str
    within_ns: int
    """0 for no window."""
    skew_ns: int


class Account(NamedTuple):
    """One total. The last three are digests: empty where the limit does not ask, and ANY where a run does not say."""

    meter: Meter
    tenant: str = ""
    user: str = ""
    by: str = ""

    @property
    def is_loose(self) -> bool:
        return ANY in self[1:]

    def with_looser(self) -> list["Account"]:
        """Itself first, then those whose charges may belong to it."""
        choices = (dict.fromkeys((part, ANY if part else part)) for part in (self.tenant, self.user, self.by))
        return [Account(self.meter, *parts) for parts in product(*choices)]


class Charge(NamedTuple):
    """What one call or run adds to one total: at least `low`, and at most `high`."""

    account: Account
    at_ns: int
    run_id: str
    """Empty where it stands for the charges of many runs."""
    span_id: str
    """Empty where it stands for all that a run may have added which was not read whole."""
    clock: str
    low: int
    high: int
    once: str = ""
    """Equal for calls that their system carries out only once."""
    at_most: int = 0
    standing: Standing = ""
    """How the total stood against `at_most` when the run was graded. Empty where it was not held to this limit."""

    @property
    def place(self) -> tuple[int, str, str]:
        return self.at_ns, self.run_id, self.span_id


class Period(NamedTuple):
    first_ns: int
    last_ns: int


def joined(periods: Iterable[Period]) -> list[Period]:
    """In order, with those that touch as one."""
    found: list[Period] = []
    for period in sorted(periods):
        if found and period.first_ns <= found[-1].last_ns + 1:
            found[-1] = Period(found[-1].first_ns, max(period.last_ns, found[-1].last_ns))
        else:
            found.append(period)
    return found


def is_vague(charges: Iterable[Charge]) -> bool:
    """Whether they are those of a run that lacks spans, or does not say whose it is."""
    return any(not each.span_id or each.account.is_loose for each in charges)


def rests_on_others(charge: Charge) -> bool:
    """Leaving runs out only lowers a total, so one that was under its limit stays so."""
    return charge.standing in ("over", "open") and not charge.account.is_loose


MOST_RUNS_IN_TOTALS = 1000
"""That are taken along with a run."""


class Sketch(NamedTuple):
    """What a run's verdict says of it. A name that it lacks is empty."""

    run_id: str
    agent: str
    tenant_id: str
    user_id: str
    trial_id: str
    first_ns: int
    last_ns: int
    is_pending: bool


class RunsDuring(BaseModel):
    runs: list[Sketch]
    expired: Period | None
    """When the runs were made that the store no longer has."""
