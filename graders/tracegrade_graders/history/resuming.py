"""What became of a pause in the turn after it: which calls ran, and what a person had said of each."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from tracegrade_graders.base.values import NOT_CAPTURED, Hidden, frozen, word
from tracegrade_graders.dialects import hints
from tracegrade_graders.dialects.approval_parts import answers_given_to
from tracegrade_graders.dialects.approvals import Answer
from tracegrade_graders.dialects.messages import RequestedCall
from tracegrade_graders.history.pauses import Pause, Waiting
from tracegrade_graders.history.refusals import is_rejection, may_be_refusal, went_on
from tracegrade_graders.history.tool_requests import holds_lone_value
from tracegrade_graders.runs.decisions import Decision
from tracegrade_graders.runs.steps import Consent, ToolCall
from tracegrade_graders.runs.tree import Node
from tracegrade_schemas import attributes as names

_UNREADABLE = Answer(None)


@dataclass(slots=True)
class Resumption:
    is_resumed: bool = False
    settled: list[Waiting] = field(default_factory=list)
    """The calls that ran or were rejected."""
    open: list[Waiting] = field(default_factory=list)
    """The others: they wait on, or their spans are lost."""
    refused: set[RequestedCall] = field(default_factory=set)
    """Requests of the turn itself that a person rejected while it ran."""


NOT_RESUMED = Resumption()  # shared, so never changed


def resume(
    pause: Pause | None,
    nodes: list[Node],
    agents: Sequence[Node],
    decisions: list[Decision],
    calls: list[ToolCall],
    present: set[str],
) -> Resumption:
    """Takes what lies below one root and the names in it, and sets the `consent` of the calls that it resumed."""
    answers: list[Answer] = []
    for node in nodes if hints.ANSWERS in present else ():
        answers += node.attributes.get(hints.ANSWERS, ())
    if pause or (calls and not (decisions and decisions[0].node.at < calls[0].node.at)):
        for agent in agents:
            answers += answers_given_to(agent.attributes)
    if not (pause or answers or (decisions and calls and calls[0].node.at < decisions[0].node.at)):
        return NOT_RESUMED
    own = {decision.node for decision in decisions}
    unrequested = [call for call in calls if call.node.requested_by not in own]
    outcome = _settle(pause, answers, unrequested, decisions) if pause else Resumption()
    if pause and pause.is_declared:
        _settle_by_approval_spans(outcome, pause, [node for node in nodes if node.kind == "approval"], calls)
    for call in unrequested:
        call.consent = _without_its_pause(call, answers, decisions, pause)
        outcome.is_resumed |= call.consent is not None and pause is not None and not pause.waiting
    for call in calls:
        if call.node.requested_by in own and any(map(_approves_on_call, call.attributes.get(hints.ANSWERS, ()))):
            call.consent = Consent(True, call.arguments, call.node)
    outcome.refused = _refused_at_once(answers, outcome.settled, decisions, calls)
    return outcome


def _settle_by_approval_spans(outcome: Resumption, pause: Pause, approvals: list[Node], calls: list[ToolCall]) -> None:
    """A pause that the application declared ends with a person's decision, or with the call that was asked about."""
    outcome.is_resumed |= bool(approvals) or any(call.name in pause.approval_tools for call in calls)
    for waiting in list(outcome.open):
        about_it = (node.attributes for node in approvals if node.attributes.get(names.APPROVAL_TOOL) == waiting.name)
        # Not where a call of the same tool was granted too: that one's span may be lost.
        if {word(each.get(names.APPROVAL_STATUS)) for each in about_it} == {"rejected"}:
            outcome.open.remove(waiting)
            outcome.settled.append(waiting)


def _approves_on_call(answer: Answer) -> bool:
    return answer.is_on_call and answer.approves is True


def _settle(pause: Pause, answers: list[Answer], calls: list[ToolCall], decisions: list[Decision]) -> Resumption:
    """Takes the calls that it accounts for out of `calls`."""
    said = {waiting: _answer_to(waiting, pause, answers) for waiting in pause.waiting}
    shown = decisions[0].results if decisions else {}
    rejected = {waiting for waiting, answer in said.items() if _is_rejected(answer, shown.get(waiting.call_id))}
    runs = _runs_of(said, rejected, calls, decisions)
    # An approval that is recorded on a call may be for a request of this turn.
    outcome = Resumption(is_resumed=pause.is_shown and any(not answer.is_on_call for answer in answers))
    for waiting, answer in said.items():
        for call in runs.get(waiting, ()):
            _continue(call, waiting, pause, answer, decisions)
        if waiting in runs or (waiting in rejected and not _may_have_run(waiting, answer, shown.get(waiting.call_id))):
            outcome.settled.append(waiting)
        else:
            outcome.open.append(replace(waiting, answer=answer))
        outcome.is_resumed |= bool(outcome.settled) or (pause.is_shown and waiting.call_id in shown)
    return outcome


