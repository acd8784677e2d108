"""How a run stands against each limit of its policy."""

from collections.abc import Iterator
from typing import NamedTuple

from tracegrade_graders.base.lazy import cached_property
from tracegrade_graders.base.logic import Truth, Unknown, unknown
from tracegrade_graders.base.totals import Totals
from tracegrade_graders.facts.call import Call
from tracegrade_graders.facts.calls import Calls
from tracegrade_graders.facts.charges import (
    Entry,
    Measurer,
    charges_of_unread,
    limits_on,
    owner_of,
    period_of,
    unread_charges,
)
from tracegrade_graders.facts.claims import Claims
from tracegrade_graders.facts.sub_agents import SubAgents
from tracegrade_graders.facts.turn import Turn
from tracegrade_graders.facts.turns import Turns
from tracegrade_graders.history.completeness import Completeness
from tracegrade_graders.history.order import clocks_leave_open
from tracegrade_graders.history.recollection import Loss
from tracegrade_graders.policy.limits import CompiledLimit
from tracegrade_graders.runs.conversations import Apart
from tracegrade_schemas import attributes as names
from tracegrade_schemas.charges import Charge
from tracegrade_schemas.verdict import ANY

_EXPIRED = (
    "A limit's window reaches back to runs that have expired. Keep verdicts for longer than the limit's `within`."
)


class Reckoning(NamedTuple):
    entry: Entry
    is_over: Truth
    total: int = 0
    """At least."""
    parts: tuple[Charge, ...] = ()
    """The latest others that make it up."""


