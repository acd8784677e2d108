"""An agent refunded twice: which run, why, since which version, and who else. In a real browser, on the demo's data."""

import re

import pytest
from playwright.sync_api import expect

from support.browser import tab

CODE = "state.duplicate_effect"


@pytest.fixture
def page(browser, demo):
    with tab(browser, demo.url) as page:
        yield page


def region(page, name):
    return page.get_by_role("region", name=name, exact=True)


def open_run_with(page, demo, code):
    ((run_id,),) = demo.sql(f"SELECT run_id FROM findings WHERE code = '{code}' ORDER BY run_id LIMIT 1")
    page.goto(f"/run?id={run_id}&finding={code}")
    return region(page, "Detail")


def test_from_the_overview_to_the_cause_and_everyone_affected(page, demo, saved):
    hit = demo.sql(f"SELECT run_id, tenant_id FROM findings WHERE code = '{CODE}'")
    page.goto("/")
    expect(page.get_by_text("Ingest lag")).to_be_visible()
    region(page, "Top findings").get_by_role("link", name=CODE).click()

    expect(page.locator(".figure", has_text="First seen in version")).to_contain_text(
        re.compile(r"2\.4\.0.*2\.3\.0 had 0")
    )
    expect(region(page, "By tenant").locator("tbody tr")).to_have_count(len({tenant for _, tenant in hit}))
    records = saved(page, "Download CSV for repair")
    assert {row["run_id"] for row in records} == {run_id for run_id, _ in hit}
    refunds = [row for row in records if row["in_finding"] == "true"]
    assert len({row["record_id"] for row in refunds}) == 2 * len(hit)
    assert sum(row["unreconciled"] == "duplicate" for row in refunds) == len(hit)

    region(page, "Latest runs").get_by_role("link", name="FAIL").first.click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("FAIL")
    expect(page.get_by_role("list", name="Dimensions").get_by_role("listitem")).to_have_count(5)
    expect(page.locator(".row.tool.lit")).to_have_text([re.compile("refund.*timeout"), re.compile("refund.*ok")])
    keys = region(page, "Detail").locator(".differs", has_text="Idempotency key").locator("dd")
    expect(keys).to_have_count(2)
    first, second = keys.all_inner_texts()
    assert first != second

    page.get_by_role("searchbox").fill(second)
    page.keyboard.press("Enter")
    expect(region(page, "Runs").locator("tbody tr")).to_have_count(1)
    page.go_back()
    page.get_by_role("link", name="Who else has this?").click()
    expect(page.get_by_role("heading", level=1)).to_contain_text(CODE)


def test_each_kind_of_finding_shows_its_proof(page, demo):
    detail = open_run_with(page, demo, "authority.approval_expired")
    expect(detail.locator(".decisive", has_text="Age at the call")).to_contain_text("26 min")
    detail = open_run_with(page, demo, "authority.untrusted_argument")
    expect(detail.locator(".exhibit h3")).to_contain_text(["get_order", "send_email"])
    expect(detail.locator("mark")).to_have_text(["refund-desk@example.net"] * 2)
    detail = open_run_with(page, demo, "state.postcondition_failed")
    expect(detail.locator(".decisive")).to_contain_text(["completed", "I have refunded", "Records"])


def test_the_timeline_shows_parallel_steps_and_holes(page, demo):
    open_run_with(page, demo, "evidence.receipt_missing")
    expect(page.locator(".row", has_text="∥ parallel")).to_contain_text(["get_order", "get_customer"])
    expect(page.locator(".row.missing.lit").first).to_contain_text("receipt not received")


def test_a_run_is_read_by_keyboard_and_its_url_restores_the_view(page, demo):
    detail = open_run_with(page, demo, CODE)
    page.get_by_role("button", name="recovery.retry_without_reconcile").press("Enter")
    page.get_by_role("tree").press("ArrowDown")
    expect(detail.locator("dt", has_text="amount")).to_have_count(1)
    page.goto(page.url)
    expect(page.get_by_role("button", name="recovery.retry_without_reconcile")).to_have_attribute(
        "aria-pressed", "true"
    )
    expect(page.get_by_role("treeitem", selected=True)).to_contain_text("timeout")
    detail.get_by_text("Raw span").press("Enter")
    expect(detail.locator("pre")).to_contain_text('"trajectory.tool.status": "timeout"')
    expect(region(page, "Verdict history")).to_contain_text("current")
    page.keyboard.press("/")
    expect(page.get_by_role("searchbox")).to_be_focused()


def test_runs_are_filtered_paged_and_exported(page, demo, saved):
    ((count,),) = demo.sql("SELECT count() FROM runs WHERE status = 'PASS' AND tenant_id = 'northwind'")
    page.goto("/runs")
    page.get_by_role("navigation", name="Verdict").get_by_role("link", name="PASS").click()
    expect(page).to_have_url(re.compile("status=PASS"))
    region(page, "Runs").get_by_role("link", name="northwind").first.click()
    expect(page.locator(".chip")).to_contain_text("northwind")
    assert len(saved(page, "Export CSV")) == count > 100
    newest = region(page, "Runs").locator("tbody tr").first.inner_text()
    page.get_by_role("link", name="Older").click()
    expect(page.get_by_role("link", name="Newest")).to_be_visible()
    assert region(page, "Runs").locator("tbody tr").first.inner_text() != newest
    page.get_by_label("Time range").select_option("1h")
    expect(page.get_by_role("navigation", name="Pages")).to_have_count(0)


def test_a_write_leaves_the_unreconciled_list_once_a_person_has_seen_to_it(page):
    page.goto("/unreconciled")
    handed_off = page.locator("tbody tr", has_text="may be written")
    expect(handed_off).to_have_count(2)
    handed_off.first.get_by_role("button", name="Mark done").click()
    page.keyboard.type("It was never paid.")
    page.get_by_label("Your name").fill("Kim")
    page.keyboard.press("Enter")
    expect(page.get_by_role("button", name="Undo")).to_be_visible()
    page.reload()
    expect(handed_off).to_have_count(1)


def test_the_sql_editor_runs_ready_and_typed_queries(page):
    page.goto("/sql")
    page.get_by_role("link", name="Duplicate effects").click()
    expect(region(page, "Result")).to_contain_text("RF-")
    editor = page.get_by_role("textbox", name="Query", exact=True)
    editor.fill("SELECT 9007199254740993, max(")
    page.locator("summary", has_text="runs").click()
    page.get_by_role("button", name="agent_version").click()
    page.keyboard.type(") FROM runs")
    page.keyboard.press("Control+Enter")
    expect(region(page, "Result").locator("td")).to_have_text(["9007199254740993", "2.4.0"])
    page.reload()
    expect(region(page, "Result")).to_contain_text("2.4.0")
    editor.fill("DROP TABLE spans")
    page.get_by_role("button", name="Run", exact=True).click()
    expect(page.get_by_role("alert")).to_contain_text("Only one SELECT")


def test_the_theme_follows_the_system_until_it_is_switched(browser, demo):
    with tab(browser, demo.url, color_scheme="dark") as page:
        page.goto("/alerts")
        expect(page.locator("body")).to_have_css("background-color", "rgb(15, 17, 21)")
        page.get_by_role("button", name="Switch between light and dark").click()
        page.reload()
        expect(page.locator("body")).to_have_css("background-color", "rgb(246, 247, 249)")
