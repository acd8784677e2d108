"""Checks a caller's SQL with the engine's own parser.

Read-only mode is no sandbox: the embedded engine still reads files through `file()` and writes them through
`INTO OUTFILE`. So only known kinds of syntax, families of functions and our own tables pass.
"""

import re
from functools import lru_cache

from clickhouse_connect.driver.exceptions import DatabaseError

from tracegrade_store.engine.database import Database
from tracegrade_store.engine.session import Session
from tracegrade_store.queries.dictionaries import without_dictionaries
from tracegrade_store.queries.syntax_tree import QUOTED, Node, tree_of
from tracegrade_store.records import api_keys

LONGEST_QUERY = 64 * 1024
_LONGEST_KEPT, _MOST_KEPT = 4096, 256
_SYNTAX_ERROR = 62
_ONLY_READS = "Only one SELECT (without FORMAT or INTO OUTFILE), SHOW TABLES or DESCRIBE of a table is allowed."
_ABOUT_TABLES = re.compile(r"SHOW TABLES( (NOT )?I?LIKE '[\w%]*')?|(DESCRIBE|SHOW CREATE) TABLE ((?P<db>\w+)\.)?\w+")
_QUOTED = re.compile(QUOTED)
_IN = re.compile(r"(global)?(not)?(null)?in(ignoreset)?", re.IGNORECASE)

_SYNTAX = frozenset(
    """SelectWithUnionQuery SelectIntersectExceptQuery SelectQuery Subquery WithElement ExpressionList Function
    Identifier Literal Asterisk QualifiedAsterisk ColumnsRegexpMatcher ColumnsListMatcher QualifiedColumnsRegexpMatcher
    QualifiedColumnsListMatcher ColumnsTransformerList ColumnsExceptTransformer ColumnsReplaceTransformer
    ColumnsReplaceTransformer::Replacement TablesInSelectQuery TablesInSelectQueryElement TableExpression
    TableIdentifier TableJoin ArrayJoin OrderByElement InterpolateElement WindowDefinition WindowListElement
    SampleRatio""".split()  # noqa: SIM905
)
_SYNTAX_NAMES = {"Set": "SETTINGS", "ColumnsApplyTransformer": "APPLY"}
_TABLE_FUNCTIONS = frozenset({"numbers", "values", "generate_series", "generateseries"})
# Families that only compute on their arguments, and the like from the family "Other".
_FAMILIES = (
    "Aggregate Functions,Arithmetic,Arrays,Bit,Bitmap,Comparison,Conditional,Dates and Times,Distance,Encoding,Hash,"
    "IP Address,JSON,Logical,Map,Mathematical,Null,Random Number,Rounding,String,String Replacement,String Search,"
    "String Splitting,Time Window,Tuple,Type Conversion,ULID,URL,UUID"
)
_OTHERS = (
    "bar,byteSize,caseWithExpression,countDigits,currentDatabase,finalizeAggregation,formatReadableDecimalSize,"
    "formatReadableQuantity,formatReadableSize,formatReadableTimeDelta,identity,ignore,materialize,parseTimeDelta,"
    "rowNumberInAllBlocks,toTypeName,transform,version"
)
_FUNCTIONS = """
SELECT name, alias_to, origin = 'System' AND (
    is_aggregate OR has(splitByChar(',', {families:String}), categories) OR has(splitByChar(',', {others:String}), name)
) FROM system.functions
UNION ALL SELECT name, '', false FROM system.table_functions
"""


class QueryRefused(ValueError):
    """The query is wrong, not allowed or over a limit; the message says which, in one line."""


