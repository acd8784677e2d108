"""The conversations that one plan touches: which stored turns it must grade again, and what it stores of each."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from tracegrade.config.settings import Settings
from tracegrade.conversations.cache import Loaded, TurnCache
from tracegrade.conversations.joining import Joiner
from tracegrade.conversations.places import SpanCounts, moved, turn_of
from tracegrade.conversations.threads import StoredThreads, Thread, has_same_past
from tracegrade.worker.publishing import settles_ns_of
from tracegrade_graders import GoneTurn, Grade, Run
from tracegrade_graders.checks.registry import code_named
from tracegrade_graders.explain.verdict import owners_of
from tracegrade_graders.facts.turn import NO_POLICY, Turn
from tracegrade_graders.policy.rulebook import Rulebook
from tracegrade_schemas.span import Span
from tracegrade_schemas.verdict import Verdict
from tracegrade_store.engine.database import Database
from tracegrade_store.verdicts.conversations import claims_on
from tracegrade_store.verdicts.run_states import RunState
from tracegrade_store.verdicts.turns import Place, StoredTurn
from tracegrade_store.workers.worker_state import Sizes, run_size

REGRADES_IN_A_HURRY = 50
_LOSSES = {f"evidence.{name}" for name in ("root_missing", "parent_missing", "steps_missing", "conflicting_spans")}
_UNGRADED = {f"evidence.{name}" for name in ("grader_error", "too_complex", "run_too_large")}


class TurnsInHand:
    def __init__(
        self, db: Database, rulebook: Rulebook, settings: Settings, cache: TurnCache | None, now_ns: int
    ) -> None:
        self._db, self._rulebook, self._settle, self._now_ns = db, rulebook, settings.settle, now_ns
        self._joiner, self._cache = Joiner(db, settings, cache), cache
        self._read: list[RunState] = []
        self._spans: list[list[Span]] = []
        self._outlines: dict[str, StoredTurn] = {}
        self._turns: dict[str, StoredTurn | None] = {}
        self._positions: dict[str, tuple[Thread, int]] = {}
        self.places: set[Place] = set()
        self.owners: dict[str, dict[str, str]] = {}
        """Of the runs that were only outlined."""
        self.is_hurried = False
        """Other batches wait."""
        self.postponed: set[str] = set()

    def count(self, spans: list[Span]) -> None:
        self._spans.append(spans)

    def outline(self, run_id: str, run: Run) -> None:
        """Notes the place of a run that will not be graded."""
        if turn := masked_turn(run, 0, self._rulebook):
            self._outlines[run_id], self.owners[run_id] = turn, owners_of(run, self._rulebook.secrets)

    def join(self, runs: list[Run], replaced: Iterable[RunState], sizes: Sizes) -> list[tuple[Run, RunState]]:
        """Gives the stored turns that are now out of date. `replaced` are the states that the plan writes over."""
        before = {state.run_id: state for state in replaced if state.turn}
        self._take([run for run in runs if run.header], sizes, before)
        for run in runs:
            if run.error:
                self.ungraded(run.id, before.get(run.id))
        self._turns = dict.fromkeys(before) | self._turns
        turns = [turn for turn in (*self._turns.values(), *(state.turn for state in before.values())) if turn]
        self.places |= {turn.place for turn in turns}
        strays = {turn.place for turn in turns if turn.is_stray}
        claims = claims_on(self._db, {place.conversation for place in strays})
        self.places |= {moved(place, each) for place in strays for each in claims.get(place.conversation, ())}
        if not self.places:
            return []
        threads = StoredThreads(self._db, self.places, self._turns, self._cache)
        self._read += threads.states.values()
        outdated = [*self._due(threads)]
        run_ids = {run.id for run in runs if run.header} | {state.run_id for state in outdated}
        self._joiner.join(threads, run_ids)
        self._positions |= {run_id: threads.positions[run_id] for run_id in run_ids}
        again = [(each.run, state) for state in outdated if (each := self._joiner.loaded.get(state.run_id))]
        self._turns |= {state.run_id: state.turn for _, state in again}
        return again

    def graded(self, graded: Grade, rulebook: Rulebook) -> StoredTurn | None:
        run_id, verdict = graded.run.id, graded.verdict
        if (turn := self._turns.get(run_id)) is None or run_id not in self._positions:
            return turn
        if verdict.verdict == "FAIL" and graded.run.header and graded.run.header.is_stray and not turn.is_stray:
            self.postponed.add(graded.run.trace_ids[0])  # it is published now, so no timer will come back to it
        reading: Turn | None = graded.run.reading
        is_paused = bool(reading and reading.history.pause)
        is_open = _is_open(verdict, rulebook)
        # The next turn may go on with its task.
        awaits_next = reading is None or bool(reading.task or graded.run.task_key or graded.effects)
        thread, position = self._positions[run_id]
        context = thread.context(position, turn.extent, is_open=is_open, is_paused=is_paused, awaits_next=awaits_next)
        return turn._replace(tools=tools_of(verdict), is_open=is_open, is_paused=is_paused, context=context)

    def ungraded(self, run_id: str, before: RunState | None) -> StoredTurn | None:
        """It keeps its place, as a turn that cannot be read."""
        turn = self._outlines.get(run_id) or (before.turn if before else None)
        if turn:
            turn = self._turns[run_id] = StoredTurn(
                turn.conversation_id, turn.place, 0, turn.extent, is_stray=turn.is_stray, looser=turn.looser
            )
        return turn

    def release(self, planned: Iterable[RunState]) -> None:
        self._joiner.release()
        if self._cache:
            self._cache.note([*self._read, *planned])

    def _due(self, threads: StoredThreads) -> Iterator[RunState]:
        """In a shuffled backlog, each batch would regrade a long thread whole. Any one turn brings back the rest."""
        by_thread: dict[Thread, list[RunState]] = defaultdict(list)
        for state in threads.outdated():
            by_thread[threads.positions[state.run_id][0]].append(state)
        for states in by_thread.values():
            if self.is_hurried and len(states) > REGRADES_IN_A_HURRY:
                self.postponed.add(states[-1].trace_ids[0])
            else:
                yield from states

    def _take(self, runs: list[Run], sizes: Sizes, before: dict[str, RunState]) -> None:
        counts = SpanCounts()
        for spans in self._spans if runs else ():
            counts.add(spans)
        skew_ns, mask = widest_skew_ns(self._rulebook), self._rulebook.secrets.mask
        for run in runs:
            turn = turn_of(run, counts.of(run), skew_ns, mask)
            assert turn
            is_published = run.id in before and before[run.id].state == "published"
            if turn.is_stray and run.root_missing and not is_published:
                # Every root comes last. Until it is overdue, no other turn's verdict should waver.
                turn = turn._replace(is_stray=settles_ns_of(run, self._settle, self._now_ns) <= self._now_ns)
            self._turns[run.id] = turn
            traces = tuple(run.trace_ids)
            self._joiner.loaded[run.id] = Loaded(run, turn.place, turn.spans, run_size(sizes, run.id, traces), traces)


def widest_skew_ns(rulebook: Rulebook) -> int:
    return max(policy.clock_skew_ns for policy in (NO_POLICY, *rulebook.policies))


def masked_turn(run: Run, spans: int, rulebook: Rulebook) -> StoredTurn | None:
    return turn_of(run, spans, widest_skew_ns(rulebook), rulebook.secrets.mask)


def tools_of(verdict: Verdict) -> tuple[str, ...] | None:
    """None where a call may have been lost."""
    if verdict.gaps and any(gap.code in _LOSSES or gap.code in _UNGRADED for gap in verdict.gaps):
        return None
    return tuple(sorted({step.name for step in verdict.steps if step.kind == "tool"}))


def may_have_lost_proof(graded: Grade, turn: StoredTurn | None, before: RunState) -> bool:
    """Whether a failure is in doubt although nothing new is known of the turn's past, some of which has gone."""
    is_unchanged = bool(turn and before.turn and has_same_past(turn, before.turn))
    is_doubted = (before.result, graded.verdict.verdict) == ("FAIL", "INCONCLUSIVE")
    return is_unchanged and is_doubted and any(isinstance(each, GoneTurn) for each in graded.run.thread)


