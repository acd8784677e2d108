"""A pass over traces that keeps a run pending while its oracle is asked."""

from collections.abc import Callable

from tracegrade.config.settings import Settings
from tracegrade.conversations.cache import TurnCache
from tracegrade.oracle.asker import patience
from tracegrade.worker.accounts import Accounts
from tracegrade.worker.publishing import next_state
from tracegrade.worker.regrade import Regrade
from tracegrade.worker.rules_of_runs import RulesOfRuns
from tracegrade_graders import Grade, Run
from tracegrade_graders.base.stages import Stages
from tracegrade_graders.facts.oracle import Question
from tracegrade_store.engine.database import Database

_AWAITED = {"message": "Waiting for the oracle's answer.", "is_awaited": True}


class WaitingRegrade(Regrade):
    def __init__(
        self,
        db: Database,
        rules: RulesOfRuns,
        settings: Settings,
        budget: int | None,
        cache: TurnCache | None,
        may_ask: Callable[[Run, Question], bool],
        accounts: Accounts,
    ) -> None:
        super().__init__(db, rules, settings, budget, cache, accounts)
        self._may_ask = may_ask
        self.questions: list[Question] = []

    def _record(self, graded: Grade) -> Stages:
        if graded.question is None or not self._may_ask(graded.run, graded.question):
            yield from super()._record(graded)
            return
        self.questions.append(graded.question)
        # A run with an oracle has no other source of its final state.
        gaps = [
            gap.model_copy(update=_AWAITED) if gap.code == "evidence.state_missing" else gap
            for gap in graded.verdict.gaps
        ]
        verdict = self._failure_under_lost_rules(graded) or graded.verdict.model_copy(update={"gaps": gaps})
        before = self._before.get(graded.run.id)
        received_ns = min(span.arrived_ns for span in graded.run.spans)
        look_again_ns = self._now_ns + int(patience(graded.question.oracle) * 1e9)
        held_to = self._rules[graded.run.id]
        turn, edition = self._turns.graded(graded, held_to.rulebook), held_to.edition
        self._add(next_state(before, verdict, graded.effects, received_ns, look_again_ns, self._now_ns, turn, edition))
