"""What a caller who is bound to a tenant can reach."""

from collections.abc import Collection

from clickhouse_connect.driver.binding import format_str

from tracegrade_schemas.tenancy import name_of, run_id_of, tenant_of
from tracegrade_store.engine.connection import Settings
from tracegrade_store.engine.database import Database
from tracegrade_store.records import api_keys, editions
from tracegrade_store.verdicts.identity import anchors_of, owners_of

_TENANT_COLUMNS = {"spans": "Tenant", "run_states": "tenant_id", "rejected_spans": "tenant"}


def find_runs(db: Database, asked: Collection[str], tenant: str | None) -> dict[str, list[str]]:
    """For each id or bare name, the ids of the runs that it can mean to this caller.

    An id that a run has lost to a late root finds it too, and so does that of any of its traces.
    """
    exact = {text: run_id_of(tenant_of(text), name_of(text)) for text in asked}
    rows = db.rows(
        "SELECT run_id, trace_ids, state = 'retired' FROM run_states FINAL"
        " WHERE (state = 'retired' OR {tenant:String} IN ('', tenant_id))"
        " AND run_id IN (SELECT arrayJoin({ids:Array(String)})"
        " UNION ALL SELECT run_id FROM run_keys WHERE kind IN ('name', 'trace') AND key IN {names:Array(String)})"
        " ORDER BY run_id",
        {"ids": list(exact.values()), "names": [*{*exact, *map(name_of, exact)}], "tenant": tenant or ""},
    )
    traces_of = {run_id: traces for run_id, traces, is_retired in rows if not is_retired}
    retired = {run_id: anchors_of(run_id, traces[:1]) for run_id, traces, is_retired in rows if is_retired}

    def meant_by(text: str) -> list[str]:
        if exact[text] in traces_of:
            return [exact[text]]
        return [run_id for run_id in traces_of if name_of(run_id) == text] or [
            run_id
            for run_id, traces in traces_of.items()
            if name_of(text) in traces and tenant_of(text) in ("", tenant_of(run_id))
        ]

    def once_meant_by(text: str) -> list[str]:
        anchors = [each for run_id, own in retired.items() if text in (run_id, name_of(run_id)) for each in own]
        if not (heirs := list(owners_of(db, anchors).values())):
            return []
        query = "SELECT run_id FROM run_states FINAL WHERE run_id IN {ids:Array(String)}"
        within = " AND {tenant:String} IN ('', tenant_id) ORDER BY run_id"
        return [run_id for (run_id,) in db.rows(query + within, {"ids": heirs, "tenant": tenant or ""})]

    return {text: meant_by(text) or once_meant_by(text) for text in exact}


def row_filters(db: Database, tenant: str | None) -> Settings:
    """Settings under which the engine itself drops other rows, however a query comes by a table.

    A table that is not known to have a tenant's column looks empty to a tenant.
    """
    filters = {api_keys.TABLE: "0", editions.TABLE: "0"}
    if tenant:
        tables = db.rows(
            "SELECT name FROM system.tables WHERE database = {db:String} AND engine != 'View' ORDER BY name",
            {"db": db.name},
        )
        filters |= {name: "0" for (name,) in tables}
        filters |= {name: f"{column} = {format_str(tenant)}" for name, column in _TENANT_COLUMNS.items()}
    pairs = (f"{format_str(f'{db.name}.{name}')}:{format_str(condition)}" for name, condition in filters.items())
    settings: dict[str, str | int] = {"additional_table_filters": "{" + ",".join(pairs) + "}"}
    if tenant:
        # The caller's conditions must not run first: an error quotes the value that caused it.
        early = ("optimize_move_to_prewhere", "query_plan_optimize_prewhere", "query_plan_merge_filters")
        settings |= dict.fromkeys((*early, "optimize_use_projections", "optimize_use_implicit_projections"), 0)
    return settings
