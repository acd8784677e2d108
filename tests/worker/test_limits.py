"""Totals in the store give the verdicts that files give, in whatever order runs, limits and workers come."""

import json
import random
import time

import pytest

from support.runs import OMIT
from support.spending import DAILY, graded_together, limited, refunding, spans_of
from support.stores import DAY_NS, graded, send, statuses
from tracegrade.config.settings import Settings
from tracegrade.worker import accounts, ownership, regrade
from tracegrade.worker.grader import Grader
from tracegrade.worker.loop import Worker
from tracegrade_store.engine.database import Database, StoreUnavailable
from tracegrade_store.queries.tenants import row_filters
from tracegrade_store.retention.expiry import expire_spans, expire_verdicts
from tracegrade_store.totals import windows
from tracegrade_store.verdicts.reading import stored_verdict
from tracegrade_store.workers.worker_state import slice_of

RULES, NO_LIMIT = limited(DAILY), limited()
PER_TENANT = limited(DAILY | {"per": "tenant"})


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    with Database.embedded(tmp_path_factory.mktemp("store")) as db:
        yield db


@pytest.fixture
def db(store):
    filled = "database = currentDatabase() AND total_rows > 0 AND name != 'schema_migrations'"
    for (table,) in store.rows(f"SELECT name FROM system.tables WHERE {filled} AND engine LIKE '%MergeTree'"):
        store.command(f"TRUNCATE TABLE {table}")
    return store


class Live:
    def __init__(self, db, rules=RULES, **settings):
        self.db, self.rules = db, rules
        self.worker = Worker(db, lambda: self.rules, Settings(**{"settle": 0, "redaction_key": "k" * 32} | settings))

    def take(self, *runs, **options):
        send(self.db, spans_of(runs), **options)
        graded(self.db, self.worker)
        return self.of(*runs)

    def of(self, *runs):
        found = statuses(self.db)
        return [found[run.trace_id] for run in runs]


def test_a_late_run_regrades_those_whose_total_it_takes_over(db, monkeypatch):
    live, later = Live(db), [refunding(amount, hour=hour) for amount, hour in ((100, 1), (200, 2), (100, 30))]
    assert live.take(*later) == ["PASS"] * 3
    real, regraded = regrade.grade, []
    monkeypatch.setattr(regrade, "grade", lambda runs, *rest: regraded.extend(runs) or real(runs, *rest))
    assert live.take(late := refunding(300)) == ["PASS"]
    assert live.of(*later) == ["PASS", "FAIL", "PASS"]
    assert [run.id for run in regraded] == [late.trace_id, later[1].trace_id]
    assert (
        late.trace_id in json.loads(stored_verdict(db, later[1].trace_id).body)["findings"][0]["other_turns"].values()
    )


@pytest.mark.parametrize(("owner", "expected"), [("U-1", "FAIL"), ("U-2", "PASS")])
def test_a_root_that_comes_late_settles_what_its_calls_left_open(db, owner, expected):
    live, first, second = (
        Live(db),
        refunding(300, user=owner, attributes={"trajectory.run.id": "R"}),
        refunding(300, hour=1),
    )
    send(db, first.spans[1:])
    assert live.take(second) == ["INCONCLUSIVE"]
    send(db, first.spans[:1])
    graded(db, live.worker)
    assert statuses(db) == {"R": "PASS", second.trace_id: expected}


def test_a_run_under_way_holds_up_no_other(db):
    live, first, second = Live(db, settle=60), refunding(300), refunding(300, hour=1)
    send(db, first.spans[1:])
    graded(db, live.worker)
    assert live.take(second) == ["PASS"]
    live.take(first)
    assert live.of(second) == ["FAIL"]


