"""What hangs on a run follows it when a late root renames it, or joins it to another."""

import json
import time

import pytest
import yaml

from support.command import tracegrade
from support.hooks import listening
from support.runs import SHOP_POLICY, RunBuilder, to_otlp_json
from support.server import bearer, serving, wait_until
from support.stores import DAY_NS, graded, paying, send, statuses
from tracegrade.acceptance.criteria import StopCondition
from tracegrade.access.keys import Keys
from tracegrade.alerts.canary import Canary
from tracegrade.common.data_folder import DataFolder
from tracegrade.config.settings import Settings
from tracegrade.privacy.selection import select
from tracegrade_schemas.span import Sender
from tracegrade_store.engine.database import Database
from tracegrade_store.queries.tenants import find_runs
from tracegrade_store.records import reviews, stops
from tracegrade_store.records.review_queue import LABELLED
from tracegrade_store.retention.catalog import personal_tables
from tracegrade_store.retention.erasure import erase
from tracegrade_store.retention.expiry import expire_verdicts
from tracegrade_store.verdicts.reading import RunFilter, history, list_runs

NAME = "trajectory.run.id"
SETTINGS = Settings(redaction_key="a redaction key for tests")


def failing(**attributes):
    """It fails without its root too, and leaves a write open."""
    run = RunBuilder(attributes=attributes)
    run.checks()
    run.pay("P-denied", grant={"verdict": "deny"})
    run.open_write = run.write("mail", {"to": "kim"}, status="timeout", receipt="unknown")
    run.end()
    return run


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("identity")
    roles = {"admin": ("admin", None), "gateway": ("gateway", None), "north": ("reader", "north")}
    keys = {name: Keys(DataFolder(folder / "data")).create(name, *rest) for name, rest in roles.items()}
    reply = {"choices": [{"message": {"content": json.dumps({"reason": "No plan.", "result": "FAIL"})}}]}
    with listening(lambda _: json.dumps(reply).encode()) as model:
        (folder / "policy.yaml").write_text(SHOP_POLICY)
        (folder / "canary.yaml").write_text("stop_conditions: [{id: any, stops: pay}]")
        grader = {"url": model.url, "model": "small", "rubrics": "plan_relevance", "sample": 1}
        settings = {"policy": "policy.yaml", "canary": "canary.yaml", "settle": 0, "model_grader": grader}
        (folder / "settings.yaml").write_text(yaml.safe_dump(settings))
        with serving(folder / "data", "--config", folder / "settings.yaml", key=keys["admin"]) as server:
            server.keys, server.asking = keys, ["--url", server.url, "--key", keys["admin"]]
            server.send = lambda spans: server.export(to_otlp_json(spans), keys["gateway"])
            server.get = lambda route, **params: server.http.get(f"/api/v1/{route}", params=params).json()
            server.post = lambda route, **body: server.http.post(f"/api/v1/{route}", json=body).raise_for_status()
            yield server


