"""Finds the verdicts that may be stale because another worker wrote the same run, task or conversation.

A worker claims what it read, writes, and then looks for other claims. Of two that race, the one that writes last
sees the other's claim, and grades again with all that both wrote in view. Claims outlast their worker, so whoever
repeats the work of a lost one does this in its place.
"""

import hashlib
import secrets

from tracegrade.conversations.threads import StoredThreads
from tracegrade.worker.neighbours import concerned
from tracegrade.worker.regrade import Plan, Subject
from tracegrade.worker.task_runs import TaskRuns
from tracegrade_schemas.verdict import TaskKey
from tracegrade_store.engine.database import Database
from tracegrade_store.verdicts.run_states import RunState, states_of, write_changes
from tracegrade_store.workers.fleet import contested, save_claims


class Races:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._writer = secrets.randbits(64)

    def write(self, plan: Plan, since_ns: int, *, is_repeat: bool) -> set[str]:
        """Writes the plan, and gives the traces that must be graded again. A repeat that changes nothing gives none."""
        traces_of: dict[Subject, set[str]] = {} if is_repeat else {name: set() for name in plan.touched}
        for change in plan.changes:
            after, effects_before = change.after, change.before.effects if change.before else ()
            # Traces too, since two workers can differ on which run a trace belongs to.
            name: Subject
            for name in (after.run_id, *after.trace_ids):
                traces_of.setdefault(name, set()).update(after.trace_ids)
            traces_of |= {effect.task.loosest: set() for effect in (*effects_before, *after.effects)}
            for name in after.turn.looser if after.turn else ():  # where a stray turn of its own would be written
                traces_of.setdefault(name, set()).update(after.trace_ids)
            turns = (after.turn, change.before.turn if change.before else None)
            traces_of |= {turn.place.conversation: set() for turn in turns if turn}
        if not traces_of:
            return set()
        names = {_subject(name): name for name in traces_of}
        try:
            save_claims(self._db, self._writer, {subject: traces_of[name] for subject, name in names.items()})
            write_changes(self._db, plan.changes)
            rivals = contested(self._db, self._writer, names, since_ns)
            traces = {trace for subject, theirs in rivals.items() for trace in (*theirs, *traces_of[names[subject]])}
            return traces | self._stored_traces(plan, [names[subject] for subject in rivals])
        except Exception:
            self._writer = secrets.randbits(64)  # a write may have reached only some shards, so it counts as a rival's
            raise

    def _stored_traces(self, plan: Plan, names: list[Subject]) -> set[str]:
        runs = states_of(self._db, [name for name in names if isinstance(name, str)])
        own, others = self._deliveries(plan, {name for name in names if isinstance(name, TaskKey)})
        conversations = {name for name in names if isinstance(name, int)}
        places = [place for place in plan.places if place.conversation in conversations]
        turns = StoredThreads(self._db, places, {}).outdated()
        return {trace for state in (*runs, *own, *others, *turns) for trace in state.trace_ids}

    def _deliveries(self, plan: Plan, tasks: set[TaskKey]) -> tuple[list[RunState], list[RunState]]:
        """The plan's own runs of these tasks, as they now stand, and the others that they concern."""
        if not tasks:
            return [], []
        touched = states_of(self._db, [name for name in plan.touched if isinstance(name, str)])
        own = [state for state in touched if any(effect.task.loosest in tasks for effect in state.effects)]
        effects = {effect for state in own for effect in state.effects}
        gone = {effect for change in plan.changes if change.before for effect in change.before.effects} - effects
        deliveries = TaskRuns(self._db, plan.skew_ns)
        deliveries.read({effect.task for effect in effects | gone if effect.task.loosest in tasks})
        deliveries.read_rivals(effects | gone)
        deliveries.read_followers(effects | gone)
        return own, concerned(deliveries.states.values(), effects, gone)


def _subject(name: Subject) -> int:
    return int.from_bytes(hashlib.blake2b(ascii(name).encode(), digest_size=8).digest())