@pytest.mark.parametrize("former", [NO_LIMIT, limited(DAILY | {"sum": "args.amount / 100"})], ids=["new", "changed"])
def test_a_limit_counts_the_runs_that_were_graded_before_it(db, former):
    live, earlier = Live(db, former), [refunding(300), refunding(300, hour=1)]
    live.take(*earlier)
    live.rules = RULES
    assert live.take(refunding(1, hour=2), refunding(1, hour=2, user="U-2")) == ["FAIL", "PASS"]
    assert live.of(*earlier) == ["PASS", "PASS"]


@pytest.mark.parametrize("fixture", ["db", "server_database"])
def test_a_late_run_regrades_those_that_are_held_to_a_limit_as_it_was_before_an_edit(request, fixture):
    live, before = Live(request.getfixturevalue(fixture)), [refunding(300, hour=2, user=u) for u in ("U-1", "U-2")]
    assert live.take(*before) == ["PASS", "PASS"]
    live.rules = limited(DAILY | {"when": "args.amount > 400"})
    assert live.take(refunding(300, hour=1), refunding(300, hour=3, user="U-2")) == ["PASS", "PASS"]
    assert live.of(*before) == ["FAIL", "PASS"]


def test_a_run_under_older_rules_adds_what_its_late_spans_show(db):
    live, first, second = Live(db, NO_LIMIT), refunding(100, 300), refunding(300, hour=1)
    send(db, first.spans[:2])
    graded(db, live.worker)
    live.rules = RULES
    assert live.take(second) == ["INCONCLUSIVE"]
    assert live.take(first) == ["PASS"] and live.of(second) == ["FAIL"]


def test_a_run_that_is_too_large_leaves_its_users_total_open(db):
    live = Live(db, max_run_spans=5)
    live.take(refunding(*[1] * 10))
    assert live.take(refunding(1, hour=1), refunding(1, hour=1, user="U-2")) == ["INCONCLUSIVE", "PASS"]


@pytest.mark.parametrize(("rules", "expected"), [(RULES, "FAIL"), (NO_LIMIT, "INCONCLUSIVE")])
def test_a_run_whose_spans_have_expired_counts_as_it_was_read(db, rules, expected):
    live = Live(db, rules)
    live.take(refunding(300), days_ago=3)
    expire_spans(db, time.time_ns() - DAY_NS)
    live.rules = RULES
    assert live.take(refunding(300, hour=1), refunding(300, hour=1, user="U-2")) == [expected, "PASS"]


def test_a_window_that_reaches_expired_verdicts_cannot_pass(db):
    live, days = Live(db, limited(DAILY | {"within": "5d"})), time.time_ns() / DAY_NS - 1_800_000_000 / 86_400
    live.take(refunding(300, hour=24 * (days - 3)), days_ago=3)
    expire_spans(db, time.time_ns() - DAY_NS)
    expire_verdicts(db, time.time_ns() - DAY_NS)
    assert db.rows("SELECT (SELECT count() FROM charges), (SELECT count() FROM measured_runs)") == [(0, 0)]
    assert live.take(refunding(300, hour=24 * days), refunding(1, hour=24 * (days + 3))) == ["INCONCLUSIVE", "PASS"]


def test_a_failure_between_the_writes_loses_no_regrade(db, monkeypatch):
    live, second = Live(db), refunding(300, hour=1)
    live.take(second)
    for name in ("save_measurements", "states_of"):
        with monkeypatch.context() as patch:
            patch.setattr(accounts, name, lambda *_: (_ for _ in ()).throw(StoreUnavailable("down")))
            with pytest.raises(StoreUnavailable):
                Live(db).take(first := refunding(150))
    assert Live(db).take(first) == ["PASS"] and live.of(second) == ["FAIL"]


