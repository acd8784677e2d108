"""A run's writes beside those of the other deliveries of its task."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from tracegrade_graders.base.logic import Truth, Unknown, both, negate, some, unknown, witnessed
from tracegrade_graders.base.name_patterns import NameSet
from tracegrade_graders.base.values import Hidden, identifier, plain, scalars
from tracegrade_graders.facts.call import Call
from tracegrade_graders.facts.calls import Calls
from tracegrade_graders.facts.reconciliation import FollowUps
from tracegrade_graders.facts.task_effects import TaskEffects
from tracegrade_graders.history.order import clocks_leave_open
from tracegrade_graders.policy.rulebook import CompiledPolicy
from tracegrade_graders.runs.assembly import Run
from tracegrade_graders.runs.tree import in_time_order
from tracegrade_schemas import attributes as names
from tracegrade_schemas.facets import HASHED, form_of
from tracegrade_schemas.tenancy import tenant_of
from tracegrade_schemas.verdict import ANY, Effect, TaskKey

_NO_EFFECTS = TaskEffects(())


def _digest(value: Any) -> str:
    return hashlib.blake2b(json.dumps(plain(value), sort_keys=True).encode(), digest_size=12).hexdigest()


def _operation_digest(call: Call) -> str:
    if not call.operation_is_exact:
        return ""
    identity = call.identity.raw
    return HASHED + _digest(identity.digest) if isinstance(identity, Hidden) else _digest(identity)


def _have_one_key(first: Effect, second: Effect) -> bool:
    return bool(first.key) and first.key == second.key


def _are_one_write(first: Effect, second: Effect) -> bool:
    return _have_one_key(first, second) or (bool(first.operation) and first.operation == second.operation)


def first_made(own: Effect, effects: Iterable[Effect]) -> Effect | None:
    """The same write in the earliest other delivery that did not undo it."""
    rivals = [
        other
        for other in effects
        if (other.task, other.tool) == (own.task, own.tool) and other.run_id != own.run_id
        if _are_one_write(own, other) and not (other.undone or other.is_uncertain)
    ]
    return min(rivals, key=lambda other: other.run_started_ns, default=None)


def tasks_of(run: Run) -> list[TaskKey]:
    """Those that it is known to be a delivery of. Where its root may be lost, or names none, any span may say."""
    if run.task_key and run.root_is_certain:
        return [run.task_key]
    if names.TASK_ID not in run.names:
        return []
    nodes = [node for trace in run.traces for node in trace.nodes]

    def stated(name: str) -> list[str]:
        values = (node.attributes.get(name) or node.span.resource.get(name) for node in nodes)
        return list(dict.fromkeys(filter(None, map(identifier, values))))

    def scope(name: str) -> str:
        found = [own] if (own := run.text(name)) else stated(name)
        if len(found) == 1:
            return found[0]
        return "" if run.root_is_certain and not found else ANY

    if not (task_ids := stated(names.TASK_ID)):
        return []
    tenant, trial = scope(names.TENANT_ID), scope(names.TRIAL_ID)
    return [TaskKey(tenant, task_id, trial) for task_id in task_ids]


def unread_effects(run: Run) -> tuple[Effect, ...]:
    """What the other deliveries of its task must allow for, where a run lacks spans or could not be graded."""
    if not (tasks := tasks_of(run)):
        return ()
    first = run.roots[0] if run.roots else min(run.traces[0].nodes, key=in_time_order)
    clock = _digest(first.span.resource)
    run_clock = clock if run.roots else ""  # nothing says when a run began whose root is lost
    return tuple(
        Effect(
            task, run.id, first.id, tool="", operation="", key="", record_id="", names=(), undone=False,
            certain=False, run_clock=run_clock, run_started_ns=first.start, clock=clock, at_ns=first.start,
        )
        for task in tasks
    )  # fmt: skip


def effects_around(task: TaskKey, sender: str, effects: Mapping[TaskKey, list[Effect]]) -> TaskEffects:
    """Those of the task, and of the runs that may be of it. A run under a tenant's key is of no other tenant."""
    loose = (effect for key in task.with_looser()[1:] for effect in effects.get(key, ()))
    unread = (each for each in loose if not each.tool and tenant_of(each.run_id) == sender)
    return TaskEffects([*effects.get(task, ()), *unread])


