"""What a plan must own to be written: its traces, runs, tasks, conversations and totals, each as a digest."""

import hashlib
from collections.abc import Iterable
from typing import NamedTuple

from tracegrade.worker.regrade import Plan


class Subjects(NamedTuple):
    written: set[int]
    """Even where nothing changes: a plan from fewer spans must not be written after it."""
    read: set[int]


def subjects_of(plan: Plan, trace_ids: Iterable[str]) -> Subjects:
    names: set[object] = {*plan.touched, *trace_ids}
    states = [each.state for each in plan.spent.values()]
    states += [state for change in plan.changes for state in (change.before, change.after) if state]
    for state in states:
        # Traces too, since two workers can differ on which run a trace belongs to.
        names.update([state.run_id], state.trace_ids, (effect.task.loosest for effect in state.effects))
        if state.turn:
            names.update([state.turn.place.conversation], state.turn.looser)  # where a stray turn of its own stands
    accounts = {charge.account for each in plan.spent.values() for charge in each.charges}
    written = {*map(_digest, names), *map(_digest, accounts)}
    return Subjects(written, written | {_digest(each) for account in accounts for each in account.with_looser()})


def _digest(name: object) -> int:
    return int.from_bytes(hashlib.blake2b(ascii(name).encode(), digest_size=8).digest(), signed=True)
