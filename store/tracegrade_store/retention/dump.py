"""Copies rows out of a store that is being written to, and into an empty one, in ClickHouse's Native format."""

import shutil
import time
from typing import IO

from urllib3.exceptions import HTTPError

from tracegrade_store.engine.connection import Settings
from tracegrade_store.engine.database import Database, StoreUnavailable
from tracegrade_store.records import api_keys, raw_payloads
from tracegrade_store.retention.catalog import tables

_LEFT_OUT = {raw_payloads.TABLE, api_keys.TABLE, "restores", "schema_migrations", "store_names"}
_LEFT_OUT |= {"worker_claims", "worker_heartbeats", "worker_writes"}
# A server must report a failure before its answer begins, or the message would be copied as rows.
_READING: Settings = {"max_block_size": 4096, "max_threads": 1, "wait_end_of_query": 1}
_WRITING: Settings = {
    "input_format_skip_unknown_fields": 0,
    "input_format_defaults_for_omitted_fields": 1,  # for the columns that were added since the copy was made
    "min_insert_block_size_bytes": 32 * 2**20,
    "distributed_foreground_insert": 1,
}


def copied_tables(db: Database) -> list[str]:
    """Each is read before those that it depends on, so a copy is a state that a crash could have left.

    The cursors are then never ahead of the verdicts, nor these of the spans. What records a deletion comes last.
    """
    places = {"worker_cursors": 0, "measured_runs": 1, "run_states": 2, "spans": 4}
    places |= dict.fromkeys(("span_horizon", "erased_spans", "erased_runs", "gone_turns", "expired_periods"), 5)
    return sorted((table.name for table in tables(db) if table.name not in _LEFT_OUT), key=lambda n: places.get(n, 3))


def schema_version(db: Database) -> int:
    return int(db.rows("SELECT max(version) FROM schema_migrations")[0][0])


def partitions(db: Database, table: str) -> list[str]:
    # Not DISTINCT, which older servers fail to plan for a table that has a projection.
    return [name for (name,) in db.rows(f"SELECT _partition_id FROM {table} GROUP BY 1 ORDER BY 1")]


def read_partition(db: Database, table: str, partition: str, into: IO[bytes]) -> None:
    query = f"SELECT * FROM {table} WHERE _partition_id = {{partition:String}}"
    with db.client(_READING, is_patient=True) as client:
        try:
            with client.raw_stream(query, {"partition": partition}, fmt="Native") as rows:
                shutil.copyfileobj(rows, into, 2**20)
        except HTTPError as error:
            raise StoreUnavailable(f"ClickHouse broke off its answer: {error}") from None


def write_rows(db: Database, table: str, rows: IO[bytes]) -> None:
    with db.client(_WRITING, is_patient=True) as client:
        client.raw_insert(table, insert_block=(block for block in iter(lambda: rows.read(2**20), b"")), fmt="Native")


def is_being_restored(db: Database) -> bool:
    return db.rows("SELECT is_under_way FROM restores ORDER BY step DESC LIMIT 1") == [(True,)]


def note_restore(db: Database, *, is_under_way: bool) -> None:
    step = db.rows("SELECT max(step) + 1 FROM restores")[0][0]
    db.insert("restores", [(step, is_under_way, time.time_ns())], ["step", "is_under_way", "noted_ns"])


def has_spans_since_restore_began(db: Database) -> bool:
    """A collector that was running before then goes on storing."""
    began = db.rows("SELECT max(noted_ns) FROM restores")[0][0]
    query = "SELECT 1 FROM spans WHERE toUnixTimestamp64Nano(ArrivedAt) > {began:Int64} LIMIT 1"
    return bool(db.rows(query, {"began": began}))


def has_rows(db: Database, table: str) -> bool:
    return bool(db.rows(f"SELECT 1 FROM {table} LIMIT 1"))


def empty(db: Database, table: str) -> None:
    db.command(f"TRUNCATE TABLE {db.stored(table)}")
