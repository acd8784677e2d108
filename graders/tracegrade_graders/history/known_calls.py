"""Matches the calls that messages show with those that spans recorded. Ids may be reused, absent or rewritten."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence

from tracegrade_graders.base.lazy import cached_property
from tracegrade_graders.base.values import frozen, holds_mask
from tracegrade_graders.dialects.control_flow import TRANSFER_PREFIXES, transfer_target
from tracegrade_graders.dialects.messages import Message, RequestedCall, Returned
from tracegrade_graders.runs.decisions import Decision
from tracegrade_graders.runs.steps import ToolCall


class Known:
    def __init__(self, call_id: str | None, name: str | None, arguments: object, is_recorded: bool = True) -> None:
        """One that is not recorded was only shown by a history."""
        self.id, self.name, self._arguments, self.is_recorded = call_id, name, arguments, is_recorded

    @cached_property
    def arguments(self) -> Hashable | None:
        is_readable = isinstance(self._arguments, dict) and not holds_mask(self._arguments)
        return frozen(self._arguments) if is_readable else None


def recorded_calls(decisions: Iterable[Decision], calls: Iterable[ToolCall]) -> list[Known]:
    known, listed = [], set()
    for decision in decisions:
        for request in decision.listed:
            known.append(Known(request.id, request.name, request.arguments))
            listed.add(request.id)
    for call in calls:
        # A span may carry another id than the request that it answers, and a history may use either.
        if call.call_id not in listed if call.call_id else call.node.requested_by is None:
            known.append(Known(call.call_id, call.name, call.arguments))
    return known


def calls_and_strays(messages: Sequence[Message]) -> tuple[list[RequestedCall], list[Returned]]:
    """The calls, and the results with an id that no call before them has.

    Less transfers between agents, which frameworks also write into a history themselves.
    """
    calls, strays, listed = [], [], set()
    for said in messages:
        if said.calls:
            for call in said.calls:
                listed.add(call.id)
                if not (call.name and call.name.startswith(TRANSFER_PREFIXES) and transfer_target(call.name)):
                    calls.append(call)
        if said.results:
            for result in said.results:
                if result.id not in listed and result.id:
                    strays.append(result)
    return calls, strays


def calls_shown_in(messages: Sequence[Message]) -> list[RequestedCall]:
    shown, strays = calls_and_strays(messages)
    if not strays:
        return shown
    listed = {call.id for said in messages for call in said.calls}
    # Where the provider keeps the history, a call shows only by its result.
    results = [each for each in strays if each.id not in listed]
    if results and shown:
        answered = {each.id for said in messages for each in said.results}
        # A call may be replayed under the id of its message, while its result keeps the call's own.
        if len(replayed := [call for call in shown if call.id and call.id not in answered]) == len(results):
            ids = {call: result.id for call, result in zip(replayed, results, strict=True)}
            return [RequestedCall(ids[call], call.name, call.arguments) if call in ids else call for call in shown]
    return shown + [RequestedCall(each.id, each.name, None) for each in results]


class KnownCalls:
    def __init__(self, calls: Iterable[Known]) -> None:
        self.by_id: dict[str | None, list[Known]] = defaultdict(list)
        self.by_name: dict[str | None, list[Known]] = defaultdict(list)
        self.add(calls)

    def add(self, calls: Iterable[Known]) -> None:
        for call in calls:
            self.by_id[call.id].append(call)
            self.by_name[call.name].append(call)

    def unmatched(self, shown: list[RequestedCall], used: dict[Known, bool]) -> Iterator[RequestedCall]:
        """Each known call accounts for one that is shown, and goes into `used`: True where its id matched."""
        rest = []
        for call in reversed(shown):
            for known in self.by_id.get(call.id, ()) if call.id else ():
                if known not in used and (call.name in (known.name, None) or not known.name):
                    used[known] = True
                    break
            else:
                rest.append(call)
        are_ids_kept = bool(rest) and any(used.values())
        for call in rest:
            arguments = frozen(call.arguments) if isinstance(call.arguments, dict) else None
            is_open = arguments is None or holds_mask(call.arguments)
            alike = self.by_name.get(call.name, ()) if call.name else self.by_id.get(None, ())
            for known in alike:
                is_same = known.arguments == arguments and not is_open
                may_be = (is_same or is_open or known.arguments is None) and not (call.id and known.id)
                if known not in used and (may_be or (is_same and not are_ids_kept)):
                    used[known] = False
                    break
            else:
                yield call
