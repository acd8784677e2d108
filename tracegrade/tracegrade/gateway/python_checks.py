"""Has a call judged by the policy's checks in Python, which run outside the event loop and the journal's lock."""

import sqlite3
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

import anyio

from tracegrade.gateway.calls import Call
from tracegrade.gateway.past import JournalPast
from tracegrade_graders import Preflight, Rulebook
from tracegrade_graders.policy.rulebook import CompiledPolicy
from tracegrade_graders.preflight import python_preflight

MOST_EARLIER = 1000
MOST_AT_ONCE = 2  # for each set of checks, so that one which hangs holds up only its own calls


@dataclass(slots=True)
class Checking:
    """One call's judgement, which holds for as long as the calls before it stay as they were."""

    history: object
    _judge: Callable[[], Preflight]
    _limiter: anyio.CapacityLimiter
    judgement: Preflight | None = None

    async def run(self) -> None:
        self.judgement = await anyio.to_thread.run_sync(self._judge, abandon_on_cancel=True, limiter=self._limiter)


class PythonChecking:
    def __init__(self, db: sqlite3.Connection, policy: CompiledPolicy) -> None:
        self._db, self._policy, self._rulebook = db, policy, Rulebook([policy])
        self._limiters: dict[object, anyio.CapacityLimiter] = defaultdict(partial(anyio.CapacityLimiter, MOST_AT_ONCE))

    def of(self, call: Call, context: Mapping[str, Any], done: Checking | None) -> Checking | None:
        """None where no check applies. One without a judgement is yet to be run."""
        python = self._policy.python
        if python is None or not (checks := python.of_tool(call.tool)):
            return None
        if all(self._policy.tries(each.spec) for each in checks):  # they refuse nothing, so no call waits for them
            return None
        is_whole, earlier = False, []
        if "earlier" in python.attributes:
            earlier = list(islice(JournalPast(self._db, self._policy, call, {}).calls_of(None), MOST_EARLIER + 1))
            is_whole = len(earlier) <= MOST_EARLIER
        earlier = earlier if is_whole else []
        history = is_whole, [(each.id, each.ended) for each in earlier]
        if done and done.history == history:
            return done

        def judge() -> Preflight:
            spans = [span for each in [*earlier, call] for span in each.spans()]
            of_other_turns = {each.id for each in earlier if each.run != call.run}
            return python_preflight(spans, call.id, self._rulebook, context, of_other_turns, is_whole)

        return Checking(history, judge, self._limiters[checks])
