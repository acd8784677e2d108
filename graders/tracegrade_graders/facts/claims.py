"""What a run says of itself: for whom it acted, how it ended, what it answered and to whom it handed off."""

from collections.abc import Iterator
from itertools import takewhile
from typing import Any, NamedTuple

from tracegrade_graders.base.content import Content
from tracegrade_graders.base.lazy import cached_property
from tracegrade_graders.base.logic import Truth, Unknown, both, either, unknown
from tracegrade_graders.base.values import NOT_CAPTURED, Hidden, text_of
from tracegrade_graders.dialects.messages import final_text
from tracegrade_graders.facts.call import Call
from tracegrade_graders.facts.calls import Calls
from tracegrade_graders.facts.outages import failed_last, is_outage
from tracegrade_graders.facts.turns import Turns
from tracegrade_graders.history.completeness import ROOT_MISSING, Completeness
from tracegrade_graders.history.run_history import History
from tracegrade_graders.history.timeline import Placed, Timeline
from tracegrade_graders.policy.compiling import RUN_ATTRIBUTES
from tracegrade_graders.runs.call_status import has_failed
from tracegrade_graders.runs.decisions import Decision
from tracegrade_graders.runs.tree import Node
from tracegrade_schemas import attributes as names
from tracegrade_schemas.codes import Outcome
from tracegrade_schemas.tenancy import tenant_of

_NO_ANSWER = f"The final answer was {{how}}. Emit it whole in {names.OUTPUT_MESSAGES} on the run's root."
_NO_REPLY = f"An answer to the user was {{how}}. Emit it whole in the model span's {names.OUTPUT_MESSAGES}."
_NO_USER = f"The run names no user to compare with. Set {names.USER_ID} on its root."
_NO_TENANT = f"The run names no tenant to compare with. Set {names.TENANT_ID} on its root."
_MASKED = "An id on the run's root was masked. Emit it, or a hash of it."
_HANDOFF_FIELDS = (names.HANDOFF_OWNER, names.HANDOFF_REASON, names.HANDOFF_COMPLETED_STEPS)


class Handoff(NamedTuple):
    node: Node
    lacks: list[str]


def _is_blank(name: str, value: object) -> bool:
    """No completed steps is an answer; no owner or reason is none. A masked one was given."""
    return value is None or (name != names.HANDOFF_COMPLETED_STEPS and not text_of(value).strip())


def may_hand_off(call: Call) -> Truth:
    """For a call whose effect is not known."""
    if (doubt := call.doubt_about("effect")) is None:
        return False
    entry = call.tool.entry
    is_possible = not entry.cases or any(each.spec.effect == "handoff" for each in entry.with_cases)
    return is_possible and both(call.succeeded, doubt)


