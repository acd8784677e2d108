"""What the pages of a run and of a conversation share: messages, the turns around a run, and a sign of change."""

import hashlib
from collections.abc import Sequence

from tracegrade.access.authenticator import Caller
from tracegrade.conversations.threads import StoredThreads
from tracegrade_graders import Rulebook, Run
from tracegrade_graders.explain.chat import Transcript
from tracegrade_graders.facts.run_facts import Facts
from tracegrade_schemas.chat import Chat
from tracegrade_schemas.verdict import Finding, Gap, Tried, Verdict
from tracegrade_store.engine.database import Database
from tracegrade_store.queries.changes import marks_of_runs
from tracegrade_store.verdicts.conversations import runs_of_conversation
from tracegrade_store.verdicts.reading import RunSummary, summaries_of
from tracegrade_store.verdicts.run_states import states_of

_TURNS_WATCHED = 1000


def chat_of(verdict: Verdict, runs: Sequence[Run], rulebook: Rulebook) -> Chat:
    """Empty where the run's spans cannot be had."""
    remarks: list[Finding | Gap | Tried] = [*verdict.findings, *verdict.gaps, *verdict.suspected, *verdict.tried]
    for run in runs:
        if run.id == verdict.run_id and not run.error:
            return Transcript(Facts(run, rulebook)).outline({span for each in remarks for span in each.span_ids})
    return Chat()


def in_order(db: Database, run_ids: Sequence[str]) -> list[RunSummary]:
    summaries = {run.run_id: run for run in summaries_of(db, run_ids)} if run_ids else {}
    return [summaries[run_id] for run_id in run_ids if run_id in summaries]


def turns_around(db: Database, caller: Caller, run_id: str) -> list[RunSummary]:
    """Those that are judged together with this run, itself among them. None where it stands apart."""
    threads = StoredThreads(db, [state.turn.place for state in states_of(db, [run_id]) if state.turn], {})
    if run_id not in threads.positions or (thread := threads.positions[run_id][0]).apart:
        return []
    turns = in_order(db, [header.run_id for header, _ in thread.members if header.run_id in threads.states])
    return [turn for turn in turns if caller.tenant in (None, turn.tenant_id)]


def stamp_of_run(db: Database, run_id: str) -> str:
    """It changes with the run's verdict and spans, and with the other turns' verdicts. It reads no content."""
    own = summaries_of(db, [run_id])
    turns = [
        runs_of_conversation(db, run.conversation_id, run.tenant_id, _TURNS_WATCHED)
        for run in own
        if run.conversation_id
    ]
    return stamp_of_turns(db, own, turns)


def stamp_of_turns(db: Database, runs: Sequence[RunSummary], others: object) -> str:
    """`others` is whatever else the page shows."""
    return hashlib.blake2b(repr((marks_of_runs(db, runs), others)).encode(), digest_size=12).hexdigest()
