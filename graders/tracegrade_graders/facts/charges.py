"""What a run's calls, tokens, cost and time add to the totals that its policy limits."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import islice, product
from typing import NamedTuple

from tracegrade_graders.base.logic import Truth, Unknown, both, negate, unknown
from tracegrade_graders.base.values import holds_mask, identifier, is_mask, number, structured
from tracegrade_graders.facts.argument_names import argument_named
from tracegrade_graders.facts.call import Call
from tracegrade_graders.facts.claims import Claims
from tracegrade_graders.facts.turn import Turn
from tracegrade_graders.facts.waivers import EARLIEST_NS
from tracegrade_graders.history.completeness import ROOT_MISSING, Completeness
from tracegrade_graders.history.usage import tokens_shown, usage_of
from tracegrade_graders.policy.limits import OF_A_TOOL, CompiledLimit, digest_of
from tracegrade_graders.policy.rulebook import CompiledPolicy, Rulebook
from tracegrade_graders.runs.assembly import Run
from tracegrade_graders.runs.tree import Node
from tracegrade_schemas import attributes as names
from tracegrade_schemas.charges import LATEST_NS, ONE, UNBOUNDED, Account, Charge, Meter, Period, Sketch, billionths
from tracegrade_schemas.verdict import ANY

MOST_VALUES = 1000  # of `by`, in one call
_NO_TIME = "A limit has a window, and this span does not show when it happened. Set its start and its end."
_NOT_SHOWN = {
    "max_tokens": "The run's tokens are not all known. Set gen_ai.usage.input_tokens and gen_ai.usage.output_tokens on "
    "each model span, or on its root.",
    "max_cost": f"The run's cost is not known. Set {names.COST} on its root.",
    "max_duration": "The run's duration is not known. Set the start and the end of its root.",
}


class Entry(NamedTuple):
    """A charge, with what it stands for."""

    limit: CompiledLimit
    subject: Call | Node
    charge: Charge
    doubt: Unknown | None
    """Why its amount or its account is not known."""


class Owner(NamedTuple):
    """As in an account."""

    tenant: str
    user: str

    @classmethod
    def named(cls, tenant: str | None, user: str | None, trial: str | None = None) -> "Owner":
        """Trials of one task are worlds apart. A tenant of None is not known, and an empty one is none."""
        return cls(ANY if tenant is None else digest_of(tenant, trial or ""), digest_of(user) if user else ANY)

    def account(self, limit: CompiledLimit, meter: Meter, by: str) -> Account:
        return Account(meter, self.tenant, self.user if limit.spec.per == "user" else "", by)


def owner_of(run: Run, earlier: Sequence[Turn] = ()) -> Owner:
    """Where the root says nothing, any span may. A turn that names no user has its conversation's."""
    nodes = [node for trace in run.traces for node in trace.nodes]

    def stated(name: str) -> list[str]:
        if len(run.roots) < 2 and (own := run.text(name)):
            return [own]
        holders = (run.roots or nodes) if run.text(name) else nodes
        values = (identifier(node.attributes.get(name) or node.span.resource.get(name)) for node in holders)
        return list(dict.fromkeys(filter(None, [run.text(name), *values])))

    tenants = [tenant] if (tenant := run.text(names.TENANT_ID)) else stated(names.TENANT_ID)
    if not tenants and run.root_is_certain:
        tenants = [""]
    users = stated(names.USER_ID) or [
        *islice(filter(None, (turn.run.text(names.USER_ID) for turn in reversed(earlier))), 1)
    ]
    only = (found[0] if len(found) == 1 and not is_mask(found[0]) else None for found in (tenants, users))
    return Owner.named(next(only), next(only), next(iter(stated(names.TRIAL_ID)), None))


def period_of(run: Run) -> Period:
    nodes = [node for trace in run.traces for node in trace.nodes if node.start]
    return Period(min((node.start for node in nodes), default=0), max((node.end for node in nodes), default=0))


