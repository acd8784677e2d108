"""Routes for the rules in force: what they say, what came of them, and what the telemetry lacks for them.

A policy serves all tenants and may name any. So a tenant's key gets none of its text, only what its own verdicts hold.
"""

import asyncio
from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Annotated, Literal

from fastapi import APIRouter, HTTPException, Query
from fastapi.concurrency import run_in_threadpool
from pydantic import AwareDatetime, BaseModel

from tracegrade.access.authenticator import Caller
from tracegrade.access.callers import Reader
from tracegrade.api.filters import RunFilters, RunQuery, cursor_of
from tracegrade.api.samples import newest_runs
from tracegrade.config.settings import Settings
from tracegrade.doctor.diagnosis import AgentReport, diagnose
from tracegrade.rules.live_rules import LiveRules
from tracegrade.rules.readable import ReadablePolicy, readable
from tracegrade_graders import Rulebook
from tracegrade_graders.checks.judging import judge
from tracegrade_graders.checks.registry import CHECKS, CODES, code_named
from tracegrade_graders.facts.run_facts import Facts
from tracegrade_graders.policy.stated import rules_in, tried_rules
from tracegrade_store.engine.database import Database
from tracegrade_store.queries import rule_counts
from tracegrade_store.verdicts.reading import RunFilter, RunSummary, count_runs, list_runs, summaries_of

_TRIED: tuple[rule_counts.Result, ...] = ("tried_fired", "tried_undecided", "tried_held", "tried_not_applied")


class Waiver(BaseModel):
    policy: str
    covers: str
    owner: str
    reason: str
    expires: datetime
    has_expired: bool


class InForce(BaseModel):
    policies: list[ReadablePolicy]
    waivers: list[Waiver]
    tasks: int | None
    loaded_at: datetime
    error: str | None
    """Why the files as they now stand are not in force."""


class RuleCount(BaseModel):
    code: str
    origin: Literal["policy", "built_in", "other"]
    """`other`: only stored verdicts have it, or a tenant's key asks."""
    stated_as: list[str]
    runs: dict[rule_counts.Result, int]


class Counts(BaseModel):
    runs: int
    rules: list[RuleCount]
    tried: list[RuleCount]
    waivers: list[rule_counts.UsedWaiver]


class Undecided(BaseModel):
    runs_with_gaps: int
    examined: int
    rules: dict[str, int]


class Diagnosis(BaseModel):
    runs: int
    examined: int
    agents: list[AgentReport]


class RuleQuery(RunQuery):
    rule: str
    result: rule_counts.Result | Literal["undecided"]
    owner: str | None = None
    expires: AwareDatetime | None = None
    """With `owner`, it chooses one waiver."""


class RuleRuns(BaseModel):
    runs: list[RunSummary]
    next_cursor: str | None


def _stated(rulebook: Rulebook) -> Iterator[tuple[str, str, bool]]:
    """Each code that the policies can raise, where they state it, and whether it is only tried there."""
    for policy in rulebook.policies:
        whose = f" in {policy.spec.name}" if len(rulebook.policies) > 1 else ""
        tried, stated = set(tried_rules(policy.spec)), list(rules_in(policy.spec))
        for rule in stated:
            for code in rule.codes:
                is_tried = rule in tried or (not rule.severity and policy.spec.severity.get(code.lower()) == "warning")
                own = f"a rule of {rule.path[1] if rule.holder else 'the whole run'}"
                yield code, (own if rule.is_named else rule.name) + whose, is_tried
        for code in {*policy.own_codes, *policy.tried_codes} - {code for rule in stated for code in rule.codes}:
            yield code, ("`severity`" if code in CODES else "`checks`") + whose, code in policy.tried_codes


def _counts(db: Database, wanted: RunFilter, rulebook: Rulebook) -> Counts:
    found = rule_counts.result_counts(db, wanted)
    places: dict[tuple[str, bool], list[str]] = defaultdict(list)
    for code, place, is_tried in _stated(rulebook):
        places[code, is_tried].append(place)

    def rows(results: tuple[rule_counts.Result, ...], *, is_tried: bool) -> list[RuleCount]:
        codes = {code for code, result in found if result in results} | {c for c, own in places if own == is_tried}
        codes |= set() if is_tried else {code for code in CODES if (code, True) not in places}
        made = [
            RuleCount(
                code=code,
                origin="policy" if (code, is_tried) in places else "built_in" if code in CODES else "other",
                stated_as=list(dict.fromkeys(places.get((code, is_tried), ()))),
                runs={result: found.get((code, result), 0) for result in results},
            )
            for code in sorted(codes)
        ]
        return sorted(made, key=lambda row: [-row.runs[result] for result in results])

    return Counts(
        runs=count_runs(db, rule_counts.published(wanted)),
        rules=rows(("fired", "waived"), is_tried=False),
        tried=rows(_TRIED, is_tried=True),
        waivers=rule_counts.used_waivers(db, wanted),
    )


