"""Which rules each run of a plan is held to: those that first graded it, until a regrade is asked for."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import NamedTuple

from tracegrade.rules.live_rules import edition_of
from tracegrade_graders import Run
from tracegrade_graders.policy.rulebook import Rulebook
from tracegrade_schemas.tenancy import tenant_of
from tracegrade_store.verdicts.run_states import RunState


class HeldTo(NamedTuple):
    edition: str
    rulebook: Rulebook
    failed_as: RunState | None = None
    """Its FAIL under rules that cannot be had, for which `rulebook` stands in."""


class RulesOfRuns:
    """`asked` are the traces whose regrade was asked for."""

    def __init__(self, current: Rulebook, load: Callable[[str], Rulebook | None], asked: Collection[str]) -> None:
        self.current, self._load, self._asked = current, load, asked
        self._in_force = HeldTo(edition_of(current), current)
        self._held: dict[str, HeldTo] = {}

    def __getitem__(self, run_id: str) -> HeldTo:
        return self._held[run_id]

    def choose(self, runs: Iterable[Run], stored: Mapping[str, RunState]) -> dict[str, Rulebook]:
        """A run that was renamed, or joined from several, inherits from the oldest."""
        holders: dict[str, list[RunState]] = defaultdict(list)
        for state in stored.values():
            for trace_id in state.trace_ids:
                holders[trace_id].append(state)
        for run in runs:
            former = [state for trace_id in run.trace_ids for state in holders.get(trace_id, ())]
            former = [state for state in former if tenant_of(state.run_id) in ("", tenant_of(run.id))]
            self._held[run.id] = self._held_to(run.trace_ids, former)
        return {run_id: held.rulebook for run_id, held in self._held.items()}

    def edition_of_ungraded(self, trace_ids: Iterable[str], before: RunState | None) -> str:
        return before.edition if before and not self._is_asked(trace_ids) else self._in_force.edition

    def _is_asked(self, trace_ids: Iterable[str]) -> bool:
        return any(trace_id in self._asked for trace_id in trace_ids)

    def _held_to(self, trace_ids: Iterable[str], former: list[RunState]) -> HeldTo:
        if not former or self._is_asked(trace_ids):
            return self._in_force
        edition = min(former, key=lambda state: (state.received_ns, state.run_id)).edition
        if edition == self._in_force.edition:
            return self._in_force
        if edition and (rulebook := self._load(edition)):
            return HeldTo(edition, rulebook)
        failed = next((state for state in former if state.result == "FAIL"), None)
        return HeldTo(edition, self.current, failed) if failed else self._in_force