def rests_on_gone_turns(earlier: Verdict, graded: Grade) -> bool:
    """Unlike a failure that a later turn has lifted, as by going on with the task."""
    present = {each.id for each in graded.run.thread if isinstance(each, Run)}
    suspected = {(finding.code, *finding.span_ids[:1]) for finding in graded.verdict.suspected}
    return any(
        (finding.code, *finding.span_ids[:1]) in suspected or not present.issuperset(finding.other_turns.values())
        for finding in earlier.findings
        if finding.severity != "warning"
    )


def _is_open(verdict: Verdict, rulebook: Rulebook) -> bool:
    """Also where a later turn has settled the write, since that turn may yet change or leave."""
    if not (writes := [step for step in verdict.steps if step.effect]):
        return False
    doubted = {end.span_id for end in verdict.unreconciled}
    doubted |= {each.span_ids[0] for each in (*verdict.findings, *verdict.suspected) if code_named(each.code).leaves}
    lacks_receipt = any(gap.code == "evidence.receipt_missing" for gap in verdict.gaps)
    for step in writes:
        if step.effect in ("partial", "unknown"):
            return True
        if lacks_receipt or step.span_id in doubted:
            tools = (each.spec for policy in rulebook.policies for each in policy.tools.entry_for(step.name).with_cases)
            if any(tool.compensate_with or tool.reconcile_with or tool.idempotent for tool in tools):
                return True
    return False
