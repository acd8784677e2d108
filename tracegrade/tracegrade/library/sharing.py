"""Reads and grades large input on several cores, with the result that one core gives.

Each process reads a stretch of the input. Spans then move until each trace, and after that each run, conversation and
task, is whole in one process. A limit's totals can hold any run, so all processes are told all charges.
`_lead` and `_work` are the two sides of these rounds.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

from rich.progress import Progress

import tracegrade_graders as graders
from tracegrade.common.cores import usable_cores
from tracegrade.common.errors import UserError
from tracegrade.common.garbage import abandon, uncollected
from tracegrade.common.terminal import held_warnings, progress, warn
from tracegrade.files import files_in, parts_of_files, spans_of
from tracegrade.files.pieces import BadCut, Piece, pieces_of
from tracegrade.files.unpacking import content
from tracegrade.library.grading import Grader, no_run
from tracegrade.library.parcels import Parcels
from tracegrade.library.placement import Moves, Placement, likely_tie_of, ties_of
from tracegrade.library.team import Member, Team, forked
from tracegrade_graders.base.totals import Totals
from tracegrade_schemas.span import Span
from tracegrade_schemas.verdict import Verdict

BYTES_PER_PROCESS = 2**20  # below this, another process saves less than it costs
RUNS_PER_ADVANCE = 100
Kept = TypeVar("Kept")


class Outcome(NamedTuple, Generic[Kept]):
    kept: list[Kept]
    """For each run, in order of start time."""
    rejections: list[str]


class _Reading(NamedTuple):
    spans_by_trace: dict[str, int]
    likely_ties: list[tuple[str, str]]
    rejections: list[str]
    warnings: list[str]


def grade_files(grader: Grader, paths: Sequence[Path], keep: Callable[[Verdict, bool], Kept]) -> Outcome[Kept]:
    """`keep` is given each verdict, in the process that made it, and whether it is the only one."""
    files, named = files_in(paths), set(paths)
    loaded: list[tuple[Path, bytes]] = []
    try:
        loaded.extend((file, content(file)) for file in files)
    except UserError:
        spans_of(parts_of_files(loaded, len(loaded), named))  # a fault in an earlier file is the one to report
        raise
    if (count := min(usable_cores(), sum(len(data) for _, data in loaded) // BYTES_PER_PROCESS)) > 1:
        with uncollected():
            shares = _shares(list(pieces_of(loaded, named)), count)
        with (
            Parcels(count) as parcels,
            forked(count, partial(_work, grader, shares, parcels, keep)) as team,
            progress() as bars,
        ):
            outcome: Outcome[Kept] | None = _lead(grader, team, bars)
        if outcome:
            abandon(shares)
            return outcome
        del shares
    with progress() as bars:
        graded = grader.grade(*spans_of(parts_of_files(_handed_over(loaded), len(files), named, bars)), bars)
    return Outcome([keep(verdict, len(graded.runs) == 1) for verdict in graded.runs], graded.rejections)


def _handed_over(loaded: list[tuple[Path, bytes]]) -> Iterator[tuple[Path, bytes]]:
    """Each file's memory is free once it has been read."""
    loaded.reverse()
    while loaded:
        yield loaded.pop()


def _shares(pieces: list[Piece], count: int) -> list[list[Piece]]:
    shares: list[list[Piece]] = [[] for _ in range(count)]
    total, before = sum(piece.size for piece in pieces), 0.0
    for piece in pieces:
        shares[min(int((before + piece.size / 2) / total * count), count - 1)].append(piece)
        before += piece.size
    return shares


def _lead(grader: Grader, team: Team, bars: Progress) -> Outcome[Kept] | None:
    """None where the files must be read whole."""
    count = len(team.processes)
    readings: list[_Reading] = team.questions(partial(bars.advance, bars.add_task("Reading", total=count)))
    if not all(readings):
        return None
    for warning in chain.from_iterable(each.warnings for each in readings):
        warn(warning)
    rejections = [reason for each in readings for reason in each.rejections]
    placement = Placement([each.spans_by_trace for each in readings])
    for pair in chain.from_iterable(each.likely_ties for each in readings):
        placement.tie(pair)
    moves = placement.moves()
    while True:
        team.answer(moves)
        team.answer(zip(*team.questions(), strict=True))
        for ids in chain.from_iterable(team.questions()):
            placement.tie(ids)
        if not any(moves := placement.moves()):
            break
    team.answer([None] * count)
    if not (runs := sum(team.questions())):
        raise no_run(placement.spans, rejections)
    team.answer([runs] * count)
    if grader.rulebook.meters:
        team.answer([[*chain.from_iterable(team.questions())]] * count)
    graded = team.questions(partial(bars.advance, bars.add_task("Grading", total=runs)))
    return Outcome([kept for _, kept in sorted(chain.from_iterable(graded), key=lambda each: each[0])], rejections)


def _work(
    grader: Grader,
    shares: list[list[Piece]],
    parcels: Parcels,
    keep: Callable[[Verdict, bool], object],
    member: Member,
) -> None:
    try:
        with held_warnings() as warnings:
            traces, rejections = _read(shares[member.number], member)
    except (UserError, BadCut):
        member.ask(None)
        return
    sizes = {trace_id: len(spans) for trace_id, spans in traces.items()}
    ties = [(trace_id, tie) for trace_id, spans in traces.items() if (tie := likely_tie_of(spans))]
    moves = member.ask(_Reading(sizes, ties, rejections, warnings))
    _exchange(traces, moves, member, parcels, len(shares))
    runs = fresh = grader.assemble([*chain.from_iterable(traces.values())])
    while (moves := member.ask([*map(ties_of, fresh)])) is not None:
        arrived = _exchange(traces, moves, member, parcels, len(shares))
        fresh = grader.assemble([span for trace_id in arrived for span in traces[trace_id]])
        runs = [run for run in runs if run.trace_ids[0] not in moves] + fresh
    is_alone, graded = member.ask(len(runs)) == 1, []
    for each in graders.grade(runs, grader.rulebook, totals_for=lambda own: Totals(member.ask(own))):
        graded.append(((each.verdict.started_ns, each.verdict.run_id), keep(each.verdict, is_alone)))
        if len(graded) % RUNS_PER_ADVANCE == 0:
            member.advance(RUNS_PER_ADVANCE)
    member.ask(graded)


def _read(share: list[Piece], member: Member) -> tuple[dict[str, list[Span]], list[str]]:
    traces: dict[str, list[Span]] = defaultdict(list)
    rejections: list[str] = []
    step = len(share) // 100 + 1
    for number, piece in enumerate(share, 1):
        spans, reasons = piece.read()
        rejections += reasons
        for span in spans:
            traces[span.trace_id].append(span)
        if number % step == 0:
            member.advance(step / len(share))
    return traces, rejections


def _exchange(
    traces: dict[str, list[Span]], moves: Moves, member: Member, parcels: Parcels, count: int
) -> Iterable[str]:
    """Gives the traces that are to be assembled here. Their spans stay in the order of the input."""
    leaving: list[dict[str, list[Span]]] = [{} for _ in range(count)]
    for trace_id, owner in moves.items():
        leaving[owner][trace_id] = traces.pop(trace_id)
    staying, leaving[member.number] = leaving[member.number], {}
    packed = parcels.pack(member.number, leaving)
    del leaving
    arrived: dict[str, list[Span]] = defaultdict(list)
    for parcel in member.ask(packed):
        for trace_id, spans in (staying if parcel.sender == member.number else parcels.open(parcel)).items():
            arrived[trace_id] += spans
    traces.update(arrived)
    return arrived.keys()
