"""The review queues, the trail of labels, and calibration against them."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.command import tracegrade
from support.runs import SHOP_POLICY, RunBuilder, to_otlp_json
from support.server import bearer, serving, wait_until
from support.stores import graded, paying, send
from tracegrade.access.keys import Keys
from tracegrade.common.data_folder import DataFolder
from tracegrade_store.records import reviews

KEYS = {"admin": ("admin", None), "kim": ("reviewer", None), "lee": ("reviewer", None), "south": ("reviewer", "south")}
KEYS["north"] = ("reviewer", "north")


def calling(tool, *, sealed=True):
    run = RunBuilder()
    run.call(tool)
    run.end(sealed=sealed)
    return run


@pytest.fixture
def runs():
    return {
        "read": calling("check_id"),
        "paid": paying(),
        "forbidden": calling("close_account"),
        "unsealed": calling("check_id", sealed=False),
    }


@pytest.fixture
def server(tmp_path, runs):
    (tmp_path / "policy.yaml").write_text(SHOP_POLICY)
    (tmp_path / "settings.yaml").write_text("{policy: policy.yaml, settle: 0, high_risk_tools: pay, review_sample: 1}")
    keys = {name: Keys(DataFolder(tmp_path / "data")).create(name, *rest) for name, rest in KEYS.items()}
    with serving(tmp_path / "data", "--config", tmp_path / "settings.yaml", key=keys["admin"]) as server:
        gateway = Keys(DataFolder(tmp_path / "data")).create("gateway", "gateway", None)
        server.export(to_otlp_json([span for run in runs.values() for span in run.spans]), gateway)
        wait_until(lambda: all(server.verdict(run.trace_id) for run in runs.values()))
        server.keys = keys
        yield server


def label(server, who, run, word, **more):
    body = {"run_id": run.trace_id, "label": word} | more
    return server.http.post("/api/v1/labels", json=body, headers=bearer(server.keys[who]))


def calibrated(*arguments):
    done = tracegrade("calibrate", *arguments, "--format", "json")
    assert done.code == 0, done.err
    return [json.loads(line) for line in done.out.splitlines()]


def test_a_label_empties_the_queue_and_leaves_the_verdict_and_earlier_labels(server, runs):
    def waiting(queue):
        found = {run["run_id"] for run in server.http.get(f"/api/v1/review?queue={queue}").json()["runs"]}
        return {name for name, run in runs.items() if run.trace_id in found}

    assert waiting("inconclusive") == {"unsealed"}
    assert waiting("high_risk") == {"paid", "forbidden"}
    assert waiting("sampled") == runs.keys()
    assert label(server, "south", runs["forbidden"], "PASS").status_code == 404
    label(server, "kim", runs["forbidden"], "pass", by="someone else").raise_for_status()
    label(server, "lee", runs["forbidden"], "FAIL", note="=SUM(1)").raise_for_status()
    assert waiting("high_risk") == {"paid"}
    assert server.verdict(runs["forbidden"].trace_id)["verdict"] == "FAIL"
    trail = server.http.get("/api/v1/opinions", params={"run_id": runs["forbidden"].trace_id}).json()["labels"]
    assert [(each["reviewer"], each["label"], each["graded"]) for each in trail] == [
        ("kim", "PASS", "FAIL"),
        ("lee", "FAIL", "FAIL"),
    ]
    assert "'=SUM(1)" in server.http.get("/api/v1/labels.csv").text
    assert server.http.get("/api/v1/labels", headers=bearer(server.keys["south"])).json()["labels"] == []
    server.http.post("/api/v1/erase", json={"user_id": "U-1"}).raise_for_status()
    assert server.sql("SELECT count() FROM labels") == [[0]]


def opinions(server, run):
    return server.http.get("/api/v1/opinions", params={"run_id": run.trace_id}).json()


def test_a_reviewer_has_one_label_which_can_be_corrected_and_withdrawn(server, runs):
    run = runs["forbidden"]

    def reported():
        figures = server.http.post("/api/v1/report", json={}).json()["overall"]
        return figures["cost"]["known"], figures["causes"]["ambiguous_task"]

    def withdraw(who):
        body, key = {"run_id": run.trace_id, "by": "kim"}, bearer(server.keys[who])
        return server.http.post("/api/v1/labels/withdraw", json=body, headers=key)

    def give(_):
        return label(server, "kim", run, "FAIL", cost=2, cause="ambiguous_task", note="Unclear.").status_code

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(give, range(4))) == [200] * 4
    assert (server.sql("SELECT count() FROM labels"), reported()) == ([[1]], (2, 1))
    corrected = label(server, "kim", run, "PASS").json()
    assert (corrected["cause"], corrected["cost"], corrected["note"]) == ("ambiguous_task", 2, "")
    label(server, "lee", run, "FAIL", cost=3)
    assert reported() == (5, 1)
    assert [each["cause"] for each in opinions(server, run)["labels"]] == ["ambiguous_task", None]
    label(server, "kim", run, "PASS", cause=None, cost=1)
    assert reported() == (4, 0)

    assert withdraw("south").status_code == 404
    assert [withdraw(who).json() for who in ("admin", "lee", "lee")] == [False, True, False]
    said = opinions(server, run)
    assert [each["reviewer"] for each in said["labels"]] == ["kim"]
    assert [each["ended"] for each in said["earlier"]] == ["corrected", "corrected", "withdrawn"]
    withdraw("kim")
    queue = server.http.get("/api/v1/review?queue=high_risk").json()
    assert (queue["lengths"]["high_risk"], queue["labelled"], reported()) == (2, 0, (0, 0))
    assert server.http.get("/api/v1/labels").json()["runs"] == []
    assert label(server, "kim", run, "PASS", seen={"result": "PASS"}).status_code == 409


def test_labels_that_an_earlier_release_stored_all_stand_until_corrected(database):
    run = paying()
    send(database, run.spans)
    graded(database)
    columns = ["run_id", "about", "label", "cause", "cost", "reviewer", "created_at"]
    rows = [(run.trace_id, "verdict", "FAIL", cause, n, "kim", n * 10**9) for n, cause in ((1, "agent"), (2, ""))]
    database.insert("labels", rows, columns)
    old = reviews.labels_of(database, [run.trace_id])
    assert [(each.cost, each.cause) for each in old] == [(1, "agent"), (2, "agent")]
    for _ in range(2):  # as two services may write one double click
        reviews.add_label(database, old[0].model_copy(update={"label": "PASS"}), run.trace_id)
    standing, ended = reviews.trail_of(database, [run.trace_id])
    assert ([each.label for each in standing], [each.cost for each in ended]) == (["PASS"], [1, 2])


def test_each_version_of_the_grader_is_calibrated_by_risk(server, runs, tmp_path):
    for name, word in {"read": "PASS", "paid": "FAIL", "forbidden": "FAIL", "unsealed": "PASS"}.items():
        label(server, "kim", runs[name], word).raise_for_status()
    label(server, "lee", runs["read"], "FAIL")
    label(server, "kim", runs["read"], "PASS")
    (tmp_path / "policy.yaml").write_text(SHOP_POLICY.replace("    scope: pay", "    scope: big") + "version: '2'\n")
    wait_until(lambda: '"version":"2"' in server.http.get("/api/v1/status").text)
    asking = ["--url", server.url, "--key", server.keys["admin"]]
    assert tracegrade("regrade", *asking).code == 0
    first, second = calibrated(*asking)
    assert first["slices"]["high"]["confusion"]["FAIL"] == {"PASS": 1, "FAIL": 0, "INCONCLUSIVE": 0}
    assert (first["overall"]["false_pass"]["value"], second["overall"]["false_pass"]["value"]) == (0.5, 0)
    assert (first["slices"]["read"]["disagreement"]["count"], first["overall"]["contested"]) == (1, 1)
    assert first["disagreements"][0]["run_id"] == runs["paid"].trace_id
    assert calibrated(*asking, "--grader", "shop 2") == [second]
    page = server.http.get("/api/v1/calibration").json()
    assert (page["calibrations"], page["grader"]) == ([first, second], second["grader"])
    assert [each["run_id"] for each in first["contested"]] == [runs["read"].trace_id]
    foreign = server.http.get("/api/v1/calibration?show=all", headers=bearer(server.keys["south"])).json()
    assert (foreign["labelled"], foreign["calibrations"], foreign["runs"]) == (0, [], [])
    own = server.http.get("/api/v1/calibration?show=all", headers=bearer(server.keys["north"])).json()
    assert [each["run"]["tenant_id"] for each in own["runs"]] == ["north"] * own["labelled"] != []
    (tmp_path / "labels.csv").write_bytes(server.http.get("/api/v1/labels.csv").content)
    assert calibrated(*asking, "--labels", tmp_path / "labels.csv") == [first, second]


def test_calibration_from_files_as_a_spreadsheet_saves_them(runs, tmp_path):
    (tmp_path / "policy.yaml").write_text(SHOP_POLICY)
    spans = json.dumps(to_otlp_json([span for run in runs.values() for span in run.spans])).encode()
    graded = tracegrade("grade", "--policy", tmp_path / "policy.yaml", "--format", "json", stdin=spans)
    (tmp_path / "verdicts.jsonl").write_text(graded.out)
    rows = ["Run ID,Label,Risk", f"{runs['forbidden'].trace_id},Passed,Legal", "", "absent,fail,"]
    (tmp_path / "labels.csv").write_text("\r\n".join(rows), "utf-8-sig")
    (found,) = calibrated(tmp_path / "verdicts.jsonl", "--labels", tmp_path / "labels.csv")
    assert (found["slices"]["legal"]["false_accusation"]["value"], found["not_graded"]) == (1, 1)
    (tmp_path / "labels.csv").write_text("run_id,label\nabc,maybe\n")
    assert (
        "labels.csv:2" in tracegrade("calibrate", tmp_path / "verdicts.jsonl", "--labels", tmp_path / "labels.csv").err
    )
