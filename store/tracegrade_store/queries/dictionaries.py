"""Keeps a tenant's SQL away from the dictionaries of LowCardinality columns.

A row filter leaves every tenant's values in them. A function may run on all of those, and quote one in its error.
So each table is read through a subquery that makes such columns plain.
"""

import re
import secrets

from clickhouse_connect.driver.binding import format_str, quote_identifier

from tracegrade_store.engine.database import Database
from tracegrade_store.engine.session import Session
from tracegrade_store.queries.syntax_tree import QUOTED, tree_of

_COLUMNS = "SELECT table, name, type FROM system.columns WHERE database = {db:String} AND type LIKE '%LowCardinality%'"
_CAST = "_CAST"
_WRAPPED = re.compile(r"LowCardinality\((\w+|\w+\(\w+\))\)")
_DEFINED = re.compile(r"\b(\w+)(?:\([^()]*\))? AS (?:MATERIALIZED )?\(")
_NOT_CALLED = re.compile(r"\b(replaceRegexpAll|toTypeName)\b(?!\()")


def without_dictionaries(db: Database, client: Session, statement: str) -> str | None:
    """Takes the engine's own spelling of a SELECT. None where it is written so that this would not hold."""
    code = re.sub(QUOTED, lambda quoted: quoted[0] if quoted[0].startswith("`") else "", statement)
    if _CAST in code:
        return None  # an alias can take a function's place
    defined = set(_DEFINED.findall(code))
    casts: dict[str, list[str]] = {}
    for table, name, kind in db.rows(_COLUMNS, {"db": db.name}):
        column, plain = quote_identifier(name), format_str(_WRAPPED.sub(r"\1", kind))
        if table in defined:  # the name may mean the caller's own subquery, whose columns must keep their types
            plain = f"replaceRegexpAll(toTypeName({column}), {format_str(_WRAPPED.pattern)}, '\\\\1')"
        casts.setdefault(table, []).append(f"{_CAST}({column}, {plain}) AS {column}")
    if defined & casts.keys() and _NOT_CALLED.search(code):
        return None
    database = re.escape(db.name)
    mention = re.compile(
        rf"(?<= )(?P<whole>(?:(?:{database}|`{database}`)\.)?(?P<table>{'|'.join(casts)}))(?![\w.(])"
        rf"(?P<alias> AS (?:\w+|{QUOTED}))?(?P<final> FINAL)?|{QUOTED}"
    )
    # Only the parser knows which mentions are of tables, so it is shown each under a name of its own.
    mark = f"t{secrets.token_hex(8)}_"
    marked = mention.sub(lambda m: m[0].replace(m["whole"], f"{mark}{m.start()}", 1) if m["table"] else m[0], statement)
    tables = {node.name for node in tree_of(client, marked).walk() if node.kind == "TableIdentifier"}
    if any(name.rpartition(".")[2] in casts for name in tables):
        return None

    def replaced(found: re.Match[str]) -> str:
        if f"{mark}{found.start()}" not in tables:
            return found[0]
        columns, alias = ", ".join(casts[found["table"]]), found["alias"] or f" AS {found['table']}"
        return f"(SELECT * REPLACE ({columns}) FROM {found['whole']}{found['final'] or ''}){alias}"

    return mention.sub(replaced, statement)