class Deliveries:
    def __init__(self, run: Run, policy: CompiledPolicy, calls: Calls, follow_ups: FollowUps, is_whole: bool) -> None:
        self._run, self._policy, self._calls = run, policy, calls
        self.effects = dict(self._effects_of(calls, follow_ups, is_whole))
        """The writes, made or uncertain, that another delivery must not repeat, and the calls that undo them."""
        self._task = _NO_EFFECTS
        self._own_runs = {run.id}
        self.has_others = False

    def compare_with(self, task: TaskEffects) -> None:
        """Takes the effects of all runs of the task, this one's included."""
        self._task = task
        # The turns of one conversation see each other's calls themselves.
        self._own_runs.update(turn.id for turn in self._run.thread if isinstance(turn, Run))
        self.has_others = bool(self.effects) and not task.run_ids <= self._own_runs

    def repeats(self, call: Call) -> tuple[Truth, Effect | None]:
        """Whether an earlier delivery had made this write, and that write."""
        own = self.effects[call]
        rivals = self._task.rivals(own, self._own_runs)
        return witnessed((other, self._is_repeat_of(other, call, own)) for other in rivals)

    def _effects_of(self, calls: Calls, follow_ups: FollowUps, is_whole: bool) -> Iterator[tuple[Call, Effect]]:
        task = self._run.task_key
        if task is None or not self._policy.tools or not calls.own_writes:
            return
        root = self._run.roots[0]
        undoers = NameSet(filter(None, (tool.spec.compensate_with for tool in self._policy.tools.with_cases)))
        for call in calls.own_writes:
            is_committed = call.has_effect("committed")
            is_undoer = call.name in undoers and call.succeeded is True
            is_uncertain = is_committed is False and both(call.uncertain, call.went_ahead) is not False
            if (is_committed is False and not is_uncertain) or (call.spec.repeatable and not is_undoer):
                continue
            is_undone = follow_ups.is_compensated(call)
            is_readable = call.record.is_whole and (call.key.is_whole or not call.arguments.is_whole)
            timed_by = call.receipt or call.node
            effect = Effect(
                task=task,
                run_id=self._run.id,
                span_id=call.node.id,
                tool=call.name,
                operation=_operation_digest(call),
                key=(call.key.raw or "") if call.key.is_whole else "",
                record_id=(call.record.raw or "") if call.record.is_whole else "",
                names=tuple(str(plain(value)) for value in scalars(call.arguments.raw)) if is_undoer else (),
                undone=is_undone is True,
                certain=is_committed is True and not isinstance(is_undone, Unknown) and is_whole and is_readable,
                run_clock=_digest(root.span.resource),
                run_started_ns=root.start,
                clock=_digest(timed_by.span.resource),
                at_ns=timed_by.start,
                is_uncertain=is_uncertain,
            )
            yield call, effect

    def _is_repeat_of(self, other: Effect, call: Call, own: Effect) -> Truth:
        is_later_commit = both(call.has_effect("committed"), self._is_earlier(other, own))
        if not other.tool:
            message = f"Run {other.run_id} of this task was not read whole, and may have made this write. See its gaps."
            return both(unknown("steps_missing", message, call.node.id, presumed=False), is_later_commit)
        is_same: Truth = _are_one_write(own, other)
        if is_same is False and not (own.operation and form_of(own) == form_of(other)):
            message = f"Run {other.run_id} of this task also called {call.name}. Emit the arguments of both calls."
            is_same = unknown("value_missing", message, call.node.id)
        are_two: Truth = not (call.spec.idempotent and _have_one_key(own, other))
        if own.record_id and other.record_id:
            are_two = own.record_id != other.record_id
        elif not call.record.is_whole or (call.spec.idempotent and not call.key.is_whole):
            are_two = (call.key if call.record.is_whole else call.record).gap()
        if is_same is False or are_two is False or other.undone:
            return False
        tool = call.spec.compensate_with or ""
        undoers = self._task.undoers(other, tool)
        undoers = (each for each in undoers if each.run_id == own.run_id or each.run_id not in self._own_runs)
        is_undone = some(each.run_id != other.run_id and self._is_earlier(other, each) for each in undoers)
        is_sure: Truth = other.certain
        if other.is_uncertain:
            is_sure = self._may_repeat_blindly(other, call)
        elif not other.certain:
            message = (
                f"Run {other.run_id} of this task seems to have made the same write, but its evidence is incomplete."
            )
            is_sure = unknown("steps_missing", f"{message} Close that run's gaps.", call.node.id, presumed=True)
        return both(is_same, are_two, is_later_commit, negate(is_undone), is_sure)

    def _may_repeat_blindly(self, uncertain: Effect, call: Call) -> Truth:
        lookup = call.spec.reconcile_with
        has_looked = lookup is not None and self._calls.of(lookup).any_before(call, lambda each: each.looked)
        message = (
            f"Run {uncertain.run_id} of this task may have made the same write, and this run did not look it up "
            "first. Check whether it was written twice."
        )
        return both(negate(has_looked), unknown("receipt_missing", message, call.node.id, presumed=False))

    def _is_earlier(self, other: Effect, own: Effect) -> Truth:
        if other.run_clock == own.run_clock:
            return (other.run_started_ns, other.run_id) < (own.run_started_ns, own.run_id)
        if other.clock == own.clock:
            return (other.at_ns, other.run_id) < (own.at_ns, own.run_id)
        lead = own.run_started_ns - other.run_started_ns
        if abs(lead) > self._policy.clock_skew_ns:
            return lead > 0
        what = f"whether this run or run {other.run_id}, which committed the same write, came first"
        return clocks_leave_open(what, self._run.roots[0]).presuming(True)
