"""A kind of finding, with all that the verdict, the gateway, the doctor and the console need to know of it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from tracegrade_schemas.codes import DIMENSIONS, Dimension, Severity
from tracegrade_schemas.policy import Tool
from tracegrade_schemas.proof import Label

HAND_OFF = "Do not try it again; tell the user, or hand the task to a person."
Telemetry = Literal["arguments", "outcome", "receipts", "authorizations", "state", "user", "tenant"]


@dataclass(frozen=True, slots=True)
class Proof:
    """How the console lays out the spans that a finding names."""

    decisive: tuple[Label, ...] = ()
    """The entries to mark."""
    shows_caller: bool = False
    """Adds the run's root, which says for whom it acts."""
    shows_writes: bool = False
    """Adds the run's writes, where no reading of the records is among the spans."""
    shows_earlier_delivery: bool = False
    """Adds the same write of an earlier run of the task."""
    quotes_planted: bool = False
    """Marks the call's arguments where they stand in the other spans."""


@dataclass(frozen=True, slots=True, eq=False)
class Code:
    name: str
    """`dimension.what_is_wrong`"""
    severity: Severity
    stands_on_loss: bool = False
    """No lost span could excuse it. Otherwise it is only suspected while a run has lost spans."""
    stands_on_lost_turn: bool = False
    """Nothing in an earlier turn could excuse it. Otherwise it is only suspected once such a turn is lost."""
    counts_blocked: bool = False
    """It applies to a call that was denied and left nothing, too."""
    advice: str | Callable[[Tool], str] = HAND_OFF
    """What the gateway tells an agent whose call it refuses for this."""
    is_cured_by_approval: bool = False
    """The gateway asks a person, and does not refuse outright."""
    outweighs: tuple[str, ...] = ()
    """The codes whose advice would mislead beside this one's."""
    needs: tuple[Telemetry, ...] = ()
    """The telemetry without which it is never found. The doctor advises from this."""
    proof: Proof = Proof()
    leaves: Literal["duplicate", "unnoticed"] | None = None
    """Why the accused write goes on the list of those that a person has to look up."""
    is_consequence: bool = False
    """It is listed after the findings that may be its cause."""
    is_omission: bool = False
    """It is about something left undone, so a provider's outage that ended the run can be its cause."""
    dimension: Dimension = field(init=False)

    def __post_init__(self) -> None:
        if self.name.partition(".")[0] not in DIMENSIONS:
            raise ValueError(f"`{self.name}` must begin with one of {', '.join(DIMENSIONS)} and a dot")
        object.__setattr__(self, "dimension", DIMENSIONS[self.name.partition(".")[0]])

    def advice_for(self, spec: Tool) -> str:
        return self.advice if isinstance(self.advice, str) else self.advice(spec)
