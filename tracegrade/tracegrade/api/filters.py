"""The query parameters that choose runs, which every list and count shares."""

import base64
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime
from typing import Annotated, Literal

from fastapi import HTTPException
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, TypeAdapter

from tracegrade.access.authenticator import Caller
from tracegrade.common.spreadsheet import unguarded
from tracegrade_schemas.codes import Outcome
from tracegrade_schemas.fields import AmbiguousDurationError, parse_duration
from tracegrade_store.engine.database import Database
from tracegrade_store.verdicts.reading import Position, RunFilter, RunSummary, Status, list_runs
from tracegrade_store.verdicts.run_states import INT64_MAX

LARGEST_PAGE = 1000
_POSITION = TypeAdapter(Position)


def _ago(value: str) -> datetime | str:
    try:
        return datetime.now(UTC) - parse_duration(value)
    except (ValueError, OverflowError) as error:
        if isinstance(error, AmbiguousDurationError):
            raise
        if not str(value)[:4].isdigit():
            raise ValueError("expected an age such as 15m, or a time such as 2026-01-31T09:00:00Z") from None
        return value


def _pasted(text: str) -> str:
    return unguarded(text.strip())


Moment = Annotated[datetime, BeforeValidator(_ago)]


class RunFilters(BaseModel):
    model_config = ConfigDict(extra="forbid")  # a mistyped filter would otherwise list everything

    status: Annotated[Status, BeforeValidator(str.upper)] | None = None
    code: str | None = None
    suspected: str | None = None
    unreconciled: bool = False
    agent: str | None = None
    agent_version: str | None = None
    tenant_id: str | None = None
    user_id: str | None = None
    conversation_id: str | None = None
    task_id: str | None = None
    id_prefix: str | None = None
    any_id: Annotated[str, BeforeValidator(_pasted), Field(min_length=1)] | None = None
    since: Moment | None = None
    until: Moment | None = None
    outcome: Literal[Outcome, ""] | None = None
    """Empty for the runs that have none, since their root is missing."""
    waived: str | None = None
    tried: str | None = None
    tried_result: Literal["fired", "undecided", "held", "not_applied"] | None = None

    def wanted(self, caller: Caller) -> RunFilter:
        is_foreign = caller.tenant and self.tenant_id not in (None, caller.tenant)
        since_ns, until_ns = (nanoseconds_of(moment) if moment else None for moment in (self.since, self.until))
        return RunFilter(
            **self.model_dump(include=RunFilters.model_fields.keys() - {"since", "until", "tenant_id"}),
            tenant_id=caller.tenant or self.tenant_id,
            since_ns=INT64_MAX if is_foreign else since_ns,  # no run is that late
            until_ns=until_ns,
        )


class RunQuery(RunFilters):
    limit: int = Field(50, ge=1, le=LARGEST_PAGE)
    cursor: str | None = None

    def wanted(self, caller: Caller) -> RunFilter:
        return replace(super().wanted(caller), after=_position(self.cursor) if self.cursor else None)


def cursor_of(last: Position | None) -> str | None:
    return base64.urlsafe_b64encode(_POSITION.dump_json(last)).decode() if last else None


def all_pages(db: Database, wanted: RunFilter) -> Iterator[list[RunSummary]]:
    while True:
        found, last = list_runs(db, wanted, LARGEST_PAGE)
        yield found
        if not last:
            return
        wanted = replace(wanted, after=last)


def nanoseconds_of(moment: datetime) -> int:
    microseconds = round(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1e6)
    return min(max(microseconds * 1000, 0), INT64_MAX)


def _position(cursor: str) -> Position:
    try:
        position = _POSITION.validate_json(base64.urlsafe_b64decode(cursor))
        if 0 <= position.received_ns <= INT64_MAX:
            return position
    except ValueError:
        pass
    raise HTTPException(400, "cursor: not a `next_cursor` that this route gave")