def unread_charges(
    run_id: str, owner: Owner, period: Period, limits: Iterable[CompiledLimit], rulebook: Rulebook
) -> list[Charge]:
    """For a run that may have added anything."""
    wide = (limit for limit in limits if limit.spans_conversations)
    accounts = {owner.account(each, rulebook.meters[each.name], ANY if each.by else "") for each in wide}
    times = sorted({min(at_ns, LATEST_NS) for at_ns in period})
    return [Charge(account, at_ns, run_id, "", "", 0, UNBOUNDED) for account in sorted(accounts) for at_ns in times]


def charges_of_unread(
    run: Run, rulebook: Rulebook, owner: Owner | None = None, read: Collection[CompiledLimit] = ()
) -> list[Charge]:
    """For a run that lacks spans or could not be graded. What it adds to the limits `read` is known all the same.

    One that has lost the name of its owner too adds only what its spans show. Otherwise one crash would leave every
    user's total open.
    """
    if not (rulebook.meters and run.traces):
        return []
    policies, owner = rulebook.policies, owner or owner_of(run)
    if run.root_is_certain:
        known = {"agent": run.text(names.AGENT_NAME), "task_type": run.text(names.TASK_TYPE)}
        policies = rulebook.candidates(service=run.roots[0].span.service, **known)[:1]
    limits = [each for each in _open_to(policies, rulebook) if each not in read]
    if not run.root_is_certain:
        limits = [each for each in limits if (owner.user if each.spec.per == "user" else owner.tenant) != ANY]
    return unread_charges(run.id, owner, period_of(run), limits, rulebook)


def charges_of_sketch(run: Sketch, rulebook: Rulebook) -> list[Charge]:
    """For a run of which only the verdict is left."""
    limits = _open_to(rulebook.candidates(agent=run.agent) if run.agent else rulebook.policies, rulebook)
    owner = Owner.named(run.tenant_id or ("" if run.agent else None), run.user_id, run.trial_id)
    return unread_charges(run.run_id, owner, Period(run.first_ns, run.last_ns), limits, rulebook)


def _open_to(policies: list[CompiledPolicy], rulebook: Rulebook) -> list[CompiledLimit]:
    """The limits of these policies, and those that a sub-agent has on a tool which they allow."""
    limits = [limit for policy in policies for limit in policy.totals.all]
    for other in (each for each in rulebook.policies if each.spec.match.agent and each not in policies):
        for tool, own in other.totals.of_tool.items():
            limits += own if any(tool in policy.vocabulary.tools for policy in policies) else []
    return limits


def limits_on(tool: str, policy: CompiledPolicy) -> list[CompiledLimit]:
    """Those that a call of it may add to."""
    entry = policy.tools.listed(tool)
    of_tool = policy.totals.of_tool.get(entry.name, []) if entry else []
    return [*of_tool, *(limit for limit in policy.totals.budgets if limit.is_of_calls)]


