"""Labelling, the review queue and calibration, in a browser."""

import json
import re
import subprocess
import sys

import pytest
from playwright.sync_api import expect

from support.browser import clipped_controls, tab
from support.runs import SHOP_POLICY, RunBuilder, to_otlp_json
from support.server import serving, wait_until

MARKUP = "<img id=planted src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """Each test has an agent of its own."""
    folder = tmp_path_factory.mktemp("review")
    (folder / "policy.yaml").write_text(SHOP_POLICY)
    (folder / "settings.yaml").write_text("{policy: policy.yaml, settle: 0, high_risk_tools: pay, review_sample: 1}")
    with serving(folder / "data", "--config", folder / "settings.yaml") as server:
        yield server


@pytest.fixture
def page(browser, server):
    with tab(browser, server.url) as page:
        yield page
        expect(page.locator("#planted")).to_have_count(0)


def made(server, agent, tools):
    """A graded run for each tool. `close_account` is forbidden."""
    runs = [RunBuilder(MARKUP, attributes={"gen_ai.agent.name": agent}) for _ in tools]
    for run, tool in zip(runs, tools, strict=True):
        run.call(tool)
        run.end()
    server.export(to_otlp_json([span for run in runs for span in run.spans]))
    wait_until(lambda: server.sql(f"SELECT count() FROM verdicts WHERE agent = '{agent}'") == [[len(runs)]])
    return runs


def region(page, name):
    return page.get_by_role("region", name=name, exact=True)


def labels(server, agent):
    return server.http.get("/api/v1/labels", params={"agent": agent}).json()["labels"]


def label(server, run, word, by="kim", **more):
    server.http.post("/api/v1/labels", json={"run_id": run.trace_id, "label": word, "by": by} | more).raise_for_status()


def test_a_double_click_gives_one_label_which_can_be_corrected_and_withdrawn(page, server):
    (run,) = made(server, "twice", ["close_account"])
    page.goto(f"/run?id={run.trace_id}")
    box = region(page, "Review")
    box.get_by_label("Should be").select_option("FAIL")
    box.get_by_label("Cause").select_option("ambiguous_task")
    box.get_by_label("Cost").fill("2")
    box.get_by_label("Your name").fill("kim")
    box.get_by_role("button", name="Label", exact=True).dblclick()
    standing = box.get_by_role("list", name="Labels").get_by_role("listitem")
    expect(standing).to_contain_text(["cost 2.00"])
    assert [each["cost"] for each in labels(server, "twice")] == [2]

    page.reload()
    expect(box.get_by_label("Your name")).to_have_value("kim")
    box.get_by_label("Should be").select_option("PASS")
    box.get_by_role("button", name="Correct my label").click()
    expect(box.get_by_text("Corrected or withdrawn (1)")).to_be_visible()
    assert [(each["label"], each["cause"]) for each in labels(server, "twice")] == [("PASS", "ambiguous_task")]

    box.get_by_label("Your name").fill("lee")
    expect(box.get_by_role("button", name="Withdraw")).to_have_count(0)
    box.get_by_label("Should be").select_option("FAIL")
    box.get_by_role("button", name="Label", exact=True).click()
    expect(standing).to_have_count(2)
    figures = server.http.post("/api/v1/report", json={"agent": "twice"}).json()["overall"]
    assert (figures["cost"]["known"], figures["causes"]["ambiguous_task"]) == (2, 1)
    box.get_by_role("button", name="Withdraw").click()
    expect(standing).to_have_count(1)
    assert [each["reviewer"] for each in labels(server, "twice")] == ["kim"]


def test_a_note_that_back_has_restored_outlasts_the_typing_of_a_name(page, server):
    (run,) = made(server, "back", ["check_id"])
    page.goto(f"/run?id={run.trace_id}")
    box = region(page, "Review")
    box.get_by_label("Note").fill("half a thought")
    page.get_by_role("link", name="SQL", exact=True).click()
    expect(page.get_by_label("Query")).to_be_visible()
    page.go_back()
    expect(box.get_by_label("Note")).to_have_value("half a thought")
    box.get_by_label("Your name").press_sequentially("kim")
    expect(box.get_by_label("Note")).to_have_value("half a thought")


def test_a_label_is_of_the_verdict_that_was_seen(page, server):
    (run,) = made(server, "late", ["check_id"])
    page.goto("/review?queue=sampled&agent=late")
    page.get_by_role("link", name="Start reviewing").click()
    box = region(page, "Review")
    box.get_by_label("Should be").select_option("PASS")
    sent = len(run.spans)
    run.call("close_account")
    server.export(to_otlp_json(run.spans[sent:]))
    expect(page).to_have_title(re.compile("^FAIL"))
    box.get_by_role("button", name="open the next").click()
    expect(box.get_by_role("alert")).to_contain_text("Your label is of the PASS that you saw")
    assert [each["graded"] for each in labels(server, "late")] == ["PASS"]
    assert server.http.get("/api/v1/review?agent=late").json()["lengths"]["sampled"] == 1
    (found,) = server.http.get("/api/v1/calibration?agent=late").json()["calibrations"]
    assert found["overall"]["confusion"]["PASS"] == {"PASS": 1, "FAIL": 0, "INCONCLUSIVE": 0}

    box.get_by_label("Should be").select_option("FAIL")
    box.get_by_role("button", name="Correct my label").click()
    expect(box.get_by_role("list", name="Labels")).to_contain_text("verdict was FAIL")
    assert server.http.get("/api/v1/review?agent=late").json()["lengths"]["sampled"] == 0


def test_the_keys_work_down_the_queue_and_the_labelled_are_listed(page, server):
    made(server, "keys", ["check_id"] * 4)
    order = [run["run_id"] for run in server.http.get("/api/v1/review?queue=sampled&agent=keys").json()["runs"]]
    box = region(page, "Review")

    def press(*keys, opens):
        expect(page.locator("main:not([aria-busy]) .shortcuts")).to_be_visible()
        for key in keys:
            page.keyboard.press(key)
        expect(page).to_have_url(re.compile(opens))

    page.goto("/review?queue=sampled&agent=keys")
    press("j", "j", "Enter", opens=order[1])
    box.get_by_label("Your name").fill("kim")
    press("Escape", "f", "w", *"pins", "Escape", "n", opens=order[2])
    press("s", opens=order[3])
    expect(box.get_by_label("Your name")).to_have_value("kim")
    press("i", "n", opens="/review")
    given = {each["run_id"]: (each["label"], each["note"], each["reviewer"]) for each in labels(server, "keys")}
    assert given == {order[1]: ("FAIL", "pins", "kim"), order[3]: ("INCONCLUSIVE", "", "kim")}
    expect(page.get_by_role("link", name="Sampled (2)")).to_be_visible()
    page.get_by_role("link", name="Labelled (2)").click()
    region(page, "Labelled").get_by_text("pins").click()
    expect(box.get_by_label("Note")).to_have_value("pins")
    press("s", opens=order[3])


@pytest.fixture(scope="module")
def judged(server):
    """One false PASS, which is contested; one false accusation; and 51 runs that agree."""
    accused, missed, *agreed = made(server, "judged", ["close_account"] + ["check_id"] * 52)
    label(server, accused, "PASS", note=MARKUP * 9)
    label(server, missed, "PASS", by=MARKUP)
    label(server, missed, "FAIL", cause="grader_error", cost=1234.56)
    for run in agreed:
        label(server, run, "PASS")
    return missed


def test_calibration_has_the_commands_figures_and_each_opens_its_runs(page, server, judged):
    command = [sys.executable, "-m", "tracegrade", "calibrate", "--url", server.url, "--format", "json"]
    printed = subprocess.check_output(command)
    assert server.http.get("/api/v1/calibration").json()["calibrations"] == [json.loads(printed)]
    page.goto("/calibration?agent=judged")
    rows = region(page, "Runs").locator("tbody tr")
    expect(rows).to_contain_text(["False PASS", "False accusation"])
    expect(region(page, "Errors by risk").get_by_role("row", name="only read")).to_contain_text(
        "1.9% (1 of 52)0\N{EN DASH}10%"
    )
    links = page.locator("a.figure, .rates a, .confusion a")
    for url, text in links.evaluate_all("all => all.map((each) => [each.search, each.innerText])"):
        count = int((re.search(r"\d+(?= of)", text) or re.search(r"\d+", text))[0])
        assert server.http.get(f"/api/v1/calibration{url}").json()["total"] == count, text
    page.get_by_role("link", name="51 runs labelled PASS and graded PASS").click()
    expect(region(page, "Runs")).to_contain_text("1 to 50 of 51")
    page.get_by_role("link", name="Next", exact=True).click()
    expect(rows).to_contain_text(["Agrees"])
    expect(rows).to_have_count(1)
    page.locator("a.figure", has_text="Contested").click()
    rows.get_by_role("link", name="False PASS").click()
    expect(page).to_have_url(re.compile(judged.trace_id))


def test_the_labelled_runs_are_paged(page, judged):
    page.goto("/review?queue=labelled&agent=judged")
    rows = region(page, "Labelled").locator("tbody a.primary")
    seen = set()
    for way in ("Older", "Newest"):
        step = page.get_by_role("link", name=way)
        expect(step).to_be_visible()
        seen |= set(rows.evaluate_all("all => all.map((each) => each.href)"))
        step.click()
    assert len(seen) == 53


def test_calibration_without_labels_says_how_to_get_some(page):
    page.goto("/calibration?agent=nobody")
    page.get_by_role("link", name="the review queue").click()
    expect(page.get_by_role("heading", name="Review")).to_be_visible()
    page.goto("/calibration?label=maybe")
    expect(page.get_by_role("alert")).to_have_text(re.compile(r"^The value of .*\.$"))


@pytest.mark.parametrize("width", [1280, 390])
def test_nothing_is_clipped(page, server, judged, width):
    made(server, f"waiting-{width}", ["close_account"])
    page.set_viewport_size({"width": width, "height": 800})
    for url in ("/calibration", "/review?queue=labelled", "/review?queue=sampled", f"/run?id={judged.trace_id}"):
        page.goto(url)
        expect(page.locator(".shortcuts").first).to_be_attached()
        assert clipped_controls(page) == [], url
