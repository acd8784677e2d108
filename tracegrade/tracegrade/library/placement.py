"""Decides which process grades each trace, so that runs which must see each other are assembled together."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from tracegrade_graders import Run
from tracegrade_graders.base.values import is_mask
from tracegrade_graders.facts.deliveries import tasks_of
from tracegrade_schemas import attributes as names
from tracegrade_schemas.span import Span
from tracegrade_schemas.tenancy import name_of

_CONVERSATION_NAMES = (names.CONVERSATION_ID, names.GEN_AI_CONVERSATION_ID, names.SESSION_ID)
Moves = dict[str, int]
"""The traces of one process that are to be assembled anew, each with the process that is to do it."""


class _Holding(NamedTuple):
    process: int
    round: int
    spans: int


def ties_of(run: Run) -> list[str]:
    """Runs that share any of these stay together. An id that is shared by chance costs only time."""
    tasks = [task.task_id for task in (run.task_key, *tasks_of(run)) if task]
    return [name_of(run.id), *run.trace_ids, *tasks, *([run.header.conversation_id] if run.header else [])]


def likely_tie_of(spans: Sequence[Span]) -> str | None:
    """The conversation that a trace seems to be of. A right guess saves assembling it twice."""
    stated = (span.attributes.get(name) for name in _CONVERSATION_NAMES for span in spans)
    return next((each for each in stated if each and isinstance(each, str) and not is_mask(each)), None)


class Placement:
    def __init__(self, held: Sequence[Mapping[str, int]]) -> None:
        """Takes, for each process, how many spans it has of each trace."""
        self._processes, self._round = range(len(held)), 0
        self._leaders: dict[str, str] = {}
        self._holdings: dict[str, list[_Holding]] = defaultdict(list)
        for process, traces in enumerate(held):
            for trace_id, spans in traces.items():
                self._holdings[trace_id].append(_Holding(process, 0, spans))
        self.spans = sum(sum(traces.values()) for traces in held)

    def tie(self, ids: Iterable[str]) -> None:
        first, *others = map(self._leader_of, ids)
        self._leaders.update((other, first) for other in others if other != first)

    def _leader_of(self, name: str) -> str:
        path = []
        while name in self._leaders:
            path.append(name)
            name = self._leaders[name]
        self._leaders.update(dict.fromkeys(path, name))
        return name

    def moves(self) -> list[Moves]:
        """For each process. All are empty once each group was assembled by one process in one round."""
        groups: dict[str, list[str]] = defaultdict(list)
        for trace_id in self._holdings:
            groups[self._leader_of(trace_id)].append(trace_id)
        loads = [0 for _ in self._processes]
        scattered: list[tuple[Counter[int], list[str]]] = []
        for group in groups.values():
            holdings = [each for trace_id in group for each in self._holdings[trace_id]]
            if len({(each.process, each.round) for each in holdings}) == 1:
                loads[holdings[0].process] += sum(each.spans for each in holdings)
                continue
            scattered.append((spans := Counter[int](), group))
            for each in holdings:
                spans[each.process] += each.spans
        moves: list[Moves] = [{} for _ in self._processes]
        for spans, group in sorted(scattered, key=lambda each: -each[0].total()):
            ((owner, _),) = spans.most_common(1)
            if loads[owner] + spans.total() > self.spans / len(loads):
                owner = min(self._processes, key=loads.__getitem__)
            loads[owner] += spans.total()
            for trace_id in group:
                holdings = self._holdings[trace_id]
                for each in holdings:
                    moves[each.process][trace_id] = owner
                self._holdings[trace_id] = [_Holding(owner, self._round, sum(each.spans for each in holdings))]
        self._round += 1
        return moves