def router(db: Database, rules: LiveRules, settings: Settings) -> APIRouter:
    routes = APIRouter(prefix="/rules")
    # One of each at a time, so that open consoles cannot crowd out the worker.
    grading, diagnosing = asyncio.Lock(), asyncio.Lock()

    def undecided_runs(caller: Caller, wanted: RunFilter) -> tuple[int, dict[str, list[str]]]:
        """A verdict keeps its gaps, but not which rules they left open. So runs with gaps are judged again."""
        rulebook, examined, found = rules.rulebook, 0, defaultdict(list)
        for run, stored in newest_runs(db, rule_counts.with_gaps(wanted), settings):
            examined += 1
            left_open = {dimension for gap in stored.gaps for dimension in gap.dimensions}
            settled = {each.code for each in stored.findings} | {each.code for each in stored.tried}
            suspected = {each.code for each in stored.suspected}
            for code in (judge(Facts(run, rulebook), CHECKS).undecided | suspected) - settled:
                is_shown = not caller.tenant or code in CODES or code in suspected
                if is_shown and code_named(code).dimension in left_open:
                    found[code].append(run.id)
        return examined, found

    def diagnosis(caller: Caller, wanted: RunFilter) -> Diagnosis:
        runs = [run for run, _ in newest_runs(db, wanted, settings)]
        agents = diagnose(runs[::-1], rules.rulebook)
        for agent in agents if caller.tenant else ():
            agent.checks = [check for check in agent.checks if check.code in CODES]
            agent.gaps = []  # they quote the policy in force, which may not be the one that graded these runs
            for advice in agent.advice:
                advice.checks = [code for code in advice.checks if code in CODES]
        return Diagnosis(runs=count_runs(db, wanted), examined=len(runs), agents=agents)

    @routes.get("")
    def in_force(caller: Reader) -> InForce:
        """The policies in words, and their waivers."""
        rulebook, now = rules.rulebook, datetime.now(UTC)
        if caller.tenant:
            own = rule_counts.policy_names(db, RunFilter(tenant_id=caller.tenant))
            stamps = [ReadablePolicy(**dict(each.stamp)) for each in rulebook.policies if each.spec.name in own]
            error = rules.error and "the service's log has the cause"
            return InForce(policies=stamps, waivers=[], tasks=None, loaded_at=rules.loaded_at, error=error)
        waivers = [
            Waiver(
                policy=policy.spec.name,
                covers=each.scope,
                has_expired=each.expires < now,
                **each.model_dump(include={"owner", "reason", "expires"}),
            )
            for policy in rulebook.policies
            for each in policy.spec.waivers
        ]
        return InForce(
            policies=[readable(policy) for policy in rulebook.policies],
            waivers=sorted(waivers, key=lambda waiver: waiver.expires),
            tasks=len(rulebook.tasks),
            loaded_at=rules.loaded_at,
            error=rules.error,
        )

    @routes.get("/counts")
    def counts(caller: Reader, query: Annotated[RunFilters, Query()]) -> Counts:
        """In how many published runs each rule fired or was waived, and what came of the tried ones."""
        return _counts(db, query.wanted(caller), Rulebook() if caller.tenant else rules.rulebook)

    @routes.get("/undecided")
    async def undecided(caller: Reader, query: Annotated[RunFilters, Query()]) -> Undecided:
        """In how many of the newest runs with gaps each enforced rule is undecided."""
        wanted = query.wanted(caller)
        async with grading:
            examined, found = await run_in_threadpool(undecided_runs, caller, wanted)
        total = await run_in_threadpool(count_runs, db, rule_counts.with_gaps(wanted))
        return Undecided(runs_with_gaps=total, examined=examined, rules={c: len(ids) for c, ids in found.items()})

    @routes.get("/runs")
    async def runs(caller: Reader, query: Annotated[RuleQuery, Query()]) -> RuleRuns:
        """The runs behind one count. The undecided ones are few, and come on one page."""
        wanted = query.wanted(caller)
        if (query.owner is None) != (query.expires is None):
            raise HTTPException(400, "give both `owner` and `expires`, or neither")
        if query.owner is not None and query.expires:
            wanted = rule_counts.with_waiver(wanted, query.rule, query.owner, query.expires)
        elif query.result == "undecided":
            async with grading:
                _, found = await run_in_threadpool(undecided_runs, caller, RunFilters.wanted(query, caller))
            listed = await run_in_threadpool(summaries_of, db, found[query.rule]) if found.get(query.rule) else []
            return RuleRuns(runs=listed, next_cursor=None)
        else:
            wanted = rule_counts.with_result(wanted, query.rule, query.result)
        page, last = await run_in_threadpool(list_runs, db, wanted, query.limit)
        return RuleRuns(runs=page, next_cursor=cursor_of(last))

    @routes.get("/doctor")
    async def doctor(caller: Reader, query: Annotated[RunFilters, Query()]) -> Diagnosis:
        """What `tracegrade doctor` says of the newest runs."""
        async with diagnosing:
            return await run_in_threadpool(diagnosis, caller, query.wanted(caller))

    return routes
