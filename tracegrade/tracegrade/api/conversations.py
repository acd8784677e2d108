"""The route for a conversation. Its id is any text, so it is the whole rest of the path."""

from fastapi import APIRouter, HTTPException
from pydantic import BaseModel

from tracegrade.acceptance.conversations import worst_of
from tracegrade.access.authenticator import Caller
from tracegrade.access.callers import Reader
from tracegrade.api.filters import LARGEST_PAGE, RunFilters
from tracegrade.api.runs import RunTree, run_tree
from tracegrade.config.settings import Settings
from tracegrade.review.run_lookup import assembled_together
from tracegrade.rules.live_rules import LiveRules
from tracegrade_schemas.verdict import Verdict
from tracegrade_store.engine.database import Database
from tracegrade_store.verdicts.conversations import runs_of_conversation, runs_of_user
from tracegrade_store.verdicts.reading import RunSummary, Status, list_runs, stored_verdicts, summaries_of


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
        summaries = {run.run_id: run for run in summaries_of(db, run_ids)} if run_ids else {}
        if not (turns := [summaries[run_id] for run_id in run_ids if run_id in summaries]):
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
