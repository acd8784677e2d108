"""From traces that changed to the rows that must be written. It reads the store and writes nothing."""

import time
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace

from tracegrade.config.settings import Settings
from tracegrade.conversations.cache import TurnCache
from tracegrade.conversations.joining import OverBudget
from tracegrade.privacy.guard import final_changes, runs_beside
from tracegrade.worker.accounts import Accounts, Spent
from tracegrade.worker.claims import Claim, Want, of_charges, of_ids, of_runs, of_states
from tracegrade.worker.neighbours import concerned
from tracegrade.worker.publishing import next_state, retired, settles_ns_of
from tracegrade.worker.rules_of_runs import RulesOfRuns
from tracegrade.worker.span_source import SpanSource
from tracegrade.worker.task_runs import TaskRuns
from tracegrade.worker.turns import TurnsInHand, may_have_lost_proof, rests_on_gone_turns, widest_skew_ns
from tracegrade_collector.recent import RecentSpans
from tracegrade_graders import Grade, Rulebook, Run, assemble, grade, ungraded
from tracegrade_graders.base.stages import Stages, in_groups
from tracegrade_graders.base.totals import Totals
from tracegrade_graders.facts.deliveries import tasks_of, unread_effects
from tracegrade_schemas.charges import Charge
from tracegrade_schemas.span import Span
from tracegrade_schemas.tenancy import run_id_of, tenant_of
from tracegrade_schemas.verdict import Effect, TaskKey, Verdict
from tracegrade_store.engine.database import Database
from tracegrade_store.retention.expiry import expired_among
from tracegrade_store.spans.traces import load_outermost
from tracegrade_store.verdicts.reading import stored_verdict
from tracegrade_store.verdicts.run_states import Change, RunState, states_of, states_of_traces
from tracegrade_store.verdicts.turns import Place
from tracegrade_store.workers.worker_state import SPAN_BYTES, Sizes, run_size, trace_sizes

_GIVEN_UP = "evidence.grader_error"
_OWNERS = ("agent", "versions", "user_id", "tenant_id", "task_id", "task_type", "trial_id", "conversation_id")

Subject = str | TaskKey | int  # a run, a task by its loosest key, or a conversation


@dataclass
class Plan:
    changes: list[Change] = field(default_factory=list)
    settling: dict[str, RunState] = field(default_factory=dict)
    """The runs that are pending after it."""
    touched: set[Subject] = field(default_factory=set)
    """What it read. It is out of date once one of them is written."""
    places: set[Place] = field(default_factory=set)
    """Where its runs stand in their conversations, and where they stood."""
    skew_ns: int = 0
    postponed: set[str] = field(default_factory=set)
    """A trace of each conversation that it leaves out of date."""
    spent: dict[str, Spent] = field(default_factory=dict)
    """Each of its runs, with what it adds to totals."""
    read_ns: int = 0
    rulebook: Rulebook = field(default_factory=Rulebook)
    """Those that were in force."""

    @property
    def states(self) -> list[RunState]:
        """Of its runs, before it and after."""
        changed = (state for change in self.changes for state in (change.before, change.after) if state)
        return [*{id(state): state for state in (*changed, *(each.state for each in self.spent.values()))}.values()]