@pytest.mark.parametrize("name", ["renamed", "joined"])
def test_all_that_hangs_on_a_run_follows_it(site, name, tmp_path):
    run = failing(**{NAME: name, "user.id": name, "gen_ai.agent.name": name})
    old, write = run.trace_id, run.open_write.span_id
    if name == "joined":
        site.send(RunBuilder(at=-9000, attributes=run.root.attributes).end())
        wait_until(lambda: site.verdict(name))
    site.send(run.spans[1:])
    site.wait_for_verdict(old, "FAIL")
    site.post("reconciliations", run_id=old, span_id=write, note="Never sent.")
    site.post("labels", run_id=old, label="FAIL", cost=2)
    site.post("completions", run_id=old, cost=5)
    wait_until(lambda: site.get("opinions", run_id=old)["model_grades"])
    wait_until(lambda: old in json.dumps(site.get("stops")))
    site.send(run.spans[:1])
    wait_until(lambda: (site.verdict(old) or {}).get("run_id") == name)

    for asked in (name, old):
        entries = [(each["verdict"]["run_id"], each["current"]) for each in site.get(f"history/{asked}")]
        assert entries[-2:] == [(old, False), (name, True)]
        assert [label["run_id"] for label in site.get("opinions", run_id=asked)["labels"]] == [name]
    as_north = site.http.get(f"/api/v1/history/{old}", headers=bearer(site.keys["north"]))
    assert as_north.json() == site.get(f"history/{name}")
    (stop,) = site.get("stops")
    assert [each["note"] for each in stop["effects"] if each["run_id"] == name and each["tool"] == "mail"] == [
        "Never sent."
    ]
    assert site.get("runs", agent=name, unreconciled=True)["runs"] == []
    assert site.get("review", agent=name)["lengths"] == dict.fromkeys(
        ["inconclusive", "high_risk", "sampled", "model"], 0
    )
    assert [label["run_id"] for label in site.get("labels", agent=name)["labels"]] == [name]
    figures = site.post("report", agent=name).json()["overall"]
    assert (figures["started"], figures["cost"]["known"]) == (1, 7)
    grades = site.post("grades", run_ids=[old]).json()
    assert {(each["run_id"], each["about"]) for each in grades} == {(name, "verdict"), (name, "plan_relevance")}
    (labels := tmp_path / "labels.csv").write_text(f"run_id,label\n{old},PASS\n")
    calibration = json.loads(tracegrade("calibrate", "--labels", labels, "--format", "json", *site.asking).out)
    assert [pair["run_id"] for pair in calibration["disagreements"]] == [name]

    site.post("reconciliations", run_id=name, span_id=write, reconciled=False)
    assert [each["run_id"] for each in site.get("runs", agent=name, unreconciled=True)["runs"]] == [name]
    assert site.post("erase", user_id=name).json()["runs"] == 1
    for table in ("labels", "completions", "reconciliation_marks", "superseded_verdicts", "alerted_runs", "run_states"):
        assert site.sql(f"SELECT run_id FROM {table} WHERE run_id IN ('{old}', '{name}')") == []


def test_a_tenants_report_says_what_it_leaves_out(site):
    whole, lost, harmless = paying(), failing(), RunBuilder()
    site.send([*whole.spans, *lost.spans[1:], harmless.call("check_id")])
    for run in (whole, lost, harmless):
        wait_until(lambda run=run: site.verdict(run.trace_id))
    asked, everyones = ["report", "--tenant", "north"], [whole.trace_id, lost.trace_id, harmless.trace_id]
    report = json.loads(tracegrade(*asked, "--format", "json", *site.asking).out)
    assert (report["overall"]["unauthorised"]["value"], report["unknown_tenant"]) == (0, {"runs": 2, "failed": 1})
    text = tracegrade(*asked, "--format", "markdown", *site.asking).out
    assert "| Runs of unknown tenant | 2 |\n| Of those, failed | 1 |" in text
    own = site.http.post("/api/v1/report", json={}, headers=bearer(site.keys["north"])).json()
    assert own["unknown_tenant"] == {"runs": None, "failed": None}
    apart = {"tenant_id": "north", "figure": "runs", "apart": "unknown_tenant"}
    assert site.post("report/members", **apart).json()["counted"] == 2
    assert site.http.post("/api/v1/report/members", json=apart, headers=bearer(site.keys["north"])).status_code == 403
    for asked, runs in (({}, [whole.trace_id]), ({"tenant_id": "south"}, []), ({"tenant_id": ""}, [])):
        reply = site.http.post(
            "/api/v1/report/members", json={"figure": "runs"} | asked, headers=bearer(site.keys["north"])
        )
        assert [
            run["run_id"] for each in reply.json()["members"] for run in each["runs"] if run["run_id"] in everyones
        ] == runs
    assert site.post("report").json()["unknown_tenant"] is None
    site.send(lost.spans[:1])
    wait_until(lambda: site.post("report", tenant_id="north").json()["unknown_tenant"] == {"runs": 1, "failed": 0})


def label(db, run_id, trace_id, note):
    said = {"about": "verdict", "label": "FAIL", "cause": None, "cost": 0, "reviewer": "", "graded": "", "grader": ""}
    reviews.add_label(db, reviews.Label(run_id=run_id, note=note, at=0, **said), trace_id)


def notes(db):
    """By run. The filters in SQL must agree."""
    found = {each.run_id: each.note for each in reviews.labels_of(db, statuses(db))}
    assert {run.run_id for run in list_runs(db, RunFilter(condition=LABELLED), 10)[0]} == found.keys()
    return found