class Measurer:
    """Reads one turn by the limits of a policy, which may be another turn's."""

    def __init__(
        self, turn: Turn, claims: Claims, completeness: Completeness, policy: CompiledPolicy, owner: Owner
    ) -> None:
        self._turn, self._claims, self._completeness = turn, claims, completeness
        self._policy, self._owner, self._run = policy, owner, turn.run
        self._clocks: dict[object, str] = {}

    def entries(self, *scopes: str, only: Iterable[Call] | None = None) -> Iterator[Entry]:
        """`only` are a sub-agent's calls. Tokens, cost and time are the whole run's, and so not its to answer for."""
        for call in self._turn.calls if only is None else only:
            for limit in limits_on(call.name, self._policy):
                if limit.spec.per in scopes:
                    yield from self.of_call(limit, call)
        for limit in self._policy.totals.budgets if only is None else ():
            if limit.spec.per in scopes and not limit.is_of_calls:
                if self._run.roots:
                    yield self._of_run(limit)
                elif limit.spans_conversations:
                    yield self._of_rootless(limit)

    def requested(self) -> Iterator[Charge]:
        """What the calls may have added that a model asked for and no span shows, as when the process was killed."""
        amounts: dict[tuple[CompiledLimit, Node], int] = defaultdict(int)
        for decision, request in self._turn.history.unanswered:
            for limit in (each for each in limits_on(request.name or "", self._policy) if each.spans_conversations):
                amounts[limit, decision.node] += _most_added(limit, structured(request.arguments))
        for (limit, node), high in amounts.items():
            yield self._charge(limit, node, node.end, ANY if limit.by else "", 0, min(high, UNBOUNDED))

    def of_call(self, limit: CompiledLimit, call: Call) -> Iterator[Entry]:
        counts = call.went_ahead if limit.key != OF_A_TOOL else both(call.went_ahead, _was_carried_out(call))
        amount: float | Unknown = 1
        if counts is not False and limit.cases:
            arguments = {"args": call.arguments.named.with_unknowns()}
            *earlier, own = (when.evaluate(arguments, call.node.id) for when in limit.cases)
            counts = both(counts, own, *map(negate, earlier))
        if counts is not False and (limit.when or limit.sum):
            values = {"args": call.arguments.named.with_unknowns(), "result": call.result.with_unknowns()}
            values |= {"run": self._claims.context, "tool": call.name, "agent": call.agent.with_unknowns()}
            counts = both(counts, limit.when is None or limit.when.evaluate(values, call.node.id))
            if counts is not False and limit.sum:
                amount = limit.sum.evaluate(values, call.node.id)
        if counts is False:
            return
        doubts = [amount, counts, isinstance(amount, Unknown) or amount >= 0 or _negative(call)]
        high = UNBOUNDED if isinstance(amount, Unknown) else billionths(abs(amount))
        once = ""
        if limit.key == OF_A_TOOL and call.spec.idempotent:
            doubts.append(call.key.doubt or True)
            once = digest_of(call.name, self._owner, call.key.raw) if call.key.exists is True else ""
        groups = _groups(limit, call)
        doubt = next((each for each in (*doubts, groups) if isinstance(each, Unknown)), None)
        for by in [ANY] if isinstance(groups, Unknown) else groups:
            charge = self._charge(limit, call.node, call.node.start, by, high if doubt is None else 0, high)
            yield self._dated(Entry(limit, call, charge._replace(once=once), doubt))

    def _of_run(self, limit: CompiledLimit) -> Entry:
        roots, history = self._run.roots, self._turn.history
        if limit.key == "max_tokens":
            total = usage_of(history, is_complete=not self._completeness.has_lost_spans)[1].get("total_tokens")
            low, is_whole = (tokens_shown(history) if total is None else total) * ONE, total is not None
        elif limit.key == "max_cost":
            costs = [number(root.attributes.get(names.COST)) for root in roots]
            low, is_whole = sum(billionths(cost or 0) for cost in costs), None not in costs
        else:  # a wait for a person, between two roots, is not the agent's time
            low, is_whole = _time_covered(roots), all(map(_has_real_times, roots))
        doubt = None if is_whole else unknown("value_missing", _NOT_SHOWN[limit.key], roots[-1].id)
        low = min(low, UNBOUNDED)
        charge = self._charge(limit, roots[-1], roots[-1].end, "", low, low if is_whole else UNBOUNDED)
        return self._dated(Entry(limit, roots[-1], charge, doubt))

    def _of_rootless(self, limit: CompiledLimit) -> Entry:
        """The tokens and the time that its other spans show. The cost went with the root."""
        history, (first_ns, last_ns) = self._turn.history, period_of(self._run)
        shown = {"max_tokens": tokens_shown(history) * ONE, "max_duration": max(last_ns - first_ns, 0)}
        charge = self._charge(limit, history.nodes[0], last_ns, "", 0, min(shown.get(limit.key, 0), UNBOUNDED))
        return Entry(limit, history.nodes[0], charge, Unknown((ROOT_MISSING,)))

    def _dated(self, entry: Entry) -> Entry:
        """What has no real time, as in a transcript, may or may not share a window with the like."""
        limit, subject, charge, doubt = entry
        if not limit.within_ns or charge.at_ns >= EARLIEST_NS:
            return entry
        at_ns = self._run.started_ns if self._run.started_ns >= EARLIEST_NS else 0
        is_over_alone = charge.low > limit.at_most
        charge = charge._replace(
            at_ns=min(at_ns, LATEST_NS), clock=digest_of(self._run.id), low=charge.low * is_over_alone
        )
        return Entry(
            limit, subject, charge, unknown("value_missing", _NO_TIME, subject.node.id) if doubt is None else doubt
        )

    def _charge(self, limit: CompiledLimit, node: Node, at_ns: int, by: str, low: int, high: int) -> Charge:
        if node.clock not in self._clocks:
            self._clocks[node.clock] = digest_of(sorted(map(ascii, node.span.resource.items())))
        if limit.spans_conversations:
            account = self._owner.account(limit, self._turn.rulebook.meters[limit.name], by)
        else:
            account = Account(local_meter(limit, self._policy), by=by)
        place = min(at_ns, LATEST_NS), self._run.id, node.id
        return Charge(account, *place, self._clocks[node.clock], low, high, at_most=limit.at_most)