class Regrade:
    """One pass over a set of traces. Use it once."""

    def __init__(
        self,
        db: Database,
        rules: RulesOfRuns,
        settings: Settings,
        budget: int | None = None,
        cache: TurnCache | None = None,
        accounts: Accounts | None = None,
    ) -> None:
        self._accounts = accounts or Accounts(db, settings)
        self._db, self._rules, self._settle = db, rules, settings.settle
        self._max_run_spans, self._budget = settings.max_run_spans, budget
        self._aliases = settings.attributes
        self._source = SpanSource(db, None)
        self._now_ns = time.time_ns()
        self._read: set[str] = set()
        self._sizes: Sizes = {}
        self._loaded = 0
        self._claim: Claim | None = None
        self._before: dict[str, RunState] = {}
        self._expired: dict[str, RunState] = {}
        self._unread: dict[str, tuple[Effect, ...]] = {}
        self._turns = TurnsInHand(db, rules.current, settings, cache, self._now_ns)
        self._plan = Plan(
            places=self._turns.places,
            skew_ns=widest_skew_ns(rules.current),
            postponed=self._turns.postponed,
            read_ns=self._now_ns,
            rulebook=rules.current,
        )
        self._tasks = TaskRuns(db, self._plan.skew_ns)

    def plan(
        self,
        trace_ids: Collection[str],
        is_hurried: bool = False,
        claim: Claim | None = None,
        recent: RecentSpans | None = None,
    ) -> Plan:
        """The turns and neighbours that a change concerns are in the same plan, so that no crash can come between."""
        self._turns.is_hurried, self._claim, self._source = is_hurried, claim, SpanSource(self._db, recent)
        try:
            self._grade(trace_ids)
        finally:
            self._turns.release(each.state for each in self._plan.spent.values())
        self._plan.touched |= {place.conversation for place in self._plan.places}
        return self._plan

    def _own(self, *wanted: Iterable[Want]) -> None:
        """Among several workers, this comes before reading what is stored of them."""
        if self._claim:
            self._claim([want for some in wanted for want in some])

    def _grade(self, trace_ids: Collection[str]) -> None:
        runs = self._with_turns(self._gather(trace_ids))
        unread = [effect for effects in self._unread.values() for effect in effects]
        tasks = {run.task_key for run in runs if run.task_key} | {effect.task for effect in unread}
        tasks |= {task for run in runs for task in tasks_of(run)}
        tasks |= {effect.task for state in self._before.values() for effect in state.effects}
        self._plan.touched |= {task.loosest for task in tasks}
        replaced = set(self._before)
        self._own(Want(task.loosest) for task in tasks)
        self._tasks.read(tasks)
        too_large = [state for run_id, state in self._before.items() if run_id in self._plan.touched]
        known = [*(effect for state in too_large for effect in state.effects), *unread]
        grades = self._graded(runs, known, replaced)
        effects = {*(effect for graded in grades for effect in graded.effects), *unread}
        former = {effect for state in self._before.values() for effect in state.effects}
        self._tasks.read_rivals(former - effects)
        self._tasks.read_followers(effects ^ former)
        others = [state for run_id, state in self._tasks.states.items() if run_id not in replaced]
        others_due = concerned(others, added=effects - former, gone=former - effects)
        neighbours = self._gather([trace for state in others_due for trace in state.trace_ids])
        if neighbours:
            done = {run.id for run in runs}
            neighbours = self._with_turns([run for run in neighbours if run.id not in done])
        # A neighbour's trace can hold another tenant's run too, which must see the effects of its own task.
        further = {run.task_key for run in neighbours if run.task_key} - tasks
        self._plan.touched |= {task.loosest for task in further}
        self._own(Want(task.loosest) for task in further)
        self._tasks.read(further)
        grades += self._graded(neighbours, [*known, *effects], replaced, grades)
        in_groups(map(self._record, grades))
        for graded in grades:
            state, rulebook = self._plan.spent[graded.run.id].state, self._rules[graded.run.id].rulebook
            self._plan.spent[graded.run.id] = Spent(state, rulebook, graded.charges)
        for run_id in self._before.keys() - self._plan.touched:
            self._plan.touched.add(run_id)
            self._plan.changes.append(retired(self._before[run_id], self._now_ns))
            self._plan.spent[run_id] = Spent(self._plan.changes[-1].after)

    def _graded(
        self, runs: list[Run], known: list[Effect], replaced: set[str], beside: Iterable[Grade] = ()
    ) -> list[Grade]:
        """In a crowded task, only a run's effects show which other runs it must be graded beside."""
        if not runs:
            return []
        held_to = self._rules.choose(runs, self._before)

        def effects_of(states: Iterable[RunState]) -> list[Effect]:
            return [effect for state in states if state.run_id not in replaced for effect in state.effects]

        def rivals_of(own: list[Effect]) -> list[Effect]:
            return effects_of(self._tasks.read_rivals(own))

        def totals_for(charges: list[Charge]) -> Totals:
            # A run that stays as it is, as one whose spans have expired does, keeps its stored charges.
            regraded = {run.id for run in runs} | (replaced - self._plan.touched)
            unwritten = [charge for graded in beside for charge in graded.charges]
            exact = (each for each in charges if not each.account.is_loose)  # no total is read for the others
            self._own(of_charges(exact, {run.id: run.trace_ids for run in runs}))
            return self._accounts.totals_for([*charges, *unwritten], held_to.values(), regraded)

        def grades() -> list[Grade]:
            effects = [*effects_of(self._tasks.states.values()), *known]
            return [*grade(runs, self._rules.current, effects, held_to, rivals_of, totals_for)]

        found = grades()
        passed = (effect for graded in found if graded.verdict.verdict == "PASS" for effect in graded.effects)
        return grades() if self._tasks.read_rest(passed) else found

    def give_up(self, trace_id: str, error: Exception) -> Plan:
        """For a trace whose run cannot be read or stored."""
        self._before = {state.run_id: state for state in states_of_traces(self._db, [trace_id])}
        message = f"The run could not be read ({type(error).__name__}). The service's log has the cause."
        first = [run_id_of(tenant, trace_id) for _, tenant in trace_sizes(self._db, [trace_id])]
        self._keep_expired()
        for run_id in self._before or first or [trace_id]:
            with suppress(Exception):  # its root may still be readable, and say whose turn it is
                for run in assemble(load_outermost(self._db, trace_id, tenant_of(run_id)), aliases=self._aliases):
                    self._turns.outline(run_id, run)
            self._record_ungraded(run_id, [trace_id], _GIVEN_UP, message)
        return self._plan

    def _with_turns(self, runs: list[Run]) -> list[Run]:
        """Joins the runs with their conversations, and adds the stored turns that must be graded again."""
        replaced = [state for run_id, state in self._before.items() if run_id not in self._expired]
        self._own(of_runs(runs), of_states(replaced))
        outdated = self._turns.join(runs, replaced, self._sizes)
        self._before |= {run.id: state for run, state in outdated}
        return [*runs, *(run for run, _ in outdated)]

    def _gather(self, trace_ids: Collection[str]) -> list[Run]:
        """Loads whole runs: a trace can name a run that has other traces, and those can turn out to name others."""
        spans: list[Span] = []
        runs: list[Run] = []
        too_large: dict[str, list[str]] = {}
        asked = set(trace_ids)
        new = asked - self._read
        while new:
            if more := self._load(self._with_their_runs(new), too_large):
                spans += more
                self._turns.count(more)
                runs = assemble(spans, aliases=self._aliases)
            unasked = {*(run.id for run in runs), *too_large} - asked - self._before.keys()
            asked |= unasked
            self._own(of_ids(unasked), of_runs(runs))
            found = states_of(self._db, unasked)
            self._before |= {state.run_id: state for state in found}
            new = {trace for state in found for trace in state.trace_ids} - self._read
        self._keep_expired()
        if self._expired:
            runs = runs_beside(self._expired, spans, self._aliases)
        for run_id in too_large.keys() & self._expired.keys():  # its new traces stand alone, not to go unseen
            new = set(too_large[run_id]).difference(self._expired[run_id].trace_ids)
            too_large |= {run_id_of(tenant_of(run_id), trace): [trace] for trace in new}
        for run in runs:
            if len(run.spans) > self._max_run_spans:
                too_large.setdefault(run.id, [])
                self._unread[run.id] = unread_effects(run)
                self._turns.outline(run.id, run)
        traces_of = {run.id: run.trace_ids for run in runs}
        message = (
            f"The run was not graded: it has over {self._max_run_spans:,} spans,"
            f" or over {self._max_run_spans * SPAN_BYTES:,} bytes of attributes."
            " Raise the setting `max_run_spans`, or start a new trace for each run."
        )
        for run_id, traces in too_large.items():
            self._record_ungraded(run_id, [*traces, *traces_of.get(run_id, ())], "evidence.run_too_large", message)
        return [run for run in runs if run.id not in too_large]

    def _keep_expired(self) -> None:
        """A run that may have lost spans to their age keeps its verdict. Call it after loading spans."""
        undecided = [state for run_id, state in self._before.items() if run_id not in self._plan.touched]
        for run_id in expired_among(self._db, undecided):
            self._expired[run_id] = self._before[run_id]
            self._plan.touched.add(run_id)
            self._plan.changes += final_changes(self._db, self._before[run_id], self._now_ns)

    def _with_their_runs(self, trace_ids: set[str]) -> set[str]:
        """Adds the other traces of their stored runs. Tenants can share a trace id, so those may have more runs."""
        traces = set(trace_ids)
        while trace_ids:
            self._own(of_ids(trace_ids))
            found = states_of_traces(self._db, trace_ids)
            self._before |= {state.run_id: state for state in found}
            trace_ids = {trace for state in found for trace in state.trace_ids} - traces - self._read
            traces |= trace_ids
        return traces

    def _load(self, new: set[str], too_large: dict[str, list[str]]) -> list[Span]:
        """The spans of these traces, less those of runs that are over the limit."""
        sizes = self._source.sizes(new)
        self._read |= new
        self._sizes |= sizes
        groups = {run_id: [*s.trace_ids] for run_id, s in self._before.items() if not new.isdisjoint(s.trace_ids)}
        owned = {(trace, tenant_of(run_id)) for run_id, traces in groups.items() for trace in traces}
        for trace, tenant in sizes.keys() - owned:
            groups.setdefault(run_id_of(tenant, trace), []).append(trace)
        skipped: set[tuple[str, str]] = set()
        for run_id, traces in groups.items():
            if run_size(self._sizes, run_id, traces) > self._max_run_spans:
                too_large.setdefault(self._outline(run_id, traces), []).extend(traces)
                skipped |= {(trace, tenant_of(run_id)) for trace in traces}
        wanted = sizes.keys() - skipped
        self._loaded += sum(sizes[part] for part in wanted)
        if self._budget is not None and self._loaded > self._budget:
            raise OverBudget
        traces_wanted = {trace for trace, _ in wanted}
        return self._source.load(traces_wanted, {part for part in skipped if part[0] in traces_wanted})

    def _outline(self, run_id: str, traces: list[str]) -> str:
        """The id of a run that is too large to load. Its root may name another run, and a task: neither may pass."""
        tenant = tenant_of(run_id)
        is_unnamed = [run_id] == [run_id_of(tenant, trace) for trace in traces]
        spans = [span for trace in {traces[0], traces[-1]} for span in load_outermost(self._db, trace, tenant)]
        for run in assemble(spans, aliases=self._aliases):
            run.id = run_id = run.id if is_unnamed else run_id
            self._unread[run_id] = self._unread.get(run_id) or unread_effects(run)
            self._turns.outline(run_id, run)
        return run_id

    def _record(self, graded: Grade) -> Stages:
        arrivals = [span.arrived_ns for span in graded.run.spans] or [self._now_ns]
        before = self._before.get(graded.run.id)
        verdict = self._with_owners(graded.verdict) if graded.is_ungraded else graded.verdict
        held_to = self._rules[graded.run.id]
        turn, edition = self._turns.graded(graded, held_to.rulebook), held_to.edition
        yield
        earlier = self._stored(graded.run.id) if before and may_have_lost_proof(graded, turn, before) else None
        if earlier and rests_on_gone_turns(earlier, graded):
            verdict = earlier  # or retention would wash a failure out
        if failure := self._failure_under_lost_rules(graded):
            verdict = failure
        settles_ns = settles_ns_of(graded.run, self._settle, self._now_ns) if verdict.verdict == "INCONCLUSIVE" else 0
        yield
        change = next_state(before, verdict, graded.effects, min(arrivals), settles_ns, self._now_ns, turn, edition)
        yield
        self._add(change)

    def _failure_under_lost_rules(self, graded: Grade) -> Verdict | None:
        """Other rules must not wash it out. Where no edition was kept, a digest may show that they are the same."""
        failed = self._rules[graded.run.id].failed_as
        if not failed or graded.verdict.verdict == "FAIL" or not (earlier := self._stored(failed.run_id)):
            return None
        if not failed.edition and earlier.policy and earlier.policy == graded.verdict.policy and not earlier.task_id:
            return None
        return earlier.model_copy(update={"run_id": graded.run.id, "trace_ids": graded.verdict.trace_ids})

    def _record_ungraded(self, run_id: str, trace_ids: Iterable[str], code: str, message: str) -> None:
        before = self._before.get(run_id)
        self._plan.touched.add(run_id)
        if run_id in self._expired:
            return
        held = before.trace_ids if before else ()
        traces = [*sorted(set(trace_ids).difference(held)), *held]  # the last one has the verdict's root
        effects = before.effects if before else ()
        # Or a flood of spans would wash a failure out.
        if before and before.result == "FAIL" and (verdict := self._stored(run_id)):
            verdict.trace_ids = traces
        else:
            verdict = self._with_owners(ungraded(run_id, traces, code, message))
            effects = tuple(replace(effect, certain=False) for effect in effects)
        effects = tuple(dict.fromkeys([*effects, *self._unread.get(run_id, ())]))
        if turn := self._turns.ungraded(run_id, before):
            verdict.conversation_id = turn.conversation_id
        edition = self._rules.edition_of_ungraded(traces, before)
        self._add(next_state(before, verdict, effects, self._now_ns, 0, self._now_ns, turn, edition, code == _GIVEN_UP))

    def _stored(self, run_id: str) -> Verdict | None:
        stored = stored_verdict(self._db, run_id) if run_id in self._before else None
        return Verdict.model_validate_json(stored.body) if stored else None

    def _with_owners(self, verdict: Verdict) -> Verdict:
        """A run that can no longer be graded is still found by its user, as an erasure must find it."""
        earlier = self._stored(verdict.run_id)
        known = {name: value for name in _OWNERS if (value := getattr(earlier, name, None))}
        return verdict.model_copy(update=self._turns.owners.get(verdict.run_id, {}) | known)

    def _add(self, change: Change) -> None:
        state = change.after
        self._plan.touched.add(state.run_id)
        if state.state == "pending":
            self._plan.settling[state.run_id] = state
        if change.before is None or _contents(change.before) != _contents(state):
            self._plan.changes.append(change.summarized())  # now, while the verdict is in the CPU's cache
        else:
            state = change.before
        self._plan.spent[state.run_id] = Spent(state)


def _contents(state: RunState) -> tuple[int, str, bool]:
    return state.digest, state.edition, state.is_given_up