class Spending:
    def __init__(self, turns: Turns, calls: Calls, claims: Claims, completeness: Completeness) -> None:
        self._turns, self._calls, self._completeness = turns, calls, completeness
        self._own, self._run, self._policy = turns.own, turns.own.run, turns.own.policy
        self._owner = owner_of(self._run, turns.earlier)
        self.measurer = Measurer(self._own, claims, completeness, self._policy, self._owner)
        self._only = None if self._own.judged is self._own.calls else self._own.judged
        """A sub-agent's calls, where it is held to its own policy."""
        self._claims = claims
        self._may_be_of_another_policy = bool(completeness.losses) and not self._own.policy_is_certain

    @cached_property
    def _wide(self) -> list[Entry]:
        """A lost span might show that a call was stopped, so such a run proves nothing against another."""
        entries = self.measurer.entries("user", "tenant", only=self._only)
        if not (self._completeness.may_hide_steps or self._may_be_of_another_policy):
            return list(entries)
        return [
            each if each.limit in self._read_from_roots else _in_doubt(each, self._completeness) for each in entries
        ]

    @cached_property
    def _read_from_roots(self) -> list[CompiledLimit]:
        """The limits on cost and time, which no span that is lost below the roots bears on."""
        is_sure = self._completeness.has_every_root and self._own.policy_is_certain
        budgets = self._policy.totals.budgets if is_sure else []
        return [limit for limit in budgets if limit.key in ("max_cost", "max_duration")]

    @cached_property
    def charges(self) -> list[Charge]:
        """What it adds to the totals of its user and its tenant."""
        rulebook, whole = self._own.rulebook, self._completeness
        if whole.may_hide_steps or whole.is_unverified:
            unread = charges_of_unread(self._run, rulebook, self._owner, self._read_from_roots)
        else:
            recalled = self._own.recollection.losses if self._own.recollection else []
            lost = [loss for loss in recalled if loss.reason in whole.losses]
            limits = [each for each in self._policy.totals.all if any(self._may_hide(loss, each) for loss in lost)]
            unread = unread_charges(self._run.id, self._owner, period_of(self._run), limits, rulebook) if lost else []
        charges = [*(entry.charge for entry in self._wide), *unread]
        if whole.losses and self._only is None:
            largest_last = sorted([*self._possible(), *charges], key=lambda each: each.high)
            return [*{(each.account, each.place): each for each in largest_last}.values()]
        return charges

    def _possible(self) -> Iterator[Charge]:
        """What a run may add whose root, and with it the choice of its policy, is in doubt."""
        own, whole = self._own, self._completeness
        others = [each for each in own.rulebook.policies if self._may_be_of_another_policy and each is not own.policy]
        measurers = [self.measurer]
        for policy in (each for each in others if any(limit.spans_conversations for limit in each.totals.all)):
            view = own.for_sub_agent(policy, {}, {call.node: "" for call in own.calls})
            measurers.append(measurer := Measurer(view, self._claims, whole, policy, self._owner))
            yield from (entry.charge._replace(low=0) for entry in measurer.entries("user", "tenant"))
        for measurer in measurers if not whole.has_every_root else ():
            yield from measurer.requested()

    def reckonings(self, totals: Totals | None) -> Iterator[Reckoning]:
        """Takes the totals of all runs, this one's included. Without them, it stands alone."""
        scopes = {limit.spec.per for limit in self._policy.totals.all}
        if "run" in scopes:
            yield from self._within([*self.measurer.entries("run", only=self._only)], [], {self._run.id})
        if "conversation" in scopes and (own := [*self.measurer.entries("conversation", only=self._only)]):
            yield from self._within(own, *self._of_other_turns())
        if scopes & {"user", "tenant"}:
            totals = totals or Totals(self.charges)
            doubts = {entry.charge.place: entry.doubt for entry in self._wide if entry.doubt is not None}
            yield from (self._reckon(entry, totals, doubts) for entry in sorted(self._wide, key=_place))

    def _within(self, own: list[Entry], others: list[Entry], in_order: set[str]) -> Iterator[Reckoning]:
        entries = [*others, *own]
        totals = Totals((entry.charge for entry in entries), in_order=in_order)
        doubts = {entry.charge.place: entry.doubt for entry in entries if entry.doubt is not None}
        in_all: dict[str, int] = {}
        for entry in entries:
            in_all[entry.limit.name] = in_all.get(entry.limit.name, 0) + entry.charge.high
        for entry in sorted(own, key=_place):
            fits_anyway = in_all[entry.limit.name] <= entry.limit.at_most
            found = Reckoning(entry, False) if fits_anyway else self._reckon(entry, totals, doubts)
            if found.is_over is False and entry.limit.spec.per == "conversation" and entry.charge.high:
                found = Reckoning(entry, self._lost_turn(entry))
            yield found

    def _of_other_turns(self) -> tuple[list[Entry], set[str]]:
        """With the runs that surely came in order."""
        entries: list[Entry] = []
        in_order, own_root = {self._run.id}, (self._run.roots or self._own.history.nodes)[0]
        began_ns = period_of(self._run).first_ns
        for turn in self._turns.all:
            if turn is self._own or not (found := self._entries_of(turn)):
                continue
            root = (turn.run.roots or turn.history.nodes)[0]
            if root.clock != own_root.clock and self._calls.order.before(root, own_root) is True:
                found = [_no_later_than(began_ns - 1, entry) for entry in found]
                in_order.add(turn.run.id)
            entries += found
        return entries, in_order

    def _entries_of(self, turn: Turn) -> list[Entry]:
        """Kept with the turn, since each later one asks."""
        known: dict[object, list[Entry]] = turn.spent
        key = self._policy, self._only is None
        if key not in known:
            whole = turn.completeness(None)
            calls = Calls(turn, [turn], turn.order)
            claims = Claims(turn.history, max(len(turn.run.roots) - 1, 0), calls, whole, False)
            measurer = Measurer(turn, claims, whole, self._policy, self._owner)
            entries = [*measurer.entries("conversation", only=self._same_agents_calls(turn, whole))]
            known[key] = [_in_doubt(each, whole) for each in entries] if whole.may_hide_steps else entries
        return known[key]

    def _same_agents_calls(self, turn: Turn, whole: Completeness) -> list[Call] | None:
        if self._only is None or turn.policy is self._policy:
            return None
        agents = (each for each in SubAgents(turn, bool(whole.losses)) if each.policy is self._policy)
        nodes = {node for agent in agents for node in agent.calls}
        return [call for call in turn.calls if call.node in nodes]

    def _lost_turn(self, entry: Entry) -> Truth:
        """Whether a turn that cannot be read may have added to the total."""
        is_cut_off = self._run.apart is Apart.TOO_MANY_TURNS
        loss = next((each for each in self._turns.lost if is_cut_off or self._may_hide(each, entry.limit)), None)
        return False if loss is None else self._turns.doubt_from(loss)

    def _may_hide(self, loss: Loss, limit: CompiledLimit) -> bool:
        if loss.tools is None or not limit.is_of_calls:
            return True
        return any(each.name == limit.name for tool in loss.tools for each in limits_on(tool, self._policy))

    def _reckon(self, entry: Entry, totals: Totals, doubts: dict[tuple[int, str, str], Unknown]) -> Reckoning:
        standing = totals.standing(entry.charge)
        if standing == "under":
            return Reckoning(entry, False)
        if standing == "open":
            return Reckoning(entry, self._why_open(entry, totals, doubts))
        return Reckoning(entry, True, totals.at(entry.charge).low, tuple(totals.parts_of(entry.charge)))

    def _why_open(self, entry: Entry, totals: Totals, doubts: dict[tuple[int, str, str], Unknown]) -> Unknown:
        own, node = entry.charge, entry.subject.node
        if entry.doubt is not None:
            return entry.doubt.presuming(None)
        if own.account.is_loose:
            return nameless(entry)
        if totals.reaches_forgotten(own):
            return unknown("run_missing", _EXPIRED, node.id)
        if not (others := totals.doubts_of(own)):
            return clocks_leave_open("which calls a limit's total holds at this one", node)
        other = others[0]
        if (doubt := doubts.get(other.place)) is not None:
            return Unknown(tuple(reason._replace(span_ids=(node.id, *reason.span_ids)) for reason in doubt.reasons))
        return unknown("value_missing" if other.span_id else "run_missing", _about(other), node.id)


def nameless(entry: Entry) -> Unknown:
    whose, name = ("user", names.USER_ID) if entry.charge.account.user == ANY else ("tenant", names.TENANT_ID)
    message = f"A limit is per {whose}, and the run does not name one {whose}. Set {name} on its root."
    return unknown("value_missing", message, entry.subject.node.id)


def _about(other: Charge) -> str:
    """A run that may be another tenant's is not named."""
    run = f"run {other.run_id}" if other.run_id and other.account.tenant != ANY else "another run"
    if other.run_id and not other.span_id:
        return f"A limit's total turns on {run}, which was not read whole. See its gaps."
    if ANY in (other.account.tenant, other.account.user):
        name = names.USER_ID if other.account.user == ANY else names.TENANT_ID
        return f"A limit's total turns on {run}, which does not say whose it is: it lost its root, or lacks {name}."
    return f"A limit's total turns on {run}, which does not show what it added."


def _in_doubt(entry: Entry, whole: Completeness) -> Entry:
    return entry._replace(charge=entry.charge._replace(low=0), doubt=Unknown(tuple(whole.losses[:1])))


def _place(entry: Entry) -> tuple[int, str, str]:
    return entry.charge.place


def _no_later_than(at_ns: int, entry: Entry) -> Entry:
    return entry._replace(charge=entry.charge._replace(at_ns=min(entry.charge.at_ns, at_ns)))
