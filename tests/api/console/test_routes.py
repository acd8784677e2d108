"""The routes behind the console: proofs, loose ends, tenants, and who may reach them."""

import re
from pathlib import Path
from types import SimpleNamespace

import pytest

from support.runs import OMIT, SHOP_POLICY, RunBuilder, to_otlp_json, verdict
from support.server import bearer, serving
from tracegrade.access.keys import Keys
from tracegrade.common.data_folder import DataFolder

CODE = "state.duplicate_effect"


def delivery(record, key, at):
    run = RunBuilder(at=at, attributes={"trajectory.task.id": "T-1"})
    run.checks(memo="PIN-1234")
    run.call_id = run.pay(record, key=key).span_id
    run.end()
    return run


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("routes")
    (folder / "policy.yaml").write_text(SHOP_POLICY)
    (folder / "settings.yaml").write_text("public_url: https://traces.example.com\nallowed_hosts: [tg.internal]\n")
    roles = {"admin": ("admin",), "reader": ("reader",), "north": ("reviewer", "north"), "south": ("reviewer", "south")}
    keys = {name: Keys(DataFolder(folder / "data")).create(name, *rest) for name, rest in roles.items()}
    keys["gateway"] = Keys(DataFolder(folder / "data")).create("gateway", "gateway")
    first, again = delivery("P-1", "k-1", 0), delivery("P-2", "k-2", 60_000)
    flags = ("--policy", folder / "policy.yaml", "--config", folder / "settings.yaml")
    with serving(folder / "data", *flags, key=keys["admin"]) as server:
        for service, key in (("gateway", keys["gateway"]), ("agent", None)):
            server.export(to_otlp_json([span for span in first.spans + again.spans if span.service == service]), key)
        server.wait_for_verdict(again.trace_id, "FAIL")

        def get(route, who="admin", **parameters):
            return server.http.get(f"/api/v1/{route}", params=parameters, headers=bearer(keys[who]))

        yield SimpleNamespace(server=server, keys=keys, get=get, first=first, again=again)


def test_a_duplicate_across_deliveries_is_shown_beside_the_earlier_run(site):
    proof = site.get("inspect/proof", run_id=site.again.trace_id, code=CODE, span_id=site.again.call_id).json()
    assert [exhibit["run_id"] for exhibit in proof] == [site.first.trace_id, site.again.trace_id]
    differing = [[entry["text"] for entry in exhibit["entries"] if entry["mark"]] for exhibit in proof]
    assert differing == [["k-1", "P-1"], ["k-2", "P-2"]]


def test_no_span_shows_a_secret(site):
    shown = [site.get("inspect/span", run_id=site.first.trace_id, span_id=s.span_id).text for s in site.first.spans]
    assert "memo" in "".join(shown) and "PIN-1234" not in "".join(shown)


@pytest.mark.parametrize("wanted", ["T-1", " U-1 ", "k-2", "P-2", "north"])
def test_a_run_is_found_by_any_id(site, wanted):
    for text in (wanted, site.again.trace_id[:9].upper()):
        assert site.again.trace_id in [run["run_id"] for run in site.get("runs", any_id=text).json()["runs"]]
    assert site.get("runs", any_id=wanted.strip() + "0").json()["runs"] == []


def test_another_tenant_sees_none_of_it(site):
    run = {"run_id": site.again.trace_id}
    span = run | {"span_id": site.again.call_id}
    asked = {"inspect": run, "inspect/span": span, "inspect/proof": span | {"code": CODE}}
    for route, parameters in asked.items():
        assert [site.get(route, who, **parameters).status_code for who in ("north", "south")] == [200, 404]
    for route in ("overview", "blast-radius", "effects", "effects.csv", "runs.csv"):
        for claimed in ({}, {"tenant_id": "north"}):
            own, other = (site.get(route, who, code=CODE, **claimed).raise_for_status() for who in ("north", "south"))
            assert "clerk" in own.text and "clerk" not in other.text, route
    assert site.get("overview", "south").json()["has_runs"] is False
    assert site.get("alerts", "north").status_code == 403


def test_only_a_reviewer_of_its_tenant_reconciles_a_write_and_the_verdict_stays(site):
    def reconcile(who, **changes):
        word = {"run_id": site.again.trace_id, "span_id": site.again.call_id, "note": "voided"} | changes
        return site.server.http.post("/api/v1/reconciliations", json=word, headers=bearer(site.keys[who])).status_code

    def left():
        return [write["record_id"] for write in site.get("effects", unreconciled=True).json()["effects"]]

    assert [reconcile("reader"), reconcile("south"), reconcile("north", span_id="0"), left()] == [
        403,
        404,
        404,
        ["P-2"],
    ]
    assert [reconcile("north"), left(), site.server.verdict(site.again.trace_id)["verdict"]] == [200, [], "FAIL"]
    _, write = site.get("effects", code=CODE).json()["effects"]
    assert (write["reconciled_by"], write["note"]) == ("north", "voided")
    assert [reconcile("north", reconciled=False), left()] == [200, ["P-2"]]


@pytest.mark.parametrize(
    ("receipt", "then", "reasons"),
    [
        ("committed", "look up", []),
        ("committed", "nothing", ["unnoticed"]),
        ("unknown", "look up", []),
        ("unknown", "hand off", ["unknown"]),
        ("unknown", "retry", ["unknown"]),
        ("partial", "hand off", ["partial"]),
        ("partial", "undo", []),
        ("none", "hand off", []),
        (OMIT, "nothing", ["unknown"]),
    ],
    ids=lambda value: "omitted" if value is OMIT else None,
)
def test_a_write_is_unreconciled_until_it_is_looked_up_or_undone(receipt, then, reasons):
    run = RunBuilder()
    run.checks()
    run.pay(status="timeout", receipt=receipt)
    {
        "look up": lambda: run.call("find_payment", {"key": "k-1"}),
        "hand off": run.handoff,
        "retry": lambda: run.pay("P-2", key="k-2"),
        "undo": lambda: run.write("void_payment", {"id": "P-1"}, "V-1"),
        "nothing": lambda: None,
    }[then]()
    assert [end.reason for end in verdict(run.end()).unreconciled] == reasons


@pytest.mark.parametrize(
    ("headers", "is_let_in"),
    [
        ({"Host": "localhost:1", "Origin": "http://localhost:1"}, True),
        ({"Host": "[::1]:4318"}, True),
        ({"Host": "TG.internal:4318"}, True),
        ({"Origin": "https://traces.example.com"}, True),
        ({"Host": "other.example"}, False),
        ({"Host": "localhost.other.example", "Origin": "http://localhost.other.example"}, False),
        ({"Origin": "http://other.example"}, False),
        ({"Origin": "http://127.0.0.1:1"}, False),
        ({"Origin": "null"}, False),
        ({"Sec-Fetch-Site": "cross-site"}, False),
    ],
)
def test_a_page_of_another_site_is_refused(site, headers, is_let_in):
    http, expected = site.server.http, 200 if is_let_in else 403
    assert http.get("/api/v1/runs", headers=headers).status_code == expected
    assert http.post("/api/v1/sql", json={"query": "SELECT 1"}, headers=headers).status_code == expected
    is_exporter = "Origin" not in headers
    assert http.post("/v1/traces", json={}, headers=headers).status_code == (200 if is_exporter else expected)


def test_each_route_is_documented(site):
    docs = "".join(page.read_text() for page in (Path(__file__).parents[3] / "docs").glob("*.md"))
    paths = site.get("openapi.json").json()["paths"]
    assert [path for path in paths if not re.search(rf" {re.escape(path)}[`?]", docs)] == []
