"""What writers set out to write to `run_states`, and the rows that keep such a write from counting if it comes late."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from tracegrade_store.engine.database import Database

_COLUMNS = ("writer", "slot", "sequence", "is_fence", "run_id", "revision", "trace_ids", "received_at")


class Row(NamedTuple):
    run_id: str
    revision: int
    trace_ids: Sequence[str]
    received_ns: int


class Write(NamedTuple):
    writer: str
    sequence: int
    is_fence: bool
    rows: list[Row]


def note_write(db: Database, write: Write) -> None:
    """It replaces the writer's earlier one, even if it has no rows."""
    rows = enumerate(write.rows or [Row("", 0, (), 0)])
    db.insert("worker_writes", [(write.writer, at, write.sequence, write.is_fence, *row) for at, row in rows], _COLUMNS)


def last_writes(db: Database) -> list[Write]:
    rows = db.rows(
        "SELECT writer, sequence, is_fence, run_id, revision, trace_ids, toUnixTimestamp64Nano(received_at)"
        " FROM worker_writes FINAL WHERE run_id != ''"
        " AND (writer, sequence) GLOBAL IN (SELECT writer, max(sequence) FROM worker_writes GROUP BY writer)"
    )
    writes: dict[str, Write] = {}
    for writer, sequence, is_fence, *row in rows:
        writes.setdefault(writer, Write(writer, sequence, is_fence, [])).rows.append(Row(*row))
    return list(writes.values())


def stored_revisions(db: Database, run_ids: Collection[str]) -> dict[str, int]:
    """Of retired runs too."""
    query = "SELECT run_id, max(revision) FROM run_states WHERE run_id IN {ids:Array(String)} GROUP BY run_id"
    return dict(db.rows(query, {"ids": list(run_ids)})) if run_ids else {}


def restate(db: Database, rows: Collection[Row]) -> None:
    """Stores each of these runs again as it is, under the row's revision."""
    if rows:
        db.command(
            "INSERT INTO run_states SELECT * REPLACE"
            " (transform(run_id, {ids:Array(String)}, {revisions:Array(UInt64)}, toUInt64(0)) AS revision)"
            " FROM run_states FINAL WHERE run_id IN {ids:Array(String)}",
            {"ids": [row.run_id for row in rows], "revisions": [row.revision for row in rows]},
        )


def state_absent(db: Database, rows: Collection[Row]) -> None:
    """Stores that there are no such runs, under each row's revision."""
    columns = ["run_id", "revision", "trace_ids", "received_at", "state"]
    db.insert("run_states", [(*row, "retired") for row in rows], columns)
