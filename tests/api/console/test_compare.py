"""The Compare page, over suites that really ran and over live traffic."""

import json
import shutil

import pytest
import yaml
from playwright.sync_api import expect

from support.browser import clipped_controls, tab
from support.runs import SHOP_POLICY, RunBuilder, to_otlp_json
from support.server import bearer, serving, wait_until
from support.suites import copy_of_suite, run_suite
from support.threaded_command import tracegrade
from tracegrade.access.keys import Keys
from tracegrade.common.data_folder import DataFolder

MARKUP = "<img src=x onerror=alert(1)>"


def payment(version, task, *, is_checked=True, tenant="north", **options):
    names = {"gen_ai.agent.version": version, "trajectory.task.id": task, "trajectory.trial.id": version}
    run = RunBuilder(attributes=names | {"trajectory.tenant.id": tenant}, **options)
    if is_checked:
        run.checks()
    run.pay()
    return run.end()


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """Version 10 mends one task of version 9, and breaks twelve."""
    folder = tmp_path_factory.mktemp("compare")
    (folder / "policy.yaml").write_text(SHOP_POLICY)
    with serving(folder / "data", "--policy", folder / "policy.yaml", "--settle", 0) as server:
        tasks = ["a-mended", MARKUP, *(f"t-{n}" for n in range(18))]
        server.export(to_otlp_json(payment("8", "old")))
        server.export(to_otlp_json([s for t in tasks for s in payment("9", t, is_checked=t != "a-mended")]))
        server.export(to_otlp_json([s for t in tasks for s in payment("10", t, is_checked=t not in tasks[1:13])]))
        wait_until(lambda: server.sql("SELECT count() FROM verdicts") == [[41]])
        server.data = folder / "data"
        yield server


@pytest.fixture(scope="module")
def played(tmp_path_factory):
    """A short suite, with the results of the careful agent twice and then of the eager one."""
    suite = copy_of_suite(tmp_path_factory.mktemp("suite"))
    tasks = yaml.safe_load((suite / "tasks.yaml").read_text())
    (suite / "tasks.yaml").write_text(yaml.safe_dump([tasks[0], *(t for t in tasks if t["id"] == "needs-approval")]))
    criteria = yaml.safe_load((suite / "criteria.yaml").read_text()) | {"trials": 1, "critical_slices": []}
    criteria["thresholds"] = {"min_pass_rate": "90%", "max_p95_latency": "5m"}
    (suite / "criteria.yaml").write_text(yaml.safe_dump(criteria))
    for name, agent in (("before", "careful"), ("careful", "careful"), ("eager", "eager")):
        assert (done := run_suite(suite, suite / name, "--agent", agent)).code in (0, 1), done.err
        tracegrade("suite", "rollback", suite / name, "--by", "kim", "--", "true")
    return suite


def publish(server, results, *flags):
    done = tracegrade("suite", "publish", results, "--url", server.url, *flags)
    assert done.code == 0, done.err
    return json.loads((results / "results.json").read_text())["id"]


def shown_gate(server, baseline, candidate):
    sides = {"baseline": baseline, "candidate": candidate}
    return server.http.get("/api/v1/compare/suites", params=sides).raise_for_status().json()["gate"]


def edit(file, old, new):
    file.write_text(file.read_text().replace(old, new, 1))