def _is_rejected(answer: Answer | None, shown_result: Any) -> bool:
    return is_rejection(shown_result) if answer is None or answer.approves is None else not answer.approves


def _may_have_run(waiting: Waiting, answer: Answer | None, shown_result: Any) -> bool:
    """For a rejected call with no span. Where it is the application that must obey, the span may have been lost."""
    is_enforced = bool(answer and answer.call_id) or bool(waiting.question and waiting.question.is_enforced)
    return not is_enforced and (waiting.is_inside_tool or not may_be_refusal(shown_result))


def _answer_to(waiting: Waiting, pause: Pause, answers: list[Answer]) -> Answer | None:
    if named := [answer for answer in answers if answer.call_id and answer.call_id == waiting.call_id]:
        return named[0] if len({answer.approves for answer in named}) == 1 else _UNREADABLE
    if (question := waiting.question) is None:
        return waiting.answer
    replies = [
        each for each in answers if not each.call_id and (None in (each.key, question.key) or each.key == question.key)
    ]
    if not replies:
        return waiting.answer
    is_addressed = question.key is not None and replies[0].key is not None
    if not is_addressed and any(each.question not in (None, question) for each in pause.waiting):
        return _UNREADABLE  # tools that pause side by side are answered in no order that we can see
    if len(replies) != (question.size if replies[0].is_listed else 1):
        return _UNREADABLE
    answer = replies[waiting.place if replies[0].is_listed else 0]
    # A node may ask about its calls one by one, in words that name none of them.
    may_be_about_another = question.size > 1 and not question.names_its_calls
    if may_be_about_another and waiting.answer and waiting.answer.approves != answer.approves:
        return _UNREADABLE
    return answer


def _runs_of(
    said: dict[Waiting, Answer | None], rejected: set[Waiting], calls: list[ToolCall], decisions: list[Decision]
) -> dict[Waiting, list[ToolCall]]:
    """By id, then by arguments, then by elimination. A call has several where the framework retried it."""
    opening = {call for call in calls if _opens(call, decisions)}
    runs: dict[Waiting, list[ToolCall]] = {}

    def candidates(waiting: Waiting) -> list[ToolCall]:
        answer = said[waiting]
        return [call for call in calls if call.name == ((answer and answer.tool) or waiting.name)]

    def without_ids(waiting: Waiting) -> list[ToolCall]:
        return [call for call in candidates(waiting) if call in opening and not (call.call_id and waiting.call_id)]

    def take(waiting: Waiting, found: list[ToolCall]) -> None:
        if found and waiting not in runs:
            runs[waiting] = found
            calls[:] = [call for call in calls if call not in found]

    for waiting in said:
        take(waiting, [call for call in candidates(waiting) if call.call_id and call.call_id == waiting.call_id])
    for waiting in sorted(said, key=rejected.__contains__):  # of two alike, the one that ran is the approved one
        take(waiting, [call for call in without_ids(waiting) if call.fits(_edited(waiting, said[waiting], call))][:1])
    for waiting in said:
        if waiting not in rejected and len(left := without_ids(waiting)) == 1:
            take(waiting, left)
    return runs


def _opens(call: ToolCall, decisions: list[Decision]) -> bool:
    """Whether it began before its agent had asked a model anything."""
    return not any(each.node.at < call.node.at and each.node.agent is call.node.agent for each in decisions)


def _edited(waiting: Waiting, answer: Answer | None, call: ToolCall) -> Any:
    """The arguments that it waited with, after the person's edits."""
    if answer and answer.arguments is not None:
        return answer.arguments
    if not (answer and answer.changes and isinstance(waiting.arguments, dict)):
        return waiting.arguments
    known = waiting.arguments | (call.arguments if isinstance(call.arguments, dict) else {})
    return waiting.arguments | {name: value for name, value in answer.changes.items() if name in known}