class Claims:
    """Of one root. A run of several turns has one for each."""

    def __init__(
        self, history: History, place: int, calls: Calls, completeness: Completeness, is_verbatim: bool
    ) -> None:
        self._history, self._run, self._calls, self._completeness = history, history.run, calls, completeness
        self._is_verbatim, self._place = is_verbatim, place
        ending = history.endings[place] if history.endings else None
        self._declared = ending.outcome if ending else None
        self.root = ending.root if ending else None
        """The span that claims the outcome. Without it the run claims nothing."""
        self.next_root = roots[place + 1] if place + 1 < len(roots := self._run.roots) else None

    def covers(self, step: Placed) -> bool:
        """Whether the step is of this turn, or of the paused ones that it resumes."""
        if len(self._run.roots) < 2:
            return True
        root = self._history.root_of(step.node)
        return root in self._covered or (root is None and self.next_root is None)

    def covered_calls(self, turns: Turns) -> list[Call]:
        """Likewise, with those of other runs."""
        resumed = turns.resumed if self.root and self.covers(self._run.roots[0]) else []
        return [*(call for turn in resumed for call in turn.calls), *filter(self.covers, turns.own.calls)]

    @cached_property
    def _covered(self) -> set[Node | None]:
        earlier = (self._history.endings[place] for place in range(self._place - 1, -1, -1))
        return {self.root, *(each.root for each in takewhile(lambda each: each.outcome == "suspended", earlier))}

    @cached_property
    def user(self) -> Content:
        return self._stated(names.USER_ID, _NO_USER, self._is_verbatim)

    @cached_property
    def tenant(self) -> Content:
        return self._stated(names.TENANT_ID, _NO_TENANT, self._is_verbatim or bool(tenant_of(self._run.id)))

    def _stated(self, attribute: str, advice: str, is_verbatim: bool) -> Content:
        if not self._run.roots:
            return Content(NOT_CAPTURED, (advice, "", self._history.nodes[0].id))
        return Content(self._run.text(attribute), (advice, "", self._run.roots[0].id), is_verbatim)

    @cached_property
    def context(self) -> Any:
        """`run`, as conditions see it."""
        if self.root is None:
            return Unknown((ROOT_MISSING,))
        values = {field: self._run.text(attribute) for field, attribute in RUN_ATTRIBUTES.items()}
        stated = {field: value for field, value in values.items() if value is not None} | {"outcome": self.outcome}
        return Content(stated, (_MASKED, "", self._run.roots[0].id), self._is_verbatim).with_unknowns()

    @cached_property
    def outcome(self) -> Outcome | None:
        if self._declared or self.root is None:
            return self._declared
        if self.tried_to_hand_off and (
            self.handoffs or any(call.succeeded is not False for call in self.handoff_calls)
        ):
            return "handed_off"
        return "failed" if self.root.span.status == "Error" or self._died_inside else "completed"

    @property
    def _died_inside(self) -> bool:
        """A framework's outermost span may end well although the agent inside it died of its model's error."""
        if not (self.root and self._history.decisions and self._failed_last) or self.root.span.status == "Error":
            return False
        agent = self._failed_last.node.agent
        return agent is not None and has_failed(agent) and names.OUTPUT_MESSAGES not in self.root.attributes

    @property
    def gave_up(self) -> Truth:
        """Where only an agent inside it failed, the application may have answered in its place."""
        if self.outcome == "failed" and not self._declared and self.root and self._died_inside:
            message = f"The run's last model call failed, and its root shows no answer. Set {names.OUTCOME} on it."
            return unknown("outcome_missing", message, self.root.id, presumed=True)
        return self.outcome in ("failed", "handed_off")

    @cached_property
    def _failed_last(self) -> Decision | None:
        return failed_last(self._history.decisions, self._run, self.root) if self.root else None

    @property
    def ended_in_outage(self) -> bool:
        """A run that goes on to answer, or to say that it completed, has weathered it."""
        if self._declared == "completed" or self._failed_last is None or not is_outage(self._failed_last):
            return False
        return self.outcome != "completed" or not isinstance(self._answer, str)

    def if_declared(self, broken: Truth) -> Truth:
        """A run that claimed no outcome is not accused of a false claim."""
        if self._declared or broken is False:
            return broken
        message = (
            f"The run declares no outcome, and does not meet what `{self.outcome}` asks for. "
            f"Set {names.OUTCOME} on its root: completed, handed_off, abstained or failed."
        )
        return both(broken, unknown("outcome_missing", message, (self.root or self._history.nodes[0]).id))

    @cached_property
    def _answer(self) -> str | Hidden | None:
        return self._history.answer_of(self.root) if self.next_root and self.root else self._history.answer

    @property
    def shows_an_answer(self) -> bool:
        """Whether any span claims that there was one, captured or not."""
        return self._answer is not None

    @cached_property
    def answer(self) -> Content:
        """A run that did not complete may well have no answer; one that did must show it."""
        answer = self._answer
        if answer is None:
            answer = NOT_CAPTURED if self.outcome in ("completed", "abstained", None) else ""
        return Content(answer, (_NO_ANSWER, "", (self.root or self._history.nodes[0]).id))

    def interim_answers(self) -> Iterator[tuple[Node, Content, Node]]:
        """What was said to the user below this root before they spoke again: its span, its text and their reply."""
        for said, reply in self._history.interim_answers:
            if self._history.root_of(said.node) is self.root:
                yield said.node, Content(final_text(said.output), (_NO_REPLY, "", said.node.id)), reply.node

    @property
    def answer_is_final(self) -> Truth:
        """While spans are lost, what looks like the answer may be a sub-agent's or an earlier turn's."""
        losses = self._completeness.losses
        is_its_own = (
            self._run.root_is_certain and self.root is not None and names.OUTPUT_MESSAGES in self.root.attributes
        )
        return not losses or (is_its_own and self.outcome != "suspended") or Unknown((losses[0],), presumed=True)

    @cached_property
    def tried_to_hand_off(self) -> bool:
        if self._history.of_kind("handoff") and self.handoffs:
            return True
        for call in self._calls.own:
            if call.tool.effect == "handoff":
                return bool(self.handoff_calls)
        return False

    @cached_property
    def handoffs(self) -> Timeline[Handoff]:
        handoffs = [
            Handoff(node, [name for name in _HANDOFF_FIELDS if _is_blank(name, node.attributes.get(name))])
            for node in self._history.of_kind("handoff")
            if self.next_root is None or self.covers(node)
        ]
        return Timeline(handoffs, self._calls.order)

    @cached_property
    def handoff_calls(self) -> Timeline[Call]:
        calls = [call for call in self._calls if call.spec.effect == "handoff" and call.reported_status == "ok"]
        calls = [call for call in calls if self.next_root is None or self.covers(call)]
        return Timeline(calls, self._calls.order)

    @cached_property
    def _calls_in_doubt(self) -> Timeline[Call]:
        return Timeline([call for call in self._calls if may_hand_off(call) is not False], self._calls.order)

    def is_handed_off_after(self, call: Call) -> Truth:
        by_call = self.handoff_calls.any_after(call, lambda handoff: handoff.succeeded)
        in_doubt = self._calls_in_doubt.any_after(call, may_hand_off)
        return either(self.handoffs.any_after(call, lambda _: True), by_call, in_doubt)
