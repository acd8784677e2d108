"""How a check tells the gateway which earlier calls it needs to judge the next one."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import islice, takewhile
from typing import Any, NamedTuple, Protocol

from tracegrade_graders.base.content import Content
from tracegrade_graders.base.logic import Truth, unknown
from tracegrade_graders.policy.compiling import CALL_FIELDS
from tracegrade_graders.policy.conditions import Expression
from tracegrade_graders.policy.rulebook import CompiledPolicy
from tracegrade_graders.policy.rules import Link, Prerequisite
from tracegrade_graders.policy.tools import CompiledTool

MOST_FOR_A_CONDITION = 200


class PastCall(Protocol):
    tool: str
    arguments: dict[str, Any]
    result: Any
    succeeded: bool
    began: int
    ended: int


class Past(ABC):
    """The gateway's journal, as seen from one proposed call. Calls come latest first, and only so many of them.
    A run's calls include those of its conversation's other turns.

    Where a check reads past that limit, what it did not see could decide it, so the gateway refuses the call.
    """

    def __init__(self, policy: CompiledPolicy, tool: CompiledTool, proposed: PastCall, run: dict[str, str]) -> None:
        self.policy, self.tool, self._proposed, self._run = policy, tool, proposed, run
        self.was_cut_short = False
        self.seen_back_to: dict[Expression, int] = {}
        """Where more calls bear on a condition than were fetched: since when none is left out."""

    @abstractmethod
    def calls_of(self, tools: Collection[str] | None) -> Iterator[PastCall]:
        """The run's calls of these tools or patterns, or of all, however they ended. There is no limit to them."""

    def bearing_on(self, condition: Expression) -> list[PastCall]:
        calls = (call for call in self.calls_of(condition.tools) if condition.can_turn_on(_in_outline(call)))
        found = list(islice(calls, MOST_FOR_A_CONDITION + 1))
        if len(found) > MOST_FOR_A_CONDITION:
            self.seen_back_to[condition] = found[-2].ended
        return found[:MOST_FOR_A_CONDITION]

    def latest_since(self, link: Link, instant_ns: int) -> list[PastCall]:
        """The calls that may meet the link and ended after the instant, back to one that surely does."""
        found = []
        for call in takewhile(lambda call: call.ended > instant_ns, self.calls_of([link.tool])):
            if (fits := self._fits(link, call)) is not False:
                found.append(call)
                if fits is True and call.succeeded:
                    break
        self.was_cut_short |= len(found) > MOST_FOR_A_CONDITION
        return found[:MOST_FOR_A_CONDITION]

    @abstractmethod
    def successes(self, tool: str) -> Iterator[PastCall]:
        """The run's successful calls of a tool."""

    @abstractmethod
    def garbled_answers(self, tool: str) -> Iterator[PastCall]:
        """The run's calls of a tool whose answer was malformed or broke its schema."""

    @abstractmethod
    def effects(self) -> Iterator[PastCall]:
        """The run's writes that took effect."""

    @abstractmethod
    def attempts(self, receipt: str | None = None) -> Iterator[PastCall]:
        """The run's attempts at the same operation; with `receipt`, those that got it and that no person settled."""

    @abstractmethod
    def open_attempts(self) -> Iterator[PastCall]:
        """The uncertain attempts at the same operation that nothing has looked up, in any run."""

    @abstractmethod
    def other_uses_of_key(self) -> Iterator[PastCall]:
        """The calls that sent the same key for another operation, in any run."""

    def latest_successes(self, tool: str, entry: Prerequisite | None = None, same: str | None = None) -> list[PastCall]:
        """The latest success, and those that ran beside it, that may meet the entry and has the proposed call's value
        in the argument `same`. Failing that, the latest of all."""
        met: list[PastCall] = []
        for prior in self.successes(tool):
            if met and prior.ended <= met[0].began:
                break
            is_same = same is None or prior.arguments.get(same) == self._proposed.arguments.get(same)
            if is_same and (entry is None or self._fits(entry, prior) is not False):
                met.append(prior)
        return met or first(self.successes(tool))

    def failures_in_a_row(self) -> list[PastCall]:
        """Of the same operation, up to the policy's limit."""
        failures: list[PastCall] = []
        for attempt in self.attempts():
            if attempt.succeeded or len(failures) == self.policy.spec.limits.max_attempts:
                break
            failures.append(attempt)
        return failures

    def attempt_and_follow_ups(self, receipt: str, follow_up: str | None) -> Iterator[PastCall]:
        """The latest attempt that got this receipt, and the successful calls of a tool since."""
        for attempt in first(self.attempts(receipt)):
            yield attempt
            for call in self.successes(follow_up) if follow_up else ():
                if call.ended <= attempt.ended:
                    break
                yield call

    def _fits(self, link: Link, prior: PastCall) -> Truth:
        values = {"args": self._proposed.arguments, "run": self._run}
        values["prior"] = {"args": prior.arguments, "result": _result_of(prior)}
        return link.where is None or link.where.evaluate(values)


def _result_of(call: PastCall) -> Any:
    return Content(call.result, ("", "", ""), is_verbatim=True).with_unknowns()


def _in_outline(call: PastCall) -> dict[str, Any]:
    """As an item of `calls`, less what only its spans tell."""
    known = {"name": call.tool, "args": call.arguments, "result": _result_of(call)}
    return dict.fromkeys(CALL_FIELDS, unknown("value_missing", "")) | known


def results_read_by(condition: Expression) -> Iterable[str]:
    """The tools, or patterns."""
    if not condition.names_field("result"):
        return ()
    return ("*",) if condition.tools is None else condition.tools


def first(calls: Iterator[PastCall]) -> list[PastCall]:
    call = next(calls, None)
    return [] if call is None else [call]


class Lookback(NamedTuple):
    calls: Callable[[Past], Iterable[PastCall]]
    """Picks the earlier calls that bear on the proposed one."""
    results_of: Callable[[CompiledPolicy], Iterable[str]] = lambda policy: ()
    """The tools whose results the journal must keep. Any other result reads as not captured."""