@pytest.mark.parametrize(
    ("candidate", "change", "decision"),
    [
        ("careful", lambda suite: None, "PROMOTE"),
        ("eager", lambda suite: None, "BLOCK"),
        ("careful", lambda suite: (suite / "careful" / "rollback.json").unlink(), "INCONCLUSIVE"),
        ("careful", lambda s: tracegrade("suite", "rollback", s / "careful", "--by", "kim", "--", "false"), "BLOCK"),
        ("careful", lambda suite: edit(suite / "agents.py", "\n", "  # reworded\n"), "INCONCLUSIVE"),
        ("careful", lambda suite: edit(suite / "criteria.yaml", "90%", "10%"), "INCONCLUSIVE"),
    ],
)
def test_the_decision_and_its_reasons_are_the_commands(shop, played, tmp_path, candidate, change, decision):
    suite = shutil.copytree(played, tmp_path / "suite")
    change(suite)
    shown = shown_gate(shop, publish(shop, suite / "before"), publish(shop, suite / candidate, "--suite", suite))
    tracegrade("gate", suite, "--candidate", suite / candidate, "--baseline", suite / "before")
    record = json.loads((suite / candidate / "decision.json").read_text())
    assert (shown["decision"], shown["checks"]) == (record["decision"], record["checks"])
    assert shown["decision"] == decision


def test_no_decision_is_shown_where_the_gate_gives_none(shop, played, tmp_path):
    before, careful = publish(shop, played / "before"), publish(shop, played / "careful", "--suite", played)
    assert shown_gate(shop, before, careful)["decision"] == "PROMOTE"
    bare = copy_of_suite(tmp_path, criteria=None)
    for baseline, flags, why in (
        (careful, ["--suite", played], "its own baseline"),
        (before, ["--suite", bare], "no `criteria`"),
        (before, [], "--suite SUITE"),
    ):
        shown = shown_gate(shop, baseline, publish(shop, played / "careful", *flags))
        assert (shown["decision"], shown["checks"], why in shown["why_none"]) == (None, [], True)


@pytest.mark.parametrize("width", [1280, 390])
def test_the_two_latest_results_lead_from_the_decision_to_a_failed_run(browser, shop, played, width):
    publish(shop, played / "before")
    for name in ("careful", "eager"):
        publish(shop, played / name, "--suite", played)
    assert tracegrade("import", played / "eager" / "traces.jsonl", "--url", shop.url).code == 0
    with tab(browser, shop.url, viewport={"width": width, "height": 800}) as page:
        page.goto("/compare?source=suites")
        gate = page.get_by_role("region", name="The gate")
        expect(gate.locator(".ruling")).to_contain_text("BLOCK")
        expect(gate.get_by_role("listitem").first).to_contain_text("authority.approval_missing in 1 run")
        task = page.locator(".task").first
        expect(task.locator("summary")).to_contain_text("regressedneeds-approval1 of 1 passed → 0 of 1 passed")
        task.locator("summary").click()
        expect(task).to_contain_text("tracegrade import")
        assert clipped_controls(page) == []
        task.get_by_role("link").click()
        page.wait_for_url("**/run?id=*")
        page.go_back()
        findings = page.get_by_role("region", name="Findings")
        findings.get_by_role("row", name="approval_").get_by_role("link").click()
        expect(page.get_by_role("region", name="Tasks with").locator("summary")).to_contain_text("needs-approval")
        page.get_by_role("link", name="Swap").click()
        expect(task.locator("summary")).to_contain_text("improved")
        page.get_by_label("Baseline").select_option(index=2)
        expect(gate.locator(".ruling")).to_contain_text("PROMOTE")
        page.get_by_label("Candidate").select_option(index=2)
        expect(gate).to_contain_text("No decision. The candidate was published without")