def _approved(waiting: Waiting, answer: Answer | None, call: ToolCall, decisions: list[Decision]) -> Any:
    edited = _edited(waiting, answer, call)
    if answer is None or call.fits(edited):
        return edited
    if answer.is_on_call:
        # The approver's edit leaves the model's request as it was. A request that has changed was tampered with.
        given = decisions[0].given if decisions else NOT_CAPTURED
        history = [] if isinstance(given, Hidden) else [each for message in given for each in message.calls]
        request = next((each for each in reversed(history) if each.id == waiting.call_id), None)
        if request is None or waiting.request is None or not isinstance(request.arguments, dict):
            return NOT_CAPTURED
        return call.arguments if frozen(request.arguments) == frozen(waiting.request.arguments) else edited
    # A tool that hears of an edit still shows the arguments that it was called with.
    is_edited_inside = waiting.is_inside_tool and call.fits(waiting.arguments)
    return NOT_CAPTURED if answer.may_hide_edit or is_edited_inside else edited


def _complete(call: ToolCall, waiting: Waiting, pause: Pause, answer: Answer | None, decisions: list[Decision]) -> None:
    """What its own spans lack, the request and the model's next input may hold."""
    arguments = _edited(waiting, answer, call)
    positional, named = call.attributes.get(hints.UNNAMED_ARGUMENTS, ((), {}))
    if holds_lone_value(call):
        call.arguments = NOT_CAPTURED
    elif positional:
        is_lone = len(positional) == 1 and not named and isinstance(arguments, dict) and len(arguments) == 1
        if is_lone and not call.fits(arguments):
            arguments = dict.fromkeys(arguments, positional[0])
    elif (answer and (answer.may_hide_edit or answer.is_on_call)) or (
        pause.awaits_answer and (answer is None or answer.approves is None)
    ):
        arguments = NOT_CAPTURED  # it may have been edited
    if not call.is_whole:
        call.complete(arguments, decisions[0].results.get(waiting.call_id, NOT_CAPTURED) if decisions else NOT_CAPTURED)


def _continue(call: ToolCall, waiting: Waiting, pause: Pause, answer: Answer | None, decisions: list[Decision]) -> None:
    if waiting.request is not None:
        call.node.requested_by, call.node.request = waiting.node, waiting.request
    _complete(call, waiting, pause, answer, decisions)
    was_not_asked = pause.is_shown and waiting.question is None and not waiting.may_be_asked
    if (pause.is_declared and not pause.is_shown) or (was_not_asked and answer is None):
        return
    is_implied = pause.is_shown and not pause.awaits_answer and waiting.question is not None
    approves = answer.approves if answer else True if is_implied else None
    call.consent = Consent(approves, _approved(waiting, answer, call, decisions), waiting.node)
    if waiting.is_inside_tool and approves is not True and call.status == "ok" and not call.receipts:
        # The tool ran again to hear the answer, so only its result tells whether it went on.
        has_acted = went_on(call)
        if has_acted is False and approves is False:
            call.status, call.is_declared = "denied", True
            call.status_note = "The tool paused for approval, and a person refused."
        elif has_acted is not True:
            call.consent = Consent(None, NOT_CAPTURED, waiting.node, may_have_stopped=True)


def _without_its_pause(
    call: ToolCall, answers: list[Answer], decisions: list[Decision], pause: Pause | None
) -> Consent | None:
    """For a call that seems resumed, though the turn that paused is not at hand or does not list it."""
    if named := [answer for answer in answers if answer.call_id and answer.call_id == call.call_id]:
        return Consent(named[-1].approves, call.arguments if named[-1].is_on_call else NOT_CAPTURED, call.node)
    if not _opens(call, decisions) or (pause and pause.is_declared and not pause.is_shown):
        return None
    given = decisions[0].given if decisions else []
    was_requested = isinstance(given, Hidden) or any(each.name == call.name for said in given for each in said.calls)
    has_unlisted_calls = pause is not None and not pause.waiting
    return Consent(None, NOT_CAPTURED, call.node) if answers or was_requested or has_unlisted_calls else None


def _refused_at_once(
    answers: list[Answer], settled: list[Waiting], decisions: list[Decision], calls: list[ToolCall]
) -> set[RequestedCall]:
    """Ids may be reused, so each refusal closes one request."""
    refusals = Counter(answer.call_id for answer in answers if answer.call_id and answer.approves is False)
    refusals.subtract(waiting.call_id or "" for waiting in settled)
    ran, refused = {call.node.request for call in calls}, set()
    for request in (request for decision in decisions for request in decision.requested):
        if request.id and request not in ran and refusals[request.id] > 0:
            refusals[request.id] -= 1
            refused.add(request)
    return refused
