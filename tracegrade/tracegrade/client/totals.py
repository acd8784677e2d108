"""The totals that some stored runs would be held to under other rules, from all the runs in their windows."""

from collections import defaultdict
from collections.abc import Callable, Iterator

from pydantic import TypeAdapter

from tracegrade.client.connection import Client
from tracegrade.client.stored import run_batches
from tracegrade.config.settings import Settings
from tracegrade_graders import Rulebook
from tracegrade_graders.base.totals import Totals
from tracegrade_graders.facts.charges import Owner, charges_of_sketch
from tracegrade_graders.grading import measure
from tracegrade_schemas.charges import Charge, Period, RunsDuring, Sketch, is_vague, joined

_PAGE = TypeAdapter(RunsDuring)


class StoredTotals:
    def __init__(self, client: Client, settings: Settings, rulebook: Rulebook) -> None:
        self._client, self._settings, self._rulebook = client, settings, rulebook
        self._charges: dict[str, list[Charge]] = {}
        self._expired: Period | None = None
        self._totals = Totals(())

    def read_around(self, run_ids: list[str], advance: Callable[[int], object]) -> None:
        """`advance` is told how many of these runs have been read."""
        self._measure(run_ids, advance)
        judged = [charge for own in self._charges.values() for charge in own if charge.span_id]
        owners = {charge.account[1:3] for charge in judged}
        sketches = {sketch.run_id: sketch for period in _windows_of(judged) for sketch in self._during(period)}
        others = [each for each in sketches.values() if each.run_id not in self._charges and _may_add(each, owners)]
        self._measure([each.run_id for each in others], lambda _: None)
        for sketch in others:
            self._charges.setdefault(sketch.run_id, charges_of_sketch(sketch, self._rulebook))
        arriving = {each.run_id for each in sketches.values() if each.is_pending}
        self._charges = {run: own for run, own in self._charges.items() if not (run in arriving and is_vague(own))}
        self._totals = Totals((charge for own in self._charges.values() for charge in own), self._expired)

    def around(self, charges: list[Charge]) -> Totals:
        """For `grade`. A run may have got more spans since it was read."""
        by_run: dict[str, list[Charge]] = defaultdict(list)
        for charge in charges:
            by_run[charge.run_id].append(charge)
        changed = {run: own for run, own in by_run.items() if own != self._charges.get(run) and not is_vague(own)}
        if changed:
            self._charges |= changed
            self._totals = Totals((charge for own in self._charges.values() for charge in own), self._expired)
        return self._totals

    def _measure(self, run_ids: list[str], advance: Callable[[int], object]) -> None:
        for runs in run_batches(self._client, run_ids, self._settings, {}):
            self._charges |= {run.id: measure(run, self._rulebook) for run in runs}
            advance(len(runs))

    def _during(self, period: Period) -> Iterator[Sketch]:
        after = ""
        while True:
            page = _PAGE.validate_python(self._client.get("during", **period._asdict(), after=after))
            self._expired = page.expired
            if not page.runs:
                return
            yield from page.runs
            after = page.runs[-1].run_id


def _windows_of(charges: list[Charge]) -> list[Period]:
    """Twice as far back, since a charge in the window may repeat one before it."""
    reaches = ((each.at_ns, each.account.meter) for each in charges)
    return joined(Period(at - 2 * meter.within_ns - meter.skew_ns, at + meter.skew_ns) for at, meter in reaches)


def _may_add(sketch: Sketch, owners: set[tuple[str, str]]) -> bool:
    """A verdict names no owner where only a span below the root does, or an earlier turn."""
    tenant, user = Owner.named(sketch.tenant_id, sketch.user_id, sketch.trial_id)
    return not (sketch.agent and sketch.user_id) or (tenant, user) in owners or (tenant, "") in owners
