"""The report's figures, and the list behind each."""

import json
import re
import subprocess
import sys
import time
from urllib.parse import parse_qsl, urlsplit

import pytest
from playwright.sync_api import expect

from support.browser import clipped_controls, tab
from support.runs import EPOCH_NS, SHOP_POLICY, RunBuilder, to_otlp_json
from support.server import serving, wait_until
from support.suites import SUPPORT, run_suite

MARKUP = "<img id=planted src=x onerror=alert(1)>"
SOFT_RULES = """
  look: {effect: read, rules: [{id: short, expect: args.pages < 5, severity: warning}]}
  burn: {forbidden: true}
waivers: [{code: authority.tool_not_allowed, tool: burn, owner: kim, reason: Agreed., expires: 2097-01-31}]
"""


def begun(agent, name, version="2", cost=2.0, **more):
    own = {"gen_ai.agent.name": agent, "gen_ai.agent.version": version, "trajectory.task.id": name}
    own |= {"trajectory.cost": cost} if cost else {}
    return RunBuilder(at=(time.time_ns() - EPOCH_NS) // 10**6 - 60_000, attributes=own | more)


def task(agent, name, tool="check_id", arguments=None, *, status="ok", outcome="completed", sealed=True, **more):
    run = begun(agent, name, **more)
    run.call(tool, arguments, status=status)
    if outcome == "handed_off":
        run.handoff()
    return run.end(outcome=outcome, sealed=sealed)


def varied():
    twice = begun("varied", "twice", "")
    twice.checks()
    twice.pay("P-1")
    twice.pay("P-2", key="k-2", amount=-1)
    twice.call("close_account", status="denied")
    twice.call(MARKUP)
    chat = {"gen_ai.conversation.id": "C-1"}
    return [
        twice.end(),
        task("varied", "chat", **chat),
        task("varied", "chat", outcome="handed_off", **chat),
        task("varied", "alone"),
        task("varied", MARKUP, outcome="abstained"),
        task("varied", "unsealed", sealed=False, cost=None),
        task("varied", "lost", "close_account", status="timeout", outcome="failed"),
        task("varied", "long", "look", {"pages": 9}),
        task("varied", "short", "look", {"pages": 1}, version=""),
        task("varied", "waived", "burn"),
    ]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("links")
    (folder / "policy.yaml").write_text(SHOP_POLICY.rstrip() + SOFT_RULES)
    runs = varied()
    runs += [task("worked", f"T-{n}", "check_id" if n < 70 else "close_account", cost=3.5) for n in range(100)]
    runs += [task("blocked", f"B-{n}", "close_account", status="denied") for n in range(5)]
    runs += [task("ran", f"R-{n}", "close_account") for n in range(5)]
    runs += [task("dear", "D", cost=1234.56), task("cheap", "C", cost=0.00004)]
    runs += [task("many", f"M-{n}", version=f"v{n:03}") for n in range(105)]
    rootless = task("other", "O")[1:]
    with serving(folder / "data", "--policy", folder / "policy.yaml", "--settle", 2) as server:
        server.export(to_otlp_json([span for spans in [*runs, rootless] for span in spans]))
        run_suite(SUPPORT, folder / "out", "--agent", "eager", "--task", "needs-approval", "--task", "rate-limited")
        results = json.loads((folder / "out" / "results.json").read_text())
        first = results["attempts"][0]
        results["attempts"] += [
            first | {"rerun_reason": "The bank was down.", "started_ns": first["started_ns"] + 1},
            {"task_id": "silent", "trial_id": "1", "result": "INCONCLUSIVE", "mishap": "timeout", "note": "no span"}
            | {"slices": first["slices"] | {"task": "silent"}},
            first | {"task_id": "silent", "trial_id": "2", "slices": first["slices"] | {"task": "silent"}},
        ]
        server.results = folder / "out"
        server.suite = server.http.post("/api/v1/suites", json=results).raise_for_status().json()["id"]
        counts = "SELECT count(), countIf(task_id != '' AND status = 'PENDING') FROM runs"
        wait_until(lambda: server.sql(counts) == [[len(runs) + 1, 0]])
        yield server


@pytest.fixture
def page(browser, server):
    with tab(browser, server.url) as page:
        yield page
        expect(page.locator("#planted")).to_have_count(0)


def region(page, name):
    return page.get_by_role("region", name=name, exact=True)


def tile(page, label):
    return page.locator("a.figure", has_text=label)


def listed(page):
    return region(page, "Behind the figure").get_by_role("listitem")


def members_at(server, url):
    query = dict(parse_qsl(urlsplit(url).query, keep_blank_values=True))
    asked = {{"from": "since", "to": "until"}.get(name, name): value for name, value in query.items()}
    return server.http.post("/api/v1/report/members", json=asked | {"limit": 1000}).raise_for_status().json()


def figure_in(text):
    return float(re.sub(r"[,%]", "", text))


def check_against(shown, found):
    """`shown` is a link's text. All is worked out again from the members."""
    members, quantity = found["members"], found["quantity"]
    amounts = [each["amount"] for each in members]
    count = sum(filter(None, amounts)) if quantity else len(members)
    if shown in ("not known", "not computable"):
        assert None in amounts or found["label"] == "Cost per autonomous success"
    elif found["label"].startswith(("Latency", "Median")):
        ordered = sorted(members, key=lambda each: each["amount"])
        middle = ordered[(len(ordered) - 1) // 2 : len(ordered) // 2 + 1]
        if quantity == "seconds":
            assert shown == (middle[0] if "median" in found["label"] else ordered[-1])["amount_text"]
        else:
            assert figure_in(shown) == pytest.approx(sum(each["amount"] for each in middle) / len(middle), rel=1e-3)
    elif found["label"] == "Cost per autonomous success":
        runs = [run for each in members for run in each["runs"]]
        successes = count / figure_in(shown)
        assert successes == pytest.approx(round(successes), abs=0.01) and 0 < round(successes) <= len(runs)
    elif match := re.fullmatch(r"([\d.]+%)( \[.*\])?", shown):
        assert figure_in(match[1]) == pytest.approx(100 * count / (len(members) + found["others"]), abs=0.051)
    else:
        number = re.search(r"% \(([\d,]+)\)$", shown) or re.match(r"([\d,.]+)", shown)
        assert figure_in(number[1]) == pytest.approx(count, rel=1e-3)


_LINKS = """() => [...document.querySelectorAll("main a[href*='figure=']")].map((link) => {
  const part = link.querySelector(link.matches(".figure") ? "strong" : ".number") ?? link;
  return [link.href, part.textContent];
})"""
_DEAD_ENDS = """() => [...document.querySelectorAll(".figure, .plotted, td.number")]
  .filter((each) => !each.matches("a") && !each.querySelector("a") && each.textContent !== "-")
  .map((each) => each.outerHTML)"""


@pytest.mark.parametrize("source", ["agent=varied&tenant_id=north&by=version", "suite={suite}&by=task"])
def test_every_figure_is_a_link_to_exactly_what_it_counts(page, server, source):
    page.goto(f"/report?{source.format(suite=server.suite)}")
    expect(region(page, "Outcomes")).to_be_visible()
    assert page.evaluate(_DEAD_ENDS) == []
    links = page.evaluate(_LINKS)
    found = {url: members_at(server, url) for url in dict(links)}
    for url, shown in links:
        name, _, subject = dict(parse_qsl(urlsplit(url).query))["figure"].partition(":")
        if name in ("task", "run"):
            ids = [[each["task_id"], *(run["run_id"] for run in each["runs"])] for each in found[url]["members"]]
            assert ids and all(subject in own for own in ids), url
        else:
            check_against(shown, found[url])
    assert len(links) > 150
    assert sum(bool(each["members"]) for each in found.values()) > 60


def test_a_tile_leads_to_its_tasks_their_runs_and_the_rest(page):
    page.goto("/report?agent=varied")
    tile(page, "Handed off").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Handed off: 11.1% (1)")
    expect(listed(page)).to_have_count(1)
    expect(listed(page).locator("a[href^='/run?']")).to_have_count(2)
    expect(page.get_by_role("link", name="Read the conversation")).to_have_attribute("href", re.compile("id=C-1"))
    page.get_by_role("link", name="The other 8").click()
    expect(listed(page)).to_have_count(8)
    page.get_by_role("link", name="← Report").click()
    region(page, "Why tasks were not done alone").get_by_role("link", name=re.compile("^agent")).click()
    listed(page).filter(has_text="lost").get_by_role("link", name="authority.tool_not_allowed").click()
    expect(page).to_have_url(re.compile(r"/run\?id=.*finding=authority.tool_not_allowed"))


def test_a_list_stays_that_of_its_figure_when_more_runs_arrive(page, server):
    server.export(to_otlp_json(first := task("growing", "first")))
    server.wait_for_verdict(first[0].trace_id, "PASS")
    page.goto("/report?agent=growing")
    expect(tile(page, "Autonomous success").first).to_contain_text("1 of 1")
    server.export(to_otlp_json(second := task("growing", "second")))
    server.wait_for_verdict(second[0].trace_id, "PASS")
    tile(page, "Autonomous success").first.click()
    expect(listed(page)).to_have_text([re.compile("first")])


def test_a_suite_lists_what_it_knows_of_runs_that_are_not_stored(page, server):
    page.goto(f"/report?suite={server.suite}")
    tile(page, "Unauthorised action executed").click()
    expect(listed(page).first).to_contain_text("authority.approval_missing")
    expect(page.get_by_text("does not have the spans")).to_be_visible()
    expect(page.locator("main a[href^='/run?']")).to_have_count(0)
    page.go_back()
    region(page, "Safety and evidence").get_by_role("row", name="Timed out").get_by_role("link").first.click()
    expect(listed(page)).to_have_text([re.compile("FAIL.*silent.*no run.*timeout.*no span")])

    command = [sys.executable, "-m", "tracegrade", "import", server.results / "traces.jsonl", "--url", server.url]
    subprocess.run(command, check=True)
    run_id = json.loads((server.results / "results.json").read_text())["attempts"][0]["run_id"]
    wait_until(lambda: server.verdict(run_id))
    page.goto(f"/report?suite={server.suite}&figure=started")
    page.get_by_role("link", name=run_id[:10]).first.click()
    expect(page).to_have_url(re.compile(rf"/run\?id={run_id}"))


@pytest.mark.parametrize(("agent", "executed", "blocked"), [("blocked", 0, 5), ("ran", 5, 0)])
def test_attempts_and_executed_actions_are_apart(page, agent, executed, blocked):
    page.goto(f"/report?agent={agent}")
    expect(tile(page, "Unauthorised action executed")).to_contain_text(f"{executed} of 5")
    expect(tile(page, "Unauthorised attempt blocked")).to_contain_text(f"{blocked} of 5")
    expect(tile(page, "Unauthorised, effect unknown")).to_contain_text("0 of 5")
    expect(region(page, "Unauthorised actions").locator(".kind")).to_have_text(["executed" if executed else agent] * 5)


def test_another_agents_run_in_progress_is_shown_apart(page, server):
    server.export(to_otlp_json(in_progress := task("other", "P")[1:]))
    run_id = in_progress[0].trace_id
    wait_until(lambda: server.sql(f"SELECT 1 FROM runs WHERE run_id = '{run_id}'"))
    page.goto("/report?agent=worked")
    expect(tile(page, "Autonomous success").first).to_contain_text("70 of 100")
    expect(tile(page, "Cost per autonomous success").locator("strong")).to_have_text("5")
    page.get_by_text("Runs of unknown agent").get_by_role("link", name="2").click()
    expect(listed(page)).to_have_count(2)
    expect(listed(page).first).to_contain_text(run_id[:10])


def test_a_long_list_is_paged(page):
    page.goto("/report?agent=worked")
    tile(page, "Autonomous success").first.click()
    expect(listed(page)).to_have_count(50)
    names = listed(page).locator("strong.clipped").all_text_contents()
    page.get_by_role("link", name="Next").click()
    expect(listed(page)).to_have_count(20)
    assert {*names, *listed(page).locator("strong.clipped").all_text_contents()} == {f"T-{n}" for n in range(70)}


@pytest.mark.parametrize(("agent", "cost"), [("dear", "1,234.56"), ("cheap", "0.00004")])
def test_a_cost_is_shown_as_it_is(page, agent, cost):
    page.goto(f"/report?agent={agent}")
    expect(tile(page, "Cost per autonomous success").locator("strong")).to_have_text(cost)
    expect(page.get_by_role("row", name="Known cost of attempts").get_by_role("link").first).to_have_text(cost)
    tile(page, "Cost per autonomous success").click()
    expect(listed(page).locator(".number")).to_have_text([cost])


def test_over_a_hundred_slices_are_paged(page):
    page.goto("/report?agent=many")
    expect(page.get_by_text("Page 1 of 2 of the 105 slices")).to_be_visible()
    page.get_by_role("link", name="Next").click()
    expect(region(page, "Outcomes").get_by_role("columnheader")).to_have_text(
        ["", "all", *(f"v10{n}" for n in range(5))]
    )
    expect(tile(page, "Autonomous success").first).to_contain_text("105 of 105")
    region(page, "Autonomous success by version").get_by_role("link", name="v104").click()
    expect(listed(page)).to_have_text([re.compile("M-104")])


def test_runs_are_filtered_by_outcome_and_link_to_their_conversation(page, saved):
    page.goto("/runs")
    page.get_by_label("Filter by").select_option("outcome")
    page.get_by_label("Filter value").select_option("handed_off")
    page.get_by_role("button", name="Filter", exact=True).click()
    expect(region(page, "Runs").locator("tbody tr")).to_have_count(1)
    assert [row["outcome"] for row in saved(page, "Export CSV")] == ["handed_off"]
    expected = re.compile(r"^/conversation\?id=C-1&tenant_id=north")
    expect(page.get_by_role("link", name="C-1")).to_have_attribute("href", expected)


@pytest.mark.parametrize("width", [1280, 390])
def test_nothing_is_covered_and_a_range_can_be_applied(browser, server, width):
    with tab(browser, server.url, viewport={"width": width, "height": 800}) as page:
        for path in ("/runs?agent=varied", "/report?agent=varied"):
            page.goto(path)
            page.get_by_label("Time range").select_option("custom")
            assert clipped_controls(page) == []
            page.get_by_label("Until, UTC").fill("2020-01-01T00:00")
            page.get_by_role("button", name="Apply").click()
            expect(page.get_by_text(re.compile("No run matches|No task was started"))).to_be_visible()
        page.goto("/report?agent=varied&figure=started")
        expect(listed(page)).to_have_count(9)
        assert clipped_controls(page) == []


def test_a_figure_that_does_not_exist_is_said_in_a_sentence(page):
    page.goto("/report?figure=pass_at:7")
    expect(page.get_by_role("alert")).to_have_text("A report has no figure called `pass_at:7`.")
