"""How a check tells the gateway which earlier calls it needs to judge the next one."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, Protocol

from tracegrade_graders.base.content import Content
from tracegrade_graders.policy.rulebook import CompiledPolicy
from tracegrade_graders.policy.rules import Prerequisite
from tracegrade_graders.policy.tools import CompiledTool


class PastCall(Protocol):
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
            if is_same and (entry is None or self._may_meet(entry, prior)):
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

    def _may_meet(self, entry: Prerequisite, prior: PastCall) -> bool:
        result = Content(prior.result, ("", "", ""), is_verbatim=True).with_unknowns()
        values = {"args": self._proposed.arguments, "run": self._run}
        values["prior"] = {"args": prior.arguments, "result": result}
        return entry.where is None or entry.where.evaluate(values) is not False


def first(calls: Iterator[PastCall]) -> list[PastCall]:
    call = next(calls, None)
    return [] if call is None else [call]


class Lookback(NamedTuple):
    calls: Callable[[Past], Iterable[PastCall]]
    """Picks the earlier calls that bear on the proposed one."""
    results_of: Callable[[CompiledPolicy], Iterable[str]] = lambda policy: ()
    """The tools whose results the journal must keep. Any other result reads as not captured."""