def local_meter(limit: CompiledLimit, policy: CompiledPolicy) -> Meter:
    """For a total within one run or conversation."""
    return Meter(limit.name, limit.within_ns, policy.clock_skew_ns)


def _was_carried_out(call: Call) -> Truth:
    if not call.is_write:
        return call.has_status("ok", "malformed")
    if (may_have := call.has_effect("partial", "unknown")) is True:
        message = f"A call of {call.name} may or may not have been carried out, and a limit turns on that."
        return unknown("receipt_missing", message, call.node.id)
    return may_have if call.reported_effect == "unknown" else call.has_effect("committed")


def _most_added(limit: CompiledLimit, arguments: object) -> int:
    if limit.sum is None:
        return ONE
    if not isinstance(arguments, dict) or holds_mask(arguments) or set(limit.sum.variables) - {"args"}:
        return UNBOUNDED
    amount = limit.sum.evaluate({"args": arguments})
    return UNBOUNDED if isinstance(amount, Unknown) else billionths(abs(amount))


def _negative(call: Call) -> Unknown:
    """It buys no room, and its system may have dropped the sign."""
    message = f"A call of {call.name} gave a limit a negative amount, so what it added is not known."
    return unknown("value_missing", message, call.node.id)


def _groups(limit: CompiledLimit, call: Call) -> list[str] | Unknown:
    """The digests of its values for `by`. A list, such as of recipients, gives one for each item."""
    if not limit.by:
        return [""]
    choices = []
    for name in limit.by:
        value = argument_named(name, call.arguments.named)
        if not value.is_whole:
            return value.gap()
        items = value.raw if isinstance(value.raw, list) else [value.raw]
        choices.append(dict.fromkeys(map(_as_text, items)))
    groups = [digest_of(*values) for values in islice(product(*choices), MOST_VALUES + 1)]
    message = f"A call of {call.name} has over {MOST_VALUES:,} values for a limit's `by`. Send fewer in one call."
    return groups if len(groups) <= MOST_VALUES else unknown("too_complex", message, call.node.id)


def _as_text(value: object) -> str | None:
    """`Bob@x.org ` is no other recipient than `bob@x.org`, nor is "7" another order than 7."""
    if isinstance(value, dict):
        return ascii(sorted((key, _as_text(item)) for key, item in value.items()))
    text = (identifier(value) or "").strip()
    return text.casefold() if "@" in text else text


def _has_real_times(node: Node) -> bool:
    return node.is_timed and node.start >= EARLIEST_NS


def _time_covered(roots: list[Node]) -> int:
    covered = reached = 0
    for root in sorted(roots, key=lambda root: root.start):
        covered += max(root.end - max(root.start, reached), 0)
        reached = max(reached, root.end)
    return covered
