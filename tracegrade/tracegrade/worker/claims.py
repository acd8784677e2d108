"""What a plan must own before it reads or writes it: traces, runs, conversations, tasks and totals."""

import hashlib
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from tracegrade.conversations.places import conversations_of
from tracegrade_graders import Run
from tracegrade_graders.facts.deliveries import tasks_of
from tracegrade_schemas.charges import Charge
from tracegrade_store.verdicts.run_states import RunState


class Want(NamedTuple):
    subject: Hashable
    trace_ids: Sequence[str] = ()
    """Those that wait if another worker has it."""
    is_shared: bool = False
    """It excludes only those who want it for themselves."""


Claim = Callable[[list[Want]], None]
"""Returns once all are this worker's, or raises `Taken`."""


class Taken(Exception):
    """Another worker owns some of a plan's subjects."""

    def __init__(self, waiting: list[str], rest: list[str]) -> None:
        super().__init__(waiting, rest)
        self.waiting, self.rest = waiting, rest


def digest_of(subject: Hashable) -> int:
    return int.from_bytes(hashlib.blake2b(ascii(subject).encode(), digest_size=8).digest(), signed=True)


def of_ids(ids: Iterable[str]) -> Iterator[Want]:
    """Of traces or runs."""
    return (Want(each, (each,)) for each in ids)


def of_runs(runs: Iterable[Run]) -> Iterator[Want]:
    for run in runs:
        subjects = [run.id, *(conversations_of(run.header) if run.header else ())]
        yield from (Want(each, run.trace_ids) for each in (*subjects, *(task.loosest for task in tasks_of(run))))


def of_states(states: Iterable[RunState]) -> Iterator[Want]:
    for state in states:
        subjects: set[Hashable] = {state.run_id, *state.trace_ids, *(effect.task.loosest for effect in state.effects)}
        if state.turn:
            subjects.update([state.turn.place.conversation], state.turn.looser)
        yield from (Want(each, state.trace_ids) for each in subjects)


def of_charges(charges: Iterable[Charge], traces_of: Mapping[str, Sequence[str]]) -> Iterator[Want]:
    """A charge that does not say whose it is may add to any total of its meter."""
    for account, run_id in {(charge.account, charge.run_id) for charge in charges}:
        trace_ids = traces_of.get(run_id, ())
        yield Want((account.meter.key,), trace_ids, is_shared=not account.is_loose)
        yield Want((account.meter.key, *account[1:]), trace_ids)
