"""Routes for admins: erasure, raw payloads and backups."""

import logging
import tempfile
import threading
from collections.abc import Iterator
from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, ConfigDict, Field

from tracegrade.access.authenticator import Authenticator
from tracegrade.access.callers import Admin
from tracegrade.api.bodies import described, read_body
from tracegrade.common.errors import UserError
from tracegrade.config.settings import Settings
from tracegrade.privacy.backup import backup
from tracegrade.privacy.keys import known_redaction_key
from tracegrade.privacy.raw import RawPayloads
from tracegrade.privacy.selection import select
from tracegrade.review.run_lookup import run_named
from tracegrade_collector.senders import Forbidden
from tracegrade_schemas.tenancy import tenant_of
from tracegrade_store.engine.database import Database
from tracegrade_store.retention.erasure import erase, rows_in
from tracegrade_store.verdicts.run_states import states_of

log = logging.getLogger(__name__)

Id = Annotated[str, Field(min_length=1, max_length=4096)]
_UNCACHED = {"Cache-Control": "no-store"}


class Subject(BaseModel):
    model_config = ConfigDict(extra="forbid")  # a mistyped `user_id` would otherwise erase the whole tenant

    user_id: Id | None = None
    tenant_id: Id | None = None
    dry_run: bool = False


class Erased(BaseModel):
    dry_run: bool
    runs: int
    rows: dict[str, int]
    """By table."""


async def _subject(request: Request) -> Subject:
    subject = await read_body(request, Subject, '{"user_id": "...", "tenant_id": "...", "dry_run": true}')
    given = subject.model_dump(include={"user_id", "tenant_id"}, exclude_unset=True)
    if not given or None in given.values():  # a null is more likely a caller's bug than a wish to erase more
        raise HTTPException(400, "name a `user_id`, a `tenant_id` or both, and neither as null")
    return subject


def router(db: Database, settings: Settings, authenticator: Authenticator) -> APIRouter:
    routes = APIRouter()
    payloads = RawPayloads.if_kept(db, settings)
    erasing = threading.Lock()

    @routes.post("/erase", openapi_extra=described(Subject))
    def erase_subject(caller: Admin, subject: Annotated[Subject, Depends(_subject)]) -> Erased:
        """Deletes a user's or a tenant's runs from every table, and answers once they have left the disk."""
        if caller.tenant and subject.tenant_id not in (None, caller.tenant):
            raise Forbidden(f"the key `{caller.name}` can erase only within its own tenant")
        if subject.user_id and any(settings.personal) and not known_redaction_key(settings):
            raise HTTPException(409, "the user's id may be stored as a token; set the collectors' `redaction_key`")
        with erasing:
            selection = select(db, settings, caller.tenant or subject.tenant_id, subject.user_id)
            runs, rows = len(selection.runs - selection.former_ids), rows_in(db, selection)
            if not subject.dry_run:
                erase(db, selection)
                log.info("Erased %d runs for the key %r", runs, caller.name)
        return Erased(dry_run=subject.dry_run, runs=runs, rows=rows)

    @routes.get("/raw/{run_id:any_text}", response_class=Response)
    def raw(caller: Admin, run_id: str) -> Response:
        """A run's or a trace's spans before redaction, as one OTLP request in protobuf."""
        if not authenticator.has_keys:
            raise Forbidden("raw payloads need an admin key, and there is none; see `tracegrade keys create`")
        if payloads is None:
            raise HTTPException(409, "raw payloads are not kept; set `keep_raw` and `raw_key`")
        found = run_named(db, caller, run_id)
        traces = [trace for state in states_of(db, [found] if found else []) for trace in state.trace_ids]
        # Not a shared gateway's for a tenant: its part of a trace can hold other tenants' calls.
        tenants = [caller.tenant] if caller.tenant else ["", tenant_of(found or "")]
        try:
            body = payloads.read(traces or [run_id.lower()], tenants)
        except UserError as error:
            raise HTTPException(409, error.message) from None
        if not body:
            raise HTTPException(404, "no raw payload of such a run is kept")
        log.info("The key %r read the raw payloads of %s", caller.name, ", ".join(traces or [run_id]))
        return Response(body, media_type="application/x-protobuf", headers=_UNCACHED)

    @routes.get("/backup", response_class=Response)
    def whole_backup() -> Response:
        """The whole store as a ZIP file. Only for an admin without a tenant."""
        # Through a file, so that a slow reader holds no query open and a failure is an error, not half an answer.
        try:
            file = tempfile.TemporaryFile(dir=None if settings.clickhouse else settings.data)  # noqa: SIM115
            backup(db, settings, file)
            file.flush()
        except (OSError, UserError) as error:
            raise HTTPException(500, f"the backup failed: {error}") from None

        def blocks() -> Iterator[bytes]:
            with file:
                file.seek(0)
                yield from iter(lambda: file.read(2**20), b"")

        headers = _UNCACHED | {"Content-Length": str(file.tell())}
        return StreamingResponse(blocks(), media_type="application/zip", headers=headers)

    return routes