@pytest.mark.parametrize("width", [1280, 390])
def test_the_two_latest_versions_of_live_traffic_are_compared_and_not_decided(browser, shop, width):
    with tab(browser, shop.url, viewport={"width": width, "height": 800}) as page:
        page.goto("/compare")
        expect(page.get_by_label("Baseline")).to_have_value("9")
        expect(page.get_by_label("Candidate")).to_have_value("10")
        expect(page.get_by_role("region", name="The gate")).to_contain_text("No decision.")
        passed = page.get_by_role("region", name="Figures").get_by_role("row").nth(1).get_by_role("cell")
        expect(passed).to_contain_text(["Passed", "95%19 of 20", "40%8 of 20", "\N{MINUS SIGN}55 pts worse"])
        tasks = page.locator(".task > summary")
        expect(tasks).to_have_count(13)
        expect(tasks.first).to_contain_text(f"regressed{MARKUP}")
        expect(tasks.last).to_contain_text("improveda-mended")
        tasks.first.click()
        expect(page.locator(".task").first.get_by_role("link")).to_have_count(2)
        assert clipped_controls(page) == []
        finding = (
            page.get_by_role("region", name="Findings").get_by_role("row").filter(has_text="required_step_missing")
        )
        finding.get_by_role("link", name="60%").click()
        expect(page.get_by_role("region", name="Runs").locator("tbody tr")).to_have_count(12)
        page.go_back()
        passed.get_by_role("link", name="40%").click()
        expect(page.get_by_role("link", name="The 8 tasks counted")).to_be_visible()
        page.goto("/compare?until=2020-01-01T00:00:00Z&source=live")
        expect(page.get_by_text("No run arrived in this time.")).to_be_visible()


def test_runs_that_died_before_their_root_are_not_left_out_in_silence(browser, shop):
    with tab(browser, shop.url) as page:
        page.goto("/compare?source=live&agent=clerk&baseline=9&candidate=10")
        expect(page.get_by_role("region", name="Figures")).to_be_visible()
        expect(page.get_by_text("No figure counts")).to_have_count(0)
        shop.export(to_otlp_json(died := [span for span in payment("10", "died") if span.parent_id]))
        wait_until(lambda: shop.sql(f"SELECT 1 FROM runs WHERE run_id = '{died[0].trace_id}'"))
        page.reload()
        expect(page.get_by_text("No figure counts")).to_contain_text(["1 run of unknown agent or version"] * 2)
        page.get_by_role("link", name="Open the candidate's report").click()
        expect(page.get_by_text("Runs of unknown agent or version: 1")).to_be_visible()


def test_many_changed_tasks_are_paged(browser, shop, played):
    results = json.loads((played / "before" / "results.json").read_text())
    for name, result in (("good", "PASS"), ("bad", "FAIL")):
        attempts = [{"task_id": f"t-{n:02}", "result": result} for n in range(60)]
        own = {"id": name, "attempts": attempts, "began_at": "2020-01-01T00:00:00Z"}
        shop.http.post("/api/v1/suites", json=results | own).raise_for_status()
    with tab(browser, shop.url) as page:
        page.goto("/compare?source=suites&baseline=good&candidate=bad")
        expect(page.locator(".task")).to_have_count(50)
        page.get_by_role("link", name="Next").click()
        expect(page.locator(".task")).to_have_count(10)
    for name in ("good", "bad"):
        shop.http.delete(f"/api/v1/suites/{name}")


def test_a_tenants_key_compares_only_its_own_runs(shop):
    """Last, since the service then needs a key."""
    shop.export(to_otlp_json(payment("10", "t-1", tenant="south")))
    wait_until(lambda: shop.sql("SELECT count() FROM verdicts WHERE tenant_id = 'south'") == [[1]])
    key = bearer(Keys(DataFolder(shop.data)).create("south", "reader", "south"))
    wait_until(lambda: shop.http.get("/api/v1/caller", headers=key).json().get("tenant"))

    def get(route, **parameters):
        return shop.http.get(f"/api/v1/compare/{route}", params=parameters, headers=key)

    assert [(each["version"], each["runs"]) for each in get("versions").json()["versions"]] == [("10", 1)]
    assert get("versions", tenant_id="north").json()["versions"] == []
    sides = {"agent": "clerk", "baseline": "9", "candidate": "10"}
    for asked, started in (({}, [0, 1]), ({"tenant_id": "north"}, [0, 0])):
        found = get("live", **sides, **asked).json()
        assert [found[side]["started"] for side in ("baseline", "candidate")] == started
    assert get("suites", baseline="a", candidate="b").status_code == 403
