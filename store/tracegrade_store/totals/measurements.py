"""Each run's charges as they are written, and which runs a meter has yet to read."""

import json
from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

from tracegrade_schemas.charges import Account, Charge, Meter, Period, Sketch
from tracegrade_store.engine.database import Database

_CHARGE_COLUMNS = (
    *("meter", "tenant_key", "user_key", "by_key", "at_ns", "run_id", "span_id", "clock", "low", "high", "once"),
    *("at_most", "standing", "is_withdrawn", "revision", "received_at"),
)
# A run that could not be read has only the time of its arrival.
_BEGAN = "toInt128(toUnixTimestamp64Nano(if(toUnixTimestamp64Nano(started_at) = 0, received_at, started_at)))"
_ENDED = f"{_BEGAN} + toInt128(duration_ms) * 1000000"


class Measurement(NamedTuple):
    """One run by one meter."""

    run_id: str
    meter: str
    state_revision: int
    """Of the run's state that was read."""
    revision: int
    received_ns: int
    charges: tuple[Charge, ...]
    withdrawn: tuple[Charge, ...] = ()
    """Those that were taken back, so that whoever repeats the work after a crash knows of them."""

    def superseding(self, other: "Measurement") -> "Measurement":
        """Itself, withdrawing too whatever the other may have stored."""
        kept = {(each.account, each.place) for each in self.charges}
        gone = {(each.account, each.place): each for each in (*self.withdrawn, *other.withdrawn, *other.charges)}
        return self._replace(withdrawn=tuple(each for place, each in gone.items() if place not in kept))


def measurements_of(db: Database, run_ids: Collection[str]) -> dict[tuple[str, str], Measurement]:
    """By run and meter."""
    rows = db.rows(
        "SELECT run_id, meter, state_revision, revision, toUnixTimestamp64Nano(received_at), charges, withdrawn"
        " FROM measured_runs FINAL WHERE run_id IN {ids:Array(String)} SETTINGS max_threads = 1",
        {"ids": [*run_ids]},
    )
    return {row[:2]: Measurement._make((*row[:5], _parsed(row[5]), _parsed(row[6]))) for row in rows}


def save_measurements(db: Database, measurements: Sequence[Measurement]) -> None:
    charges = [
        (charge.account.meter.key, *charge.account[1:], *charge[1:], is_withdrawn, each.revision, each.received_ns)
        for each in measurements
        for is_withdrawn, own in ((False, each.charges), (True, each.withdrawn))
        for charge in own
    ]
    if charges:
        db.insert("charges", charges, _CHARGE_COLUMNS)
    note_measurements(db, measurements)


def note_measurements(db: Database, measurements: Sequence[Measurement]) -> None:
    """Leaves the totals as they are."""
    if rows := [(*each[:5], json.dumps(each.charges), json.dumps(each.withdrawn)) for each in measurements]:
        columns = ["run_id", "meter", "state_revision", "revision", "received_at", "charges", "withdrawn"]
        db.insert("measured_runs", rows, columns)


def unmeasured_runs(db: Database, meter: Meter, periods: Iterable[Period], after_revision: int) -> list[str]:
    """Those of these times whose latest state the meter has not read, oldest first."""
    during = " OR ".join(map(_during, periods))
    states = f"FROM run_states WHERE revision > {{after:UInt64}} AND ({during})"
    rows = db.rows(
        f"SELECT run_id FROM (SELECT run_id, max(revision) AS latest, min(received_at) AS arrived {states}"
        " GROUP BY run_id) WHERE (run_id, latest) GLOBAL NOT IN (SELECT run_id, state_revision FROM measured_runs"
        f" WHERE meter = {{meter:String}} AND state_revision > {{after:UInt64}} AND run_id GLOBAL IN"
        f" (SELECT run_id {states})) ORDER BY arrived",
        {"meter": meter.key, "after": after_revision},
    )
    return [run_id for (run_id,) in rows]


def former_editions(db: Database, run_ids: Collection[str], meters: Collection[Meter]) -> list[str]:
    """The rules of the runs that came no earlier than one of these, and were judged by other meters than these."""
    began = f"SELECT min({_BEGAN}) FROM run_states WHERE run_id IN {{ids:Array(String)}} AND state != 'retired'"
    rows = db.rows(
        "SELECT DISTINCT edition FROM run_states FINAL WHERE edition != '' AND run_id GLOBAL IN (SELECT run_id"
        " FROM charges WHERE meter NOT IN {meters:Array(String)} AND standing != ''"
        f" AND at_ns >= toInt64(ifNull(({began}), 0)) - {{skew:Int64}}) SETTINGS max_threads = 1",
        {"ids": [*run_ids], "meters": [each.key for each in meters], "skew": max(each.skew_ns for each in meters)},
    )
    return [edition for (edition,) in rows]


def sketches_of(db: Database, run_ids: Collection[str]) -> list[Sketch]:
    return _sketches(db, "run_id IN {ids:Array(String)}", ids=[*run_ids]) if run_ids else []


def sketches_during(db: Database, period: Period, tenant: str | None, after: str, limit: int) -> list[Sketch]:
    """In the order of their ids."""
    where = f"{_during(period)} AND {{tenant:String}} IN ('', tenant_id) AND run_id > {{after:String}}"
    return _sketches(db, f"{where} ORDER BY run_id LIMIT {limit:d}", tenant=tenant or "", after=after)


def _sketches(db: Database, where: str, **parameters: object) -> list[Sketch]:
    columns = f"run_id, agent, tenant_id, user_id, trial_id, {_BEGAN}, {_ENDED}, toBool(state = 'pending')"
    rows = db.rows(f"SELECT {columns} FROM run_states FINAL WHERE state != 'retired' AND {where}", parameters)
    return [Sketch(*row) for row in rows]


def _during(period: Period) -> str:
    first, last = (max(0, min(instant, 2**63 - 1)) for instant in period)
    return f"({_BEGAN} <= {last:d} AND {_ENDED} >= {first:d})"


def note_expiry(db: Database, condition: str, before_ns: int) -> None:
    """Before the runs that meet the condition go. A sender's clock cannot take the period past their arrival."""
    ((runs, first_ns, last_ns),) = db.rows(
        f"SELECT count(), min({_BEGAN}), max({_ENDED}) FROM run_states WHERE state != 'retired' AND {condition}"
    )
    if runs:
        period = min(first_ns, (expired_period(db) or Period(before_ns, 0)).first_ns), min(last_ns, before_ns)
        db.insert("expired_periods", [period], ["first_ns", "last_ns"])


def expired_period(db: Database) -> Period | None:
    ((periods, first_ns, last_ns),) = db.rows("SELECT count(), min(first_ns), max(last_ns) FROM expired_periods")
    return Period(first_ns, last_ns) if periods else None


def _parsed(text: str) -> tuple[Charge, ...]:
    return charges_from(json.loads(text))


def charges_from(lists: list[Any]) -> tuple[Charge, ...]:
    return tuple(Charge(Account(Meter(*meter), *parts), *rest) for (meter, *parts), *rest in lists)
