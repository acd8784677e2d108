"""The routes for a conversation. Its id is any text, so it is the whole rest of the path, or a parameter."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query
from pydantic import BaseModel

from tracegrade.acceptance.conversations import worst_of
from tracegrade.access.authenticator import Caller
from tracegrade.access.callers import Reader
from tracegrade.api.chats import chat_of, in_order, stamp_of_turns, turns_around
from tracegrade.api.filters import LARGEST_PAGE, RunFilters
from tracegrade.api.runs import RunTree, run_tree
from tracegrade.config.settings import Settings
from tracegrade.review.run_lookup import assembled_together, run_named
from tracegrade.rules.live_rules import LiveRules
from tracegrade_graders.runs.conversations import MOST_TURNS
from tracegrade_schemas.chat import Chat
from tracegrade_schemas.verdict import Finding, Gap, Tried, Verdict
from tracegrade_store.engine.database import Database
from tracegrade_store.verdicts.conversations import runs_of_conversation, runs_of_user
from tracegrade_store.verdicts.reading import RunSummary, Status, list_runs, stored_verdicts, summaries_of

TURNS_A_PAGE = 20


class Conversation(BaseModel):
    conversation_id: str
    tenant_id: str
    user_id: str
    status: Status
    """The worst of the turns'."""
    turns: list[RunSummary]
    """Oldest first."""
    trees: list[RunTree] | None
    """One for each turn, if they were asked for."""


class TurnState(BaseModel):
    run_id: str
    status: Status


class TurnChat(TurnState):
    turn: int
    """From 1."""
    started_at: datetime
    findings: list[Finding]
    gaps: list[Gap]
    suspected: list[Finding]
    tried: list[Tried]
    chat: Chat
    spans_expired: bool


class ConversationPage(BaseModel):
    conversation_id: str
    tenant_id: str
    user_id: str
    agents: list[str]
    status: Status
    turns: list[TurnState]
    """All of them, oldest first."""
    shown: list[TurnChat]
    """One page of them."""
    stamp: str
    """Send it as `unless`, and the answer is null until something changes."""


