"""What runs wrote, a row for each record: for the list to reconcile, and for the CSV for repair."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime

from pydantic import BaseModel

from tracegrade.common.spreadsheet import cell_text
from tracegrade_schemas.verdict import Finding, FirstWrite, Step, Verdict
from tracegrade_store.engine.database import Database
from tracegrade_store.records.reconciliations import Mark, marks_of, standing
from tracegrade_store.verdicts.reading import (
    RunFilter,
    RunSummary,
    Status,
    matching_among,
    stored_verdicts,
    summaries_of,
)

RUNS_AT_ONCE = 100
DUPLICATE = "state.duplicate_effect"


class Write(BaseModel):
    received_at: datetime
    tenant_id: str
    user_id: str
    task_id: str
    tool: str
    effect: str
    record_id: str | None
    """As a trusted receipt gives it."""
    idempotency_key: str | None
    arguments: str | None
    """JSON; null where they were not captured."""
    in_finding: bool
    """Whether the finding or gap `code` names this call."""
    unreconciled: str | None
    """Why the run left it open."""
    reconciled_at: datetime | None
    reconciled_by: str | None
    note: str | None
    agent: str
    agent_version: str
    run_id: str
    span_id: str
    conversation_id: str
    suspected: bool
    """It is listed for a finding that missing evidence keeps from being proven."""
    run_status: Status
    repeats_record_id: str | None = None
    repeats_result_id: str | None = None
    repeats_run_id: str | None = None
    repeats_span_id: str | None = None
    result_id: str | None
    """The likeliest of `result_ids`, which are only the tool's word as the agent passed it on."""
    result_ids: list[str] | None
    result: str | None

    @property
    def is_open(self) -> bool:
        return bool(self.unreconciled) and not self.reconciled_at


_OF_RUN = Write.model_fields.keys() & RunSummary.model_fields.keys()


def records_of(step: Step) -> list[str | None]:
    return [step.record_id, *(step.other_record_ids or ())]


def writes_of(db: Database, runs: Sequence[RunSummary], code: str | None = None) -> Iterator[Write]:
    for start in range(0, len(runs), RUNS_AT_ONCE):
        batch = {run.run_id: run for run in runs[start : start + RUNS_AT_ONCE]}
        verdicts, marks = _verdicts(db, batch), marks_of(db, batch)
        rows = [row for id_, run in batch.items() if id_ in verdicts for row in _rows(run, verdicts[id_], marks, code)]
        _name_by_result(db, [row for row in rows if row.repeats_run_id and not row.repeats_record_id], verdicts)
        yield from rows


class Originals:
    """Adds the writes that duplicates repeat, where those are of runs that the filter leaves out. Each comes once."""

    def __init__(self, db: Database, wanted: RunFilter, tenant: str | None) -> None:
        self._db, self._wanted, self._tenant = db, replace(wanted, after=None), tenant
        self._given: set[tuple[str | None, str | None]] = set()

    def added_to(self, writes: list[Write]) -> Iterator[Write]:
        repeats = [each for each in writes if each.repeats_run_id]
        run_ids = {each.repeats_run_id for each in repeats if each.repeats_run_id} - {each.run_id for each in writes}
        runs = summaries_of(self._db, run_ids - matching_among(self._db, self._wanted, run_ids)) if run_ids else []
        calls: dict[tuple[str | None, str | None], list[Write]] = {}
        for each in writes_of(self._db, [run for run in runs if self._tenant in (None, run.tenant_id)]):
            calls.setdefault((each.run_id, each.span_id), []).append(each)
        proven = {(each.repeats_run_id, each.repeats_span_id) for each in repeats if not each.suspected}
        for write in writes:
            if (call := (write.repeats_run_id, write.repeats_span_id)) in calls and call not in self._given:
                self._given.add(call)
                changes = {"in_finding": True, "suspected": call not in proven}
                yield from (each.model_copy(update=changes) for each in calls[call])
            yield write


def _verdicts(db: Database, run_ids: Collection[str]) -> dict[str, Verdict]:
    return {run_id: Verdict.model_validate_json(each.body) for run_id, each in stored_verdicts(db, run_ids).items()}


def _named_by(findings: Iterable[Finding], code: str | None) -> set[str]:
    return {span_id for each in findings if each.code == code for span_id in each.span_ids}


def _rows(
    run: RunSummary, verdict: Verdict, marks: dict[tuple[str, str], list[Mark]], code: str | None
) -> Iterator[Write]:
    loose = {end.span_id: end.reason for end in verdict.unreconciled}
    proven = _named_by(verdict.findings, code) | {id_ for g in verdict.gaps if g.code == code for id_ in g.span_ids}
    doubted = _named_by(verdict.suspected, code)
    duplicates = {each.span_ids[0]: each for each in (*verdict.suspected, *verdict.findings) if each.code == DUPLICATE}
    accused = {(each.code, each.span_ids[0]) for each in verdict.findings}
    unproven = {each.span_ids[0] for each in verdict.suspected if each.code == DUPLICATE}
    unproven -= {span_id for each, span_id in accused if each == DUPLICATE}
    of_run = run.model_dump(include=_OF_RUN)
    for step in verdict.steps:
        span_id, reason = step.span_id, loose.get(step.span_id)
        own_marks = marks.get((run.run_id, span_id), ())
        if not (reason or own_marks or step.effect not in (None, "none")):
            continue
        is_suspected = bool(doubted) and span_id not in proven and (span_id in doubted or not proven)
        is_suspected |= span_id in unproven and code in (None, DUPLICATE)
        for place, record_id in enumerate(records_of(step)):
            mark, first = standing(own_marks, record_id), None
            if duplicate := duplicates.get(span_id):
                own_first = FirstWrite(run_id=run.run_id, span_id=span_id, record_id=step.record_id)
                first = duplicate.repeats or (own_first if place else None)
            yield Write(
                **of_run,
                **({f"repeats_{name}": value for name, value in first} if first else {}),
                tool=step.name,
                effect=step.effect or "",
                record_id=record_id,
                idempotency_key=step.idempotency_key,
                arguments=None if step.arguments is None else cell_text(step.arguments),
                in_finding=span_id in proven or span_id in doubted,
                unreconciled=reason,
                reconciled_at=mark.at if mark else None,
                reconciled_by=mark.reviewer if mark else None,
                note=mark.note if mark else None,
                span_id=span_id,
                suspected=is_suspected,
                run_status=run.status,
                result_id=step.result_ids[0] if step.result_ids else None,
                result_ids=step.result_ids,
                result=step.result,
            )


def _name_by_result(db: Database, repeats: list[Write], known: dict[str, Verdict]) -> None:
    """Where the first write had no receipt, the id that it returned is all that names it."""
    run_ids = {each.repeats_run_id for each in repeats if each.repeats_run_id}
    verdicts = known | _verdicts(db, others) if (others := run_ids - known.keys()) else known
    ids: dict[tuple[str | None, str | None], str] = {
        (run_id, step.span_id): step.result_ids[0]
        for run_id in run_ids & verdicts.keys()
        for step in verdicts[run_id].steps
        if step.result_ids
    }
    for each in repeats:
        each.repeats_result_id = ids.get((each.repeats_run_id, each.repeats_span_id))
