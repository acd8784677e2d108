"""Reads from 10 million spans over 30 days, beside the same from 1 million over 3. Exits 1 above twice the time.

    python benchmarks/queries.py [--small 1000000] [--large 10000000]

A thousand runs are really ingested and graded. SQL then copies their spans, verdicts and index entries under new ids
and earlier times. The two stores are served at once and asked in turn, over HTTP, each time for another run or period.
"""

import argparse
import hashlib
import random
import shutil
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple

from ingest import Service, deliver, serving
from workload import CALLS, FAULTS, POLICY, SPANS_PER_RUN, as_request, make_runs

from tracegrade_store.engine.database import Database
from tracegrade_store.queries.incident_queries import QUERIES

CEILING, GRADED_RUNS, COPIES_PER_INSERT, PAGE, SMALL_DAYS = 2, 1000, 10, 50, 3
_NEW_ID = "lower(hex(MD5(concat({}, toString(copy)))))"
_NEW_RUN = _NEW_ID.format("run_id")
_UNALIASED = {"prefer_column_name_to_alias": 1, "max_memory_usage": 0}


class Timeline(NamedTuple):
    """Each copy of the runs is spread evenly over a period of its own, just before that of the last copy."""

    end: datetime
    seconds_per_copy: int

    def start_of(self, copy: int) -> datetime:
        return self.end - timedelta(seconds=copy * self.seconds_per_copy)

    def of(self, run_id: str) -> str:
        """In SQL, when a run of the copy `copy` began and arrived."""
        seconds = f"{int(self.end.timestamp())} - copy * {self.seconds_per_copy}"
        return f"toDateTime64({seconds} + cityHash64({run_id}) % {self.seconds_per_copy}, 9, 'UTC')"


def replacements(timeline: Timeline) -> dict[str, str]:
    """The workload has no keys, records or conversations, so each copy of a run gets one of each."""
    run = f"{_NEW_RUN} AS run_id, {timeline.of('run_id')} AS received_at"
    written = f"toUInt64(toUnixTimestamp64Nano({timeline.of('run_id')}))"
    keyed = """replaceOne(body, '"idempotency_key":null', '"idempotency_key":"key-' || run_id || '"')"""
    return {
        "spans": f"{_NEW_ID.format('TraceId')} AS TraceId, {timeline.of('TraceId')} AS ArrivedAt,"
        f" {timeline.of('TraceId')} AS Timestamp",
        "run_keys": f"{run}, if(kind = 'conversation', 'chat-' || {_NEW_RUN}, key) AS key",
        "run_states": f"{run}, [{_NEW_RUN}] AS trace_ids, replaceAll({keyed}, run_id, {_NEW_RUN}) AS body,"
        f" {written} AS revision,"
        f" ['key-' || {_NEW_RUN}, 'record-' || {_NEW_RUN}] AS effect_ids, 'chat-' || {_NEW_RUN} AS conversation_id",
    }


def grade_originals(folder: Path) -> list[str]:
    runs = make_runs(GRADED_RUNS)
    with serving(str(folder), "--policy", str(POLICY)) as service:
        deliver(service.post, [as_request(runs[i : i + 25]).SerializeToString() for i in range(0, len(runs), 25)])
        deadline = time.monotonic() + 60
        while service.count("verdicts") < len(runs):
            if time.monotonic() > deadline:
                sys.exit("not every run got a verdict")
            time.sleep(0.5)
    return [run.id for run in runs]


def multiply(folder: Path, run_ids: list[str], copies: range, timeline: Timeline) -> None:
    with Database.embedded(next(folder.rglob("tracegrade.lock")).parent) as db, db.client(_UNALIASED) as client:
        for table, replaced in replacements(timeline).items():
            key = "TraceId" if table == "spans" else "run_id"
            originals = f"SELECT * FROM {table} WHERE {key} IN {run_ids}"
            client.command(f"CREATE OR REPLACE TABLE originals ENGINE = Memory AS {originals}")
            if table == "run_keys":
                turns = "SELECT * REPLACE ('conversation' AS kind) FROM originals WHERE originals.kind = 'time'"
                client.command(f"INSERT INTO originals {turns}")
            for first in copies[::COPIES_PER_INSERT]:
                client.command(
                    f"INSERT INTO {table} SELECT originals.* REPLACE ({replaced}) FROM originals"
                    f" ARRAY JOIN range({first}, {min(first + COPIES_PER_INSERT, copies.stop)}) AS copy"
                )
        client.command("DROP TABLE originals")


def wait_for_merges(service: Service) -> None:
    """Until the service is all but idle."""
    spent = -1.0
    while service.cpu_seconds() - spent > 0.2:
        spent = service.cpu_seconds()
        time.sleep(1)


def milliseconds(service: Service, path: str, is_right: Callable[[Any], bool], query: str = "") -> float:
    began = time.perf_counter()
    url = f"/api/v1/{path}"
    reply = service.http.post(url, json={"query": query}) if query else service.http.get(url)
    spent = time.perf_counter() - began
    if not is_right(reply.raise_for_status().json()):
        sys.exit(f"{path} {query} answered {reply.text[:300]}")
    return spent * 1000


