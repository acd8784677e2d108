"""Routes that lay one run out for a person. The id is a parameter, since a browser cannot put `..` in a path."""

from datetime import datetime
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query
from pydantic import BaseModel

from tracegrade.acceptance.conversations import worst_of
from tracegrade.access.authenticator import Caller
from tracegrade.access.callers import Reader
from tracegrade.api.chats import chat_of, stamp_of_run, turns_around
from tracegrade.api.runs import InConversation, RunTree, run_tree
from tracegrade.config.settings import Settings
from tracegrade.review.run_lookup import assembled, history_for, run_named, stored_run
from tracegrade.rules.live_rules import LiveRules
from tracegrade_graders.checks.registry import code_named
from tracegrade_graders.explain.chat import MOST_AT_ONCE, Transcript
from tracegrade_graders.explain.exhibits import Exhibits
from tracegrade_graders.explain.missing_spans import with_holes
from tracegrade_graders.explain.proof import proof_of
from tracegrade_graders.facts.deliveries import first_made
from tracegrade_graders.facts.run_facts import Facts
from tracegrade_schemas.chat import Chat, ChatMessage
from tracegrade_schemas.proof import Exhibit
from tracegrade_schemas.verdict import Finding, PolicyStamp, Result, Verdict
from tracegrade_store.engine.database import Database
from tracegrade_store.verdicts.reading import RunSummary
from tracegrade_store.verdicts.run_states import states_of, states_of_tasks


class PastVerdict(BaseModel):
    published_at: datetime
    current: bool
    verdict: Result
    codes: list[str]
    policy: PolicyStamp | None
    grader_version: str


class Inspection(RunTree):
    history: list[PastVerdict]
    chat: Chat
    previous_turn: str | None = None
    next_turn: str | None = None
    stamp: str
    """Send it as `unless`, and the answer is null until something changes."""


class SpanDetail(Exhibit):
    raw: str
    """The stored span, as indented JSON."""


def _place(answer: Inspection, turns: list[RunSummary]) -> None:
    verdict, run_ids = answer.verdict, [turn.run_id for turn in turns]
    if verdict.run_id not in run_ids:  # a late span has just given it another id
        return
    place = run_ids.index(verdict.run_id)
    answer.conversation = InConversation(
        conversation_id=verdict.conversation_id or "",
        tenant_id=verdict.tenant_id or "",
        status=worst_of([answer.status, *(turn.status for turn in turns)]),
        turn=place + 1,
        turns=len(turns),
    )
    answer.previous_turn = run_ids[place - 1] if place else None
    answer.next_turn = run_ids[place + 1] if place + 1 < len(run_ids) else None


def router(db: Database, rules: LiveRules, settings: Settings) -> APIRouter:
    routes = APIRouter(prefix="/inspect")

    def opened(caller: Caller, run_id: str, span_id: str) -> tuple[Verdict, Exhibits]:
        verdict = Verdict.model_validate_json(stored_run(db, caller, run_id).body)
        for run in assembled(db, verdict, settings)[0]:
            if not run.error and span_id in (exhibits := Exhibits(run, rules.rulebook)).nodes:
                return verdict, exhibits
        raise HTTPException(404, "the run has no such span, or its spans have expired")

    def repeated_call(caller: Caller, verdict: Verdict, finding: Finding) -> Exhibit | None:
        """The call of an earlier delivery that this duplicate repeats."""
        effects = [effect for state in states_of(db, [verdict.run_id]) for effect in state.effects]
        named = [effect for effect in effects if effect.span_id in finding.span_ids]
        if not code_named(finding.code).proof.shows_earlier_delivery or len(named) != 1:
            return None
        of_task = (effect for state in states_of_tasks(db, [named[0].task]) for effect in state.effects)
        if not (first := first_made(named[0], of_task)):
            return None
        try:
            exhibits = opened(caller, first.run_id, first.span_id)[1]
        except HTTPException:
            return None
        return exhibits.of(exhibits.nodes[first.span_id])

    @routes.get("")
    def inspect(caller: Reader, run_id: str, unless: str | None = None) -> Inspection | None:
        """The verdict so far, the messages, the causal tree with a row for each missing span, and earlier verdicts."""
        # Before all else is read, so that a change in between is seen the next time.
        stamp = stamp_of_run(db, named) if (named := run_named(db, caller, run_id)) else ""
        if stamp and stamp == unless:
            return None
        stored = stored_run(db, caller, run_id)
        verdict = Verdict.model_validate_json(stored.body)
        runs, expired = assembled(db, verdict, settings)
        found = run_tree(stored, verdict, runs, expired, rules.rulebook)
        found.tree = with_holes(found.tree, found.verdict.gaps)
        history = [
            PastVerdict(
                published_at=entry.published_at,
                current=entry.current,
                verdict=entry.verdict.verdict,
                codes=[
                    *dict.fromkeys([*(f.code for f in entry.verdict.findings), *(g.code for g in entry.verdict.gaps)])
                ],
                policy=entry.verdict.policy,
                grader_version=entry.verdict.grader_version,
            )
            for entry in history_for(db, caller, found.verdict.run_id)
        ]
        answer = Inspection(**dict(found), history=history, chat=chat_of(verdict, runs, rules.rulebook), stamp=stamp)
        if verdict.conversation_id and not any(run.apart for run in runs):
            _place(answer, turns_around(db, caller, verdict.run_id))
        return answer

    @routes.get("/messages")
    def messages(
        caller: Reader,
        run_id: str,
        start: Annotated[int, Query(ge=0)] = 0,
        limit: Annotated[int, Query(ge=1, le=MOST_AT_ONCE)] = MOST_AT_ONCE,
    ) -> list[ChatMessage]:
        """Those from this position on."""
        verdict = Verdict.model_validate_json(stored_run(db, caller, run_id).body)
        for run in assembled(db, verdict, settings)[0]:
            if run.id == verdict.run_id and not run.error:
                return Transcript(Facts(run, rules.rulebook)).part(start, limit)
        raise HTTPException(404, "the run's spans have expired, or cannot be read")

    @routes.get("/span")
    def span(caller: Reader, run_id: str, span_id: str) -> SpanDetail:
        exhibits = opened(caller, run_id, span_id)[1]
        node = exhibits.nodes[span_id]
        return SpanDetail(**dict(exhibits.of(node)), raw=exhibits.raw(node))

    @routes.get("/proof")
    def proof(caller: Reader, run_id: str, code: str, span_id: str) -> list[Exhibit]:
        """For the finding, suspected or not, that has this code and whose first span this is."""
        verdict, exhibits = opened(caller, run_id, span_id)
        for finding in (*verdict.findings, *verdict.suspected):
            if finding.code == code and finding.span_ids[:1] == [span_id]:
                return proof_of(exhibits, finding, repeated_call(caller, verdict, finding))
        raise HTTPException(404, "the run has no such finding")

    return routes