def router(db: Database, rules: LiveRules, settings: Settings) -> APIRouter:
    routes = APIRouter()

    def run_ids_of(caller: Caller, conversation_id: str, tenant_id: str | None, user_id: str | None) -> list[str]:
        wanted = RunFilters(conversation_id=conversation_id, tenant_id=tenant_id, user_id=user_id).wanted(caller)
        if not (newest := list_runs(db, wanted, 1)[0]):
            return []
        runs = runs_of_conversation(db, conversation_id, wanted.tenant_id, LARGEST_PAGE)
        # A turn that has lost its tenant with its root is not a second tenant's.
        tenants = {run.tenant_id for run in runs if run.tenant_id or not run.is_stray} | {newest[0].tenant_id} - {""}
        if wanted.tenant_id is None and len(tenants) > 1:
            raise HTTPException(409, "several tenants have this conversation id; name the tenant")
        tenant = max(tenants, default="") if wanted.tenant_id is None else wanted.tenant_id
        if user_id is not None:
            runs = runs_of_user(db, conversation_id, tenant, user_id, LARGEST_PAGE)
        runs = [run for run in runs if run.tenant_id == tenant]
        if len({newest[0].user_id, *(run.user_id for run in runs)} - {""}) > 1:
            raise HTTPException(409, "several users have this conversation id; name the user")
        if len(runs) == LARGEST_PAGE:  # the verdict of a part could pass where the whole fails
            raise HTTPException(409, f"{LARGEST_PAGE:,} or more runs have this conversation id; list them as runs")
        return [run.run_id for run in runs]

    def trees_of(run_ids: list[str]) -> list[RunTree]:
        stored = stored_verdicts(db, run_ids)
        verdicts = [Verdict.model_validate_json(stored[run_id].body) for run_id in run_ids if run_id in stored]
        found, expired = assembled_together(db, verdicts, settings)
        runs = {run.id: [run] for run in found}
        return [
            run_tree(stored[each.run_id], each, runs.get(each.run_id, []), each.run_id in expired, rules.rulebook)
            for each in verdicts
        ]

    def turns_with(caller: Caller, conversation_id: str, asked: str) -> tuple[list[RunSummary], str]:
        """The turns that a run is judged with, and its id. Where it stands apart, all that have the id."""
        named = run_named(db, caller, asked)
        own = summaries_of(db, [named])[:1] if named else []
        if not own or own[0].conversation_id != conversation_id:
            raise HTTPException(404, "the conversation has no such run")
        run = own[0]
        turns = turns_around(db, caller, run.run_id)
        if not turns or len(turns) >= MOST_TURNS:
            with suppress(HTTPException):
                run_ids = run_ids_of(caller, conversation_id, run.tenant_id, run.user_id or None)
                turns = in_order(db, run_ids) if run.run_id in run_ids else turns
        return turns or own, run.run_id

    def chats_of(turns: list[RunSummary], first: int) -> Iterator[TurnChat]:
        stored = stored_verdicts(db, [turn.run_id for turn in turns])
        verdicts = {run_id: Verdict.model_validate_json(each.body) for run_id, each in stored.items()}
        runs, expired = assembled_together(db, [*verdicts.values()], settings)
        for number, turn in enumerate(turns, first + 1):
            if verdict := verdicts.get(turn.run_id):
                yield TurnChat(
                    run_id=turn.run_id,
                    status=stored[turn.run_id].status,
                    turn=number,
                    started_at=turn.started_at,
                    findings=verdict.findings,
                    gaps=verdict.gaps,
                    suspected=verdict.suspected,
                    tried=verdict.tried,
                    chat=chat_of(verdict, runs, rules.rulebook),
                    spans_expired=turn.run_id in expired,
                )

    @routes.get("/inspect/conversation")
    def as_chat(
        caller: Reader,
        conversation_id: str,
        tenant_id: str | None = None,
        user_id: str | None = None,
        run_id: str | None = None,
        turn: Annotated[int | None, Query(ge=1)] = None,
        unless: str | None = None,
    ) -> ConversationPage | None:
        """The messages of a page of turns: that with `turn`, or else with the run, or else with the first failure."""
        if run_id is None:
            turns = in_order(db, run_ids_of(caller, conversation_id, tenant_id, user_id))
        else:
            turns, run_id = turns_with(caller, conversation_id, run_id)
        if not turns:
            raise HTTPException(404, "no such conversation")
        wanted = (
            place for place, each in enumerate(turns) if each.run_id == run_id or (not run_id and each.status == "FAIL")
        )
        place = min(turn, len(turns)) - 1 if turn else next(wanted, 0)
        first = place - place % TURNS_A_PAGE
        page = turns[first : first + TURNS_A_PAGE]
        if (stamp := stamp_of_turns(db, page, [(each.run_id, each.status) for each in turns])) == unless:
            return None
        return ConversationPage(
            conversation_id=conversation_id,
            tenant_id=max(each.tenant_id for each in turns),
            user_id=max(each.user_id for each in turns),
            agents=[*dict.fromkeys(each.agent for each in turns if each.agent)],
            status=worst_of(each.status for each in turns),
            turns=[TurnState(run_id=each.run_id, status=each.status) for each in turns],
            shown=[*chats_of(page, first)],
            stamp=stamp,
        )

    @routes.get("/conversations/{conversation_id:any_text}")
    def conversation(
        caller: Reader,
        conversation_id: str,
        tenant_id: str | None = None,
        user_id: str | None = None,
        trees: bool = False,
    ) -> Conversation:
        """Its verdict so far, and its turns in order. Name the tenant or user where several have the id."""
        run_ids = run_ids_of(caller, conversation_id, tenant_id, user_id)
        if not (turns := in_order(db, run_ids)):
            raise HTTPException(404, "no such conversation")
        return Conversation(
            conversation_id=conversation_id,
            tenant_id=turns[0].tenant_id,
            user_id=max(turn.user_id for turn in turns),
            status=worst_of(turn.status for turn in turns),
            turns=turns,
            trees=trees_of(run_ids) if trees else None,
        )

    return routes
