"""What writers have set out to write, and the rows that keep such a write from counting if it comes late."""

import json
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from tracegrade_store.engine.database import Database
from tracegrade_store.totals.measurements import Measurement, charges_from
from tracegrade_store.verdicts.effect_keys import PINNED, RETRACTED, effect_keys
from tracegrade_store.verdicts.run_states import INT64_MAX, Change
from tracegrade_store.verdicts.turns import turn_keys

_COLUMNS = ("writer", "slot", "sequence", "run_id", "trace_ids", "received_at", "revision", "keys", "measurement")


class Row(NamedTuple):
    run_id: str
    trace_ids: Sequence[str]
    received_ns: int
    revision: int = 0
    """Of its row in `run_states`; 0 for none."""
    keys: Sequence[tuple[str, str]] = ()
    """The kind and key of each row in `run_keys` that can replace another."""
    measurement: Measurement | None = None


class Write(NamedTuple):
    writer: str
    sequence: int
    rows: list[Row]


def replacing_keys(change: Change) -> list[tuple[str, str]]:
    before, after = change.before, change.after
    keys = {each[:2] for each in turn_keys(after.turn) - turn_keys(before.turn if before else None)}
    if after.effects != (former := before.effects if before else ()):
        keys.update((each.kind, each.key) for each in effect_keys([*after.effects, *former]))
    return [(kind, key) for kind, key in keys if kind != "conversation"]  # nothing reads that one's time


def note_write(db: Database, write: Write) -> None:
    """It replaces the writer's earlier one."""
    rows = [
        (write.writer, slot, write.sequence, *row[:-1], json.dumps(row.measurement) if row.measurement else "")
        for slot, row in enumerate(write.rows)
    ]
    db.insert("worker_writes", rows, _COLUMNS)


def close_writes(db: Database, writes: Iterable[Write]) -> None:
    db.insert("worker_writes", [(write.writer, 0, write.sequence + 1) for write in writes], _COLUMNS[:3])


def open_writes(db: Database) -> list[Write]:
    rows = db.rows(
        "SELECT writer, sequence, run_id, trace_ids, toUnixTimestamp64Nano(received_at), revision, keys, measurement"
        " FROM worker_writes FINAL WHERE run_id != ''"
        " AND (writer, sequence) GLOBAL IN (SELECT writer, max(sequence) FROM worker_writes GROUP BY writer)"
    )
    writes: dict[str, Write] = {}
    for writer, sequence, run_id, traces, received_ns, revision, keys, text in rows:
        row = Row(run_id, traces, received_ns, revision, [(kind, key) for kind, key in keys], _measurement(text))
        writes.setdefault(writer, Write(writer, sequence, [])).rows.append(row)
    return list(writes.values())


def _measurement(text: str) -> Measurement | None:
    if not text:
        return None
    *head, charges, withdrawn = json.loads(text)
    return Measurement._make((*head, charges_from(charges), charges_from(withdrawn)))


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
    columns = ["run_id", "trace_ids", "received_at", "revision", "state"]
    db.insert("run_states", [(*row[:4], "retired") for row in rows], columns)


def pin_keys(db: Database, rows: Iterable[Row]) -> None:
    """`run_keys` has no revisions, and readers check its entries against the runs. So each run gets two entries that
    no write replaces, as they are a nanosecond off: one before all others under the key, and one after them."""
    pins = [
        (kind, key, row.received_ns + off, row.run_id, started_ns, variant)
        for row in rows
        for kind, key in row.keys
        for off, started_ns, variant in ((1, -INT64_MAX, PINNED), (2, INT64_MAX, RETRACTED))
    ]
    db.insert("run_keys", pins, ["kind", "key", "received_at", "run_id", "started_ns", "variant"])