def sample(service: Service, run_id: str, start: datetime, runs_a_day: float) -> dict[str, float]:
    def search(query: str) -> float:
        return milliseconds(service, f"runs?{query}", lambda page: [run["run_id"] for run in page["runs"]] == [run_id])

    def sql(query: str, is_right: Callable[[list[Any]], bool]) -> float:
        return milliseconds(service, "sql", lambda found: is_right(found["rows"]), query)

    def is_about(found: float, expected: float) -> bool:
        return bool(abs(found - expected) < 6 * expected**0.5 + expected / 20)

    def overview(period: str, runs: float) -> float:
        def is_right(found: Any) -> bool:
            return is_about(sum(found["totals"].values()), runs) and len(found["findings"]) == len(FAULTS)

        return milliseconds(service, f"overview?{period}", is_right)

    since, until = (f"{start + timedelta(days=days):%Y-%m-%dT%H:%M:%S}" for days in (0, 1))
    # As Grafana's data source writes them.
    first, last = (f"fromUnixTimestamp64Milli({int(start.timestamp() + seconds) * 1000})" for seconds in (0, 3600))
    an_hour = f"FROM otel_traces WHERE (Timestamp >= {first} AND Timestamp <= {last}) AND (ServiceName = 'support')"
    bound = f"(SELECT {{}} FROM otel_traces_trace_id_ts WHERE TraceId = '{run_id}')".format
    return {
        "a run's verdict": milliseconds(service, f"runs/{run_id}", lambda found: len(found["steps"]) == CALLS),
        "a run's spans": milliseconds(service, f"tree/{run_id}", lambda found: len(found["tree"]) == SPANS_PER_RUN),
        "the latest failures": milliseconds(
            service,
            f"runs?status=FAIL&limit={PAGE}",
            lambda page: [run["status"] for run in page["runs"]] == ["FAIL"] * PAGE,
        ),
        "the last day's overview": overview("since=24h", runs_a_day + GRADED_RUNS),
        "any day's overview": overview(f"since={since}&until={until}", runs_a_day),
        "a search by key": search(f"any_id=key-{run_id}"),
        "by record": search(f"any_id=record-{run_id}"),
        "by conversation": search(f"any_id=chat-{run_id}"),
        "a conversation's runs": search(f"conversation_id=chat-{run_id}"),
        "the query under-key": sql(
            QUERIES["under-key"].filled({"key": f"key-{run_id}"}).sql,
            lambda rows: [row[-1] for row in rows] == [run_id],
        ),
        "an hour of a service": sql(
            f"SELECT toStartOfMinute(Timestamp) AS time, count(), quantile(0.95)(Duration) {an_hour} GROUP BY time",
            lambda rows: is_about(sum(row[1] for row in rows) / SPANS_PER_RUN, runs_a_day / 24),
        ),
        "its newest traces": sql(
            f"SELECT TraceId, ServiceName, SpanName, Timestamp, Duration {an_hour} AND (ParentSpanId = '')"
            f" ORDER BY Timestamp DESC LIMIT {PAGE}",
            lambda rows: len(rows) == PAGE,
        ),
        "one of its traces": sql(
            f"SELECT SpanId, SpanName, SpanAttributes FROM otel_traces WHERE TraceId = '{run_id}'"
            f" AND Timestamp >= {bound('min(Start)')} AND Timestamp <= {bound('max(End) + 1')}",
            lambda rows: len(rows) == SPANS_PER_RUN,
        ),
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--small", type=int, default=10**6, help="spans")
    parser.add_argument("--large", type=int, default=10**7, help="spans")
    parser.add_argument("--samples", type=int, default=30)
    options = parser.parse_args()
    few, many = (round(spans / (GRADED_RUNS * SPANS_PER_RUN)) for spans in (options.small, options.large))
    if not 2 <= few < many:
        parser.error(f"--small must be at least {2 * GRADED_RUNS * SPANS_PER_RUN}, and --large above it")
    rng = random.Random(0)
    timeline = Timeline(datetime.now(UTC).replace(microsecond=0), SMALL_DAYS * 86400 // (few - 1))
    runs_a_day = GRADED_RUNS * 86400 / timeline.seconds_per_copy
    with tempfile.TemporaryDirectory() as small, tempfile.TemporaryDirectory() as large:
        run_ids = grade_originals(Path(small))
        multiply(Path(small), run_ids, range(1, few), timeline)
        shutil.copytree(small, large, symlinks=True, dirs_exist_ok=True)
        multiply(Path(large), run_ids, range(few, many), timeline)

        def any_sample(service: Service, copies: int) -> dict[str, float]:
            run_id = hashlib.md5(f"{rng.choice(run_ids)}{rng.randrange(1, copies)}".encode()).hexdigest()
            first, last = timeline.start_of(copies - 1), timeline.end - timedelta(days=1)
            return sample(service, run_id, first + rng.random() * (last - first), runs_a_day)

        with serving(small, "--roles", "collector,api") as first, serving(large, "--roles", "collector,api") as second:
            for service in (first, second):
                wait_for_merges(service)
                print(f"{service.count('spans'):,} spans of {service.count('verdicts'):,} runs")
            samples = [(any_sample(first, few), any_sample(second, many)) for _ in range(options.samples)]
    ratios = []
    for name in samples[0][0]:
        before, after = (statistics.median(times[name] for times in side) for side in zip(*samples, strict=True))
        ratios.append(after / before)
        print(f"  {name:24} {before:5.1f} ms, then {after:5.1f} ms  {ratios[-1]:.2f}x (ceiling {CEILING})")
    return int(max(ratios) > CEILING)


if __name__ == "__main__":
    sys.exit(main())
