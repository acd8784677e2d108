"""The report on a ClickHouse server."""

from pydantic import BaseModel

from tracegrade.common.errors import UserError


class ServerProblem(BaseModel):
    what: str
    remedy: str


class ServerReport(BaseModel):
    version: str
    has_store: bool
    problems: list[ServerProblem]


def examine_server(url: str) -> ServerReport:
    from tracegrade_store.engine.database import StoreError, survey_server  # slow to load, and files do not need it

    try:
        found = survey_server(url)
    except StoreError as error:
        raise UserError(str(error)) from None
    problems = [ServerProblem(what=what, remedy=remedy) for what, remedy in found.problems]
    return ServerReport(version=found.version, has_store=found.has_store, problems=problems)