def everything(db):
    return repr([db.rows(f"SELECT * FROM {table.name}") for table in personal_tables(db) if table.is_by_run])


@pytest.fixture
def cluster_database(cluster_url):
    with Database.server(f"{cluster_url}/identity?cluster=lone") as db:
        yield db


@pytest.mark.parametrize("store", ["database", "cluster_database"])
def test_a_name_that_passes_to_another_run_takes_nothing_along(store, request):
    """A sub-agent's span names the run until the real root comes, and the next run's does so too."""
    db, worker = request.getfixturevalue(store), None
    runs = [RunBuilder(attributes={NAME: user, "user.id": user}) for user in ("kim", "lee")]
    for run, note in zip(runs, ("of-kim", "of-lee"), strict=True):
        with run.sub_agent() as helper:
            helper.attributes[NAME] = "helper"
            run.pay(note, grant={"verdict": "deny"})
        run.end()
        send(db, run.spans[1:])
        worker = graded(db, worker)
        label(db, "helper", run.trace_id, note)
        if note == "of-kim":
            send(db, run.spans[:1])
            graded(db, worker)
            assert [find_runs(db, ["helper"], who)["helper"] for who in (None, "north", "south")] == [["kim"]] * 2 + [
                []
            ]
    assert notes(db) == {"kim": "of-kim", "helper": "of-lee"}
    assert [[each.verdict.run_id for each in history(db, name)] for name in ("kim", "helper")] == [
        ["helper", "kim"],
        ["helper"],
    ]
    erase(db, select(db, SETTINGS, None, "kim"))
    assert notes(db) == {"helper": "of-lee"} and "of-kim" not in everything(db)


def test_a_shared_gateways_run_passes_to_its_tenant_and_to_no_other(database):
    db, run = database, RunBuilder()
    run.pay("P-private", grant={"verdict": "deny"})
    run.end()
    send(db, run.spans[1:], sender=Sender("gateway", "gateway"))
    worker = graded(db)
    label(db, run.trace_id, run.trace_id, "early")
    send(db, run.spans[:1], sender=Sender("agent", "agent", "north"))
    graded(db, worker)
    assert notes(db) == {f"@north/{run.trace_id}": "early"}
    assert history(db, f"@north/{run.trace_id}")[0].verdict.run_id == run.trace_id
    other = RunBuilder(trace_id=run.trace_id)
    other.root.span_id = "f" * 16
    send(db, other.end(), sender=Sender("other", "agent", "south"))
    graded(db, worker)
    assert f"@south/{run.trace_id}" in statuses(db).keys() - notes(db).keys()
    assert "P-private" not in repr(history(db, f"@south/{run.trace_id}"))
    erase(db, select(db, SETTINGS, "north", None))
    assert notes(db) == {} and "P-private" not in everything(db)


def test_a_label_that_an_older_release_left_under_a_former_id_is_found(database):
    send(database, (run := failing(**{NAME: "job"})).spans[1:])
    worker = graded(database)
    label(database, run.trace_id, "", "early")
    send(database, run.spans[:1])
    graded(database, worker)
    assert notes(database) == {"job": "early"}


def test_what_is_under_a_later_traces_former_id_expires_with_the_run(database):
    send(database, RunBuilder(attributes={NAME: "job"}).end(), days_ago=3)
    send(database, (later := failing(**{NAME: "job"})).spans[1:])
    worker = graded(database)
    label(database, later.trace_id, later.trace_id, "early")
    send(database, later.spans[:1])
    graded(database, worker)
    expire_verdicts(database, time.time_ns() - DAY_NS)
    assert later.trace_id not in everything(database)


def test_a_run_whose_root_names_another_version_no_longer_counts_toward_a_stop(database):
    canary = Canary(database, SETTINGS, [StopCondition(id="twice", stops=["pay"], version="2", runs=2)])
    worker, tripped = None, []
    for version in ("1", "2", "2"):
        run = failing(**{NAME: f"job-{len(tripped)}", "gen_ai.agent.version": version})
        for spans in (run.spans[1:], run.spans[:1]):
            send(database, spans)
            worker = graded(database, worker)
            canary()
        tripped.append(len(stops.all_stops(database)))
    assert tripped == [0, 0, 1]
