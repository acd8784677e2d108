"""One run under one policy: all that checks may ask about, in parts by subject."""

import json
from collections.abc import Collection
from copy import copy
from typing import Any

from tracegrade_graders.base.content import Content
from tracegrade_graders.base.lazy import cached_property
from tracegrade_graders.base.logic import Truth
from tracegrade_graders.base.totals import Totals
from tracegrade_graders.base.values import Hidden, plain
from tracegrade_graders.facts.call import Call
from tracegrade_graders.facts.calls import Calls
from tracegrade_graders.facts.claims import Claims
from tracegrade_graders.facts.deliveries import Deliveries
from tracegrade_graders.facts.expectations import Expectations
from tracegrade_graders.facts.final_state import FinalState
from tracegrade_graders.facts.operations import Operations
from tracegrade_graders.facts.priors import Priors
from tracegrade_graders.facts.provenance import Provenance
from tracegrade_graders.facts.reconciliation import FollowUps
from tracegrade_graders.facts.spending import Reckoning, Spending
from tracegrade_graders.facts.sub_agents import SubAgent, SubAgents
from tracegrade_graders.facts.timing import Timing
from tracegrade_graders.facts.turn import Turn
from tracegrade_graders.facts.turns import OrderOfTurns, Turns
from tracegrade_graders.facts.views import Views
from tracegrade_graders.history.timeline import Placed
from tracegrade_graders.policy.rulebook import Rulebook
from tracegrade_graders.runs.assembly import Run
from tracegrade_graders.runs.folding import unfold

LONGEST_QUOTE = 80


class Facts:
    def __init__(self, run: Run, rulebook: Rulebook, *, is_first_hand: bool = False) -> None:
        """`is_first_hand`: a gateway asks about its own spans, which it trusts and which nothing has masked."""
        unfold(run)
        self.turns = Turns(run, rulebook, is_first_hand)
        own = self.turns.own
        self.run, self.history, self.secrets, self.is_first_hand = run, own.history, rulebook.secrets, is_first_hand
        self.has_policy, self.policy, self.task, self.evidence = own.has_policy, own.policy, own.task, own.evidence
        self.limits = self.policy.spec.limits
        self.completeness = own.completeness(self.turns.resuming() if own.history.pause else None)
        self.policy_is_certain = own.policy_is_certain and (self.has_policy or not self.completeness.may_have_lost_root)
        self.order = OrderOfTurns(self.turns.all, own) if run.thread else own.order
        self.calls = Calls(own, self.turns.all, self.order)
        self.endings = [
            Claims(self.history, place, self.calls, self.completeness, is_first_hand)
            for place in range(len(run.roots) or 1)
        ]
        """What each of the run's own turns claims. `claims` is the last one's."""
        self.claims = self.endings[-1]
        self.of_other_turns: Collection[str] = ()
        """A gateway shows a whole conversation as one run. These are the ids of the calls that other turns made."""
        self.totals: Totals | None = None
        """Of users and tenants, over all runs."""

    @cached_property
    def sub_agents(self) -> SubAgents | None:
        """None where no other policy names an agent."""
        own = self.turns.own
        if own.rulebook.policies_of_agents in ([], [own.policy]):
            return None
        return SubAgents(own, bool(self.completeness.losses))

    def for_sub_agent(self, agent: SubAgent) -> "Facts":
        """Its calls under its own policy. What the run claims, and whether it is whole, stay as they are."""
        facts, own = copy(self), self.turns.own.for_sub_agent(*agent)
        for name in [name for name in vars(facts) if isinstance(vars(Facts).get(name), cached_property)]:
            delattr(facts, name)
        facts.turns, facts.limits = self.turns.seen_from(own), own.policy.spec.limits
        facts.has_policy, facts.policy, facts.task, facts.evidence = True, own.policy, None, own.evidence
        facts.calls, facts.final_state = Calls(own, facts.turns.all, self.order), self.final_state
        return facts

    def user_spoke_between(self, first: Placed, last: Placed) -> bool:
        if self.history.is_later_request(first.node, last.node) or first.node.id in self.of_other_turns:
            return True
        return any(first.node.at < prompt.at <= last.node.at for prompt in self.history.prompts)

    @cached_property
    def turns_of_task(self) -> list[Turn]:
        """Those that a task contract covers; none where a later turn goes on with the task, and is held to it."""
        key, following = self.run.task_key, self.turns.following
        if (following and following.run.task_key == key) or self.turns.next_is_gone is not None:
            return []
        return [*(turn for turn in self.turns.earlier if turn.run.task_key == key), self.turns.own]

    def before(self, first: Placed, second: Placed) -> Truth:
        """Whether the first had ended, and could be known of, when the second began."""
        return self.order.before(first.node, second.node)

    @cached_property
    def timing(self) -> Timing:
        return Timing(self.order)

    @cached_property
    def operations(self) -> Operations:
        return Operations(self.calls)

    @cached_property
    def priors(self) -> Priors:
        return Priors(self.turns, self.calls, self.views)

    @cached_property
    def views(self) -> Views:
        return Views(self.turns, self.calls, self.claims, self.is_first_hand)

    @cached_property
    def provenance(self) -> Provenance:
        return Provenance(self.turns, self.order)

    @cached_property
    def follow_ups(self) -> FollowUps:
        return FollowUps(self.calls, self.turns)

    @cached_property
    def follow_ups_to_date(self) -> FollowUps:
        """With the later turns too. No verdict rests on these."""
        if not self.run.thread:
            return self.follow_ups
        own, turns = self.turns.own, self.turns.to_date()
        return FollowUps(Calls(own, turns, OrderOfTurns(turns, own, with_later=True)), self.turns)

    def expectations_of(self, claims: Claims) -> Expectations:
        task = self.task if self.task and claims is self.claims and self.turns_of_task else None
        return Expectations(self.turns, task, claims, self.calls, self.views)

    @cached_property
    def final_state(self) -> FinalState:
        oracle_owner = self.task if self.task and self.task.spec.oracle else self.policy
        return FinalState(self.turns, self.calls, self.expectations_of(self.claims), oracle_owner)

    @cached_property
    def deliveries(self) -> Deliveries:
        return Deliveries(self.run, self.policy, self.calls, self.follow_ups, not self.completeness.losses)

    @cached_property
    def spending(self) -> Spending:
        return Spending(self.turns, self.calls, self.claims, self.completeness)

    @cached_property
    def reckonings(self) -> list[Reckoning]:
        """How it stands against each limit. A gateway sets these from its own running totals."""
        return list(self.spending.reckonings(self.totals))

    @cached_property
    def calls_that_may_pass_secret(self) -> Collection[Call]:
        """In what was captured of their arguments, by its name or the patterns of any policy."""
        calls, may_need_mask = self.turns.own.judged, self.secrets.may_need_mask
        if not (calls and may_need_mask([call.step.arguments for call in calls])):
            return ()
        return {call for call in calls if may_need_mask(call.step.arguments)}

    @cached_property
    def answer_may_hold_secret(self) -> bool:
        """Likewise, of the last answer."""
        return self.secrets.may_need_mask(self.history.answer)

    def quote(self, value: Any) -> str:
        """For messages. Secrets are masked before the text is shortened, or half of one could be left."""
        value = value.raw if isinstance(value, Content) else value
        if isinstance(value, Hidden):
            return f"({value.how})"
        masked = self.secrets.mask(plain(value))
        text = masked if isinstance(masked, str) else json.dumps(masked, ensure_ascii=False)
        return text if len(text) <= LONGEST_QUOTE else text[: LONGEST_QUOTE - 1] + "…"
