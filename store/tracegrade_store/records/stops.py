"""Breached stop conditions, and who resumed them."""

from typing import NamedTuple

from tracegrade_store.engine.database import Database
from tracegrade_store.verdicts.identity import ANCHOR, owners

FEED = "canary"


class Stop(NamedTuple):
    id: str
    subject: str
    condition: str
    text: str
    agent: str
    tools: list[str]
    after_ns: int
    stopped_ns: int
    resumed_ns: int = 0
    resumed_by: str = ""
    note: str = ""


class Breacher(NamedTuple):
    """A run as it now stands, which may have got its root since it breached."""

    run_id: str
    agent: str
    agent_version: str
    outcome: str
    trial_id: str


def save_stop(db: Database, stop: Stop) -> None:
    db.insert("stops", [stop], Stop._fields)


def all_stops(db: Database) -> list[Stop]:
    """Newest first."""
    return [
        Stop(*row) for row in db.rows(f"SELECT {', '.join(Stop._fields)} FROM stops FINAL ORDER BY stopped_ns DESC")
    ]


def breaching_runs(db: Database, subject: str, after_ns: int, until_ns: int | None = None) -> list[Breacher]:
    """Newest first."""
    noted = (
        f"SELECT {ANCHOR} AS anchor, created_at FROM alerted_runs WHERE subject = {{subject:String}}"
        " AND toUnixTimestamp64Nano(created_at) BETWEEN {after:Int64} + 1 AND {until:Int64}"
    )
    columns = Breacher._fields[1:]
    rows = db.rows(
        f"SELECT owner, {', '.join(f'its_{name}' for name in columns)} FROM ({noted}) AS noted"
        f" JOIN ({owners(f'SELECT anchor FROM ({noted})', *columns)}) AS runs USING anchor"
        " GROUP BY ALL ORDER BY max(created_at) DESC",
        {"subject": subject, "after": after_ns, "until": until_ns or 2**62},
    )
    return [Breacher(*row) for row in rows]


def watched_until(db: Database) -> int:
    """Verdicts up to this time were held to the stop conditions. It is 0 where none ever were."""
    return int(db.rows("SELECT max(position_ns) FROM worker_cursors WHERE name = {name:String}", {"name": FEED})[0][0])