@pytest.mark.parametrize("slow", [0, 1])
def test_two_workers_that_race_do_not_both_pass(db, monkeypatch, zookeeper, request, slow):
    monkeypatch.setattr(ownership, "REFRESH_SECONDS", 0)
    workers = [Live(db, clickhouse="http://shared", zookeeper=zookeeper.address).worker for _ in range(2)]
    for worker in workers:
        request.addfinalizer(worker._ownership._leave)
    for worker in workers * 2:
        worker.step()
    runs = [
        next(run for _ in range(99) if slice_of((run := refunding(300, hour=hour)).trace_id) in worker._follower.slices)
        for hour, worker in enumerate(workers)
    ]
    send(db, spans_of(runs))
    real = Grader.commit

    def after_the_other(*arguments):
        monkeypatch.setattr(Grader, "commit", real)
        graded(db, workers[1 - slow])
        real(*arguments)

    monkeypatch.setattr(Grader, "commit", after_the_other)
    graded(db, workers[slow])
    for worker in workers * 2:
        graded(db, worker)
    assert [statuses(db)[run.trace_id] for run in runs] == ["PASS", "FAIL"]


def random_run(rng):
    odd = rng.choice([{}] * 12 + [{"status": "timeout"}, {"user": OMIT}, {"key": "k"}, {"key": "k"}, {"service": "b"}])
    amounts = [rng.randrange(120) if rng.random() < 0.99 else OMIT for _ in range(rng.randrange(3))]
    hour = rng.randrange(40) * 2.4 + rng.choice([0, 0.0005])
    return refunding(*amounts, **{"hour": hour, "user": f"U-{rng.randrange(2)}"} | odd)


@pytest.mark.parametrize(("seed", "crowd"), [(0, 200), (1, 2), (2, 2)])
def test_any_order_of_arrival_gives_the_verdicts_of_files(db, monkeypatch, seed, crowd):
    in_any_order(db, monkeypatch, seed, crowd)


def test_so_it_does_on_a_server(server_database, monkeypatch):
    in_any_order(server_database, monkeypatch, 3, 2)


def in_any_order(db, monkeypatch, seed, crowd):
    monkeypatch.setattr(windows, "CROWD", crowd)
    monkeypatch.setattr(windows, "NAMED", 1)
    rng, rules = random.Random(seed), limited(DAILY, refund={"idempotent": True})
    live, runs = Live(db, rules), [random_run(rng) for _ in range(70)]
    waiting = sorted(runs, key=lambda run: run.root.start_ns + rng.choice([0, 0, 0, DAY_NS]))
    while waiting:
        size = rng.choice([1, 2, 8])
        live.take(*waiting[:size])
        del waiting[:size]
    expected = [each.verdict for each in graded_together(rules, *runs)]
    assert live.of(*runs) == expected and len(set(expected)) == 3
    for run in [run for run, verdict in zip(runs, expected, strict=True) if verdict == "FAIL"][:3]:
        behind = windows.runs_in_totals(db, [run.trace_id], 100)
        assert graded_together(rules, run, *(each for each in runs if each.trace_id in behind))[0].verdict == "FAIL"


def test_a_run_reads_few_of_the_charges_of_a_crowded_window(db, monkeypatch):
    live = Live(db, PER_TENANT)
    live.take(*(refunding(1, hour=number / 100, user=f"U-{number}") for number in range(499)))
    real, read = windows.Windows._charges, []
    monkeypatch.setattr(windows.Windows, "_charges", lambda *a, **k: read.extend(rows := real(*a, **k)) or rows)
    assert live.take(refunding(1, hour=6)) == ["PASS"] and not read
    assert live.take(refunding(1, hour=7)) == ["FAIL"] and len(read) < 50
    read.clear()
    assert live.take(refunding(1, hour=-1)) == ["PASS"] and len(read) < 150
    assert list(statuses(db).values()).count("FAIL") == 2


def test_a_tenants_sql_sees_no_charges(db):
    Live(db).take(refunding(300))
    with db.client(row_filters(db, "south")) as client:
        assert not any(client.query(f"SELECT run_id FROM {name}").result_rows for name in ("charges", "measured_runs"))
    assert db.rows("SELECT count() FROM charges") == [(1,)]