def checked(db: Database, client: Session, query: str, *, is_filtered: bool = False) -> str:
    """The engine's own spelling of the query, which is the text that was checked and the one to run."""
    text = query.encode(errors="replace").decode("utf-8-sig")
    if len(text) > LONGEST_QUERY:
        raise QueryRefused(f"The query is longer than {LONGEST_QUERY:,} characters.")
    if passed := _passed(db).get((text, is_filtered)):
        return passed
    statement: str = client.query("SELECT formatQuerySingleLine({text:String})", {"text": text}).result_rows[0][0]
    if (about := _ABOUT_TABLES.fullmatch(statement)) and about["db"] in (None, db.name):
        return statement
    if is_filtered and re.search(r"\bPREWHERE\b", _QUOTED.sub("", statement)):  # it would run before the filter
        raise QueryRefused("PREWHERE is not allowed with a tenant's key. Use WHERE.")
    nodes = list(_parse(client, statement).walk())
    functions = _functions_off_limits(db)
    has_dots = any(node.kind == "Identifier" and "." in node.name for node in nodes)
    databases = _other_databases(db) if has_dots else ()
    # `arrayMap(f, xs)` calls a function by its bare name, which an alias can stand for.
    calls_by_name = any(
        node.name.lower().startswith(("array", "map")) and node.arguments[1:] and node.arguments[0].kind == "Identifier"
        for node in nodes
    )
    for node in nodes:
        if node.kind not in _SYNTAX:
            raise QueryRefused(f"{_SYNTAX_NAMES.get(node.kind, node.kind)} is not allowed in a query.")
        if node.kind == "WindowListElement" and not node.children:  # older servers leave its content out of the tree
            raise QueryRefused("WINDOW is not allowed with this version of ClickHouse. Write it inside OVER (…).")
        if node.kind in ("Identifier", "TableIdentifier") and api_keys.TABLE in node.name.split("."):
            raise QueryRefused(f"Reading {api_keys.TABLE} is not allowed. `tracegrade keys list` shows the keys.")
        may_be_called = node.kind == "Function" or (node.kind == "Identifier" and calls_by_name)
        if may_be_called and node.name.lower() in functions:
            raise QueryRefused(f"The function {node.name} is not allowed.")
        for source in _sources(node, databases):
            _check_source(source, db.name)
    if is_filtered:
        if (plain := without_dictionaries(db, client, statement)) is None:
            raise QueryRefused(
                "With a tenant's key, name tables plainly, as in FROM runs, and name nothing _CAST, toTypeName or "
                "replaceRegexpAll."
            )
        statement = plain
    if not has_dots and len(text) <= _LONGEST_KEPT:  # a name with a dot may yet become that of another database
        if len(_passed(db)) >= _MOST_KEPT:
            _passed(db).clear()
        _passed(db)[text, is_filtered] = statement
    return statement


@lru_cache(maxsize=1)
def _passed(db: Database) -> dict[tuple[str, bool], str]:
    """Dashboards and scripts ask the same again and again."""
    return {}


def _other_databases(db: Database) -> tuple[str, ...]:
    return tuple(f"{name}." for (name,) in db.rows("SELECT name FROM system.databases") if name != db.name)


@lru_cache(maxsize=1)
def _functions_off_limits(db: Database) -> set[str]:
    functions = db.rows(_FUNCTIONS, {"families": _FAMILIES, "others": _OTHERS})
    allowed = {name for name, _, is_allowed in functions if is_allowed}
    return {name.lower() for name, alias_to, _ in functions if allowed.isdisjoint((name, alias_to))} - _TABLE_FUNCTIONS


def _parse(client: Session, statement: str) -> Node:
    if any(quoted[0] == "`" and "\\n" in quoted for quoted in _QUOTED.findall(statement)):
        raise QueryRefused("A name cannot hold a line break.")  # it would pass for a line of the tree
    try:
        return tree_of(client, statement)
    except DatabaseError as error:
        if error.code == _SYNTAX_ERROR:
            raise QueryRefused(_ONLY_READS) from None
        raise


def _sources(node: Node, other_databases: tuple[str, ...]) -> list[Node]:
    """What the engine may read as a table at this node."""
    if node.kind == "TableExpression":
        return [child for child in node.children if child.kind in ("TableIdentifier", "Function")]
    if _IN.fullmatch(node.name) and node.arguments:
        return [argument for argument in node.arguments[1:] if argument.kind == "Identifier"]
    # An alias can carry a table's name into an IN.
    return [node] if node.kind == "Identifier" and node.name.startswith(other_databases) else []


def _check_source(source: Node, database: str) -> None:
    if source.kind == "Function":
        if source.name.lower() not in _TABLE_FUNCTIONS:
            raise QueryRefused(f"The table function {source.name} is not allowed.")
    elif not re.fullmatch(r"\w+", source.name.removeprefix(f"{database}.")):
        raise QueryRefused(f"{source.name} is not a table of tracegrade. SHOW TABLES lists them.")
