"""Deletes rows by rewriting their parts. A plain DELETE would only hide them, and leave their bytes on disk."""

import time
from collections.abc import Collection
from contextlib import nullcontext
from typing import Any

from clickhouse_connect.driver.binding import format_query_value, quote_identifier

from tracegrade_store.engine.connection import Settings
from tracegrade_store.engine.database import Database, StoreUnavailable
from tracegrade_store.engine.embedded import LEAST_BYTES, Embedded

OLD_PART_SECONDS = 10
PATIENCE_SECONDS = 120
_WAITING: Settings = {"mutations_sync": 2, "alter_sync": 2}
_OF_TABLE = "database = {db:String} AND table = {table:String}"
_OLD_PARTS = f"SELECT name FROM system.parts WHERE {_OF_TABLE} AND _state != 'Active' AND _state != 'PreActive'"
_UNDONE = f"""
SELECT if(toUnixTimestamp(latest_fail_time) > {{since:Float64}}, latest_fail_reason, ''), parts_to_do_names
FROM system.mutations WHERE {_OF_TABLE} AND parts_to_do > 0
"""
_LARGEST_IF_IDLE = f"""
SELECT max(bytes_on_disk) FROM system.parts WHERE {_OF_TABLE} AND name IN {{parts:Array(String)}}
AND (SELECT count() FROM system.merges) = 0
"""


def literal(value: Any) -> str:
    """A mutation is kept as text and run later, perhaps on other replicas, so it takes no parameters or subqueries."""
    return str(format_query_value(value))


def count(db: Database, table: str, condition: str) -> int:
    return int(db.rows(f"SELECT count() FROM {table} WHERE {condition}")[0][0])


def delete(db: Database, table: str, condition: str) -> bool:
    """Says whether there was any such row."""
    if not db.rows(f"SELECT 1 FROM {table} WHERE {condition} LIMIT 1"):
        return False
    if db.engine:
        with db.client({"mutations_sync": 0}) as client:
            client.command(f"ALTER TABLE {table} DELETE WHERE {condition}")
        _await_rewriting(db, db.engine, table)
    else:
        _alter(db, table, f"DELETE WHERE {condition}")
    return True


def delete_before(db: Database, table: str, column: str, before_ns: int) -> bool:
    """Drops whole partitions where it can, which rewrites nothing."""
    moment = f"fromUnixTimestamp64Nano(toInt64({before_ns}), 'UTC')"
    dropped = db.rows(
        f"SELECT _partition_id FROM {table} WHERE _partition_id != 'all'"  # which new rows go to as well
        f" GROUP BY _partition_id HAVING max({column}) < {moment}"
        f" AND _partition_id != {literal(time.strftime('%Y%m', time.gmtime()))}"  # and so do they to this month's
    )
    for (partition,) in dropped:
        _alter(db, table, f"DROP PARTITION ID {literal(partition)}")
    return delete(db, table, f"{column} < {moment}") or bool(dropped)


def remove_old_parts(db: Database, tables: Collection[str]) -> None:
    """Returns once the parts that held the deleted rows have left the disk. They would linger for minutes."""
    for table in tables:
        own = {"db": db.cluster.shard_database if db.cluster else db.name, "table": table}
        if not (left := set(db.rows(_OLD_PARTS, own))):
            continue
        name, deadline = f"{quote_identifier(own['db'])}.{table}", time.monotonic() + PATIENCE_SECONDS
        with db.engine.without_merges(name) if db.engine else nullcontext():
            _alter(db, table, "MODIFY SETTING old_parts_lifetime = 0")  # safe, since our merges are synced
            try:
                while left:
                    if time.monotonic() > deadline:
                        raise StoreUnavailable(f"A query still holds deleted rows of {table}. They go when it ends.")
                    db.command(f"SYSTEM START CLEANUP {name}")  # it wakes the thread that removes them
                    time.sleep(0.05)
                    left &= set(db.rows(_OLD_PARTS, own))
            finally:
                _alter(db, table, f"MODIFY SETTING old_parts_lifetime = {OLD_PART_SECONDS}")


def _await_rewriting(db: Database, engine: Embedded, table: str) -> None:
    """The engine's own wait would never end on a disk that has no room for a part's copy."""
    own, pause = {"db": db.name, "table": table, "since": time.time()}, 0.005
    while True:
        with db.client() as client:
            undone = client.query(_UNDONE, own).result_rows
            engine.require_whole()
        if not undone:
            return
        failure, parts = undone[0]
        ((largest,),) = db.rows(_LARGEST_IF_IDLE, {**own, "parts": parts})
        engine.require_room(int(largest * 1.1) + LEAST_BYTES)  # the engine's rule for beginning one
        if failure:
            raise StoreUnavailable(f"Rows of {table} are not deleted yet: {' '.join(failure.split())[:300]}")
        time.sleep(pause := min(2 * pause, 0.5))


def _alter(db: Database, table: str, change: str) -> None:
    with db.client(_WAITING, is_patient=True) as client:
        client.command(f"ALTER TABLE {db.stored(table)} {change}")
