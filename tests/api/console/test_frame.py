"""What all pages share: Back, live redraws, errors, keys and narrow screens."""

import re

import pytest
from playwright.sync_api import expect

from support.browser import clipped_controls, tab
from support.runs import OMIT, SHOP_POLICY, RunBuilder, to_otlp_json
from support.server import serving
from support.stores import paying
from tracegrade.access.keys import Keys
from tracegrade.api.console import PAGES
from tracegrade.common.data_folder import DataFolder


@pytest.fixture
def page(browser, demo):
    with tab(browser, demo.url) as page:
        yield page


def heading(page, name):
    return page.get_by_role("heading", name=name, level=1)


def test_back_gives_the_right_page_after_the_skip_link(page):
    page.goto("/runs")
    expect(heading(page, "Runs")).to_be_visible()
    page.get_by_role("link", name="Skip to the content").press("Enter")
    expect(page.locator("main")).to_be_focused()
    page.get_by_role("link", name="SQL", exact=True).click()
    expect(heading(page, "SQL")).to_be_visible()
    page.go_back()
    expect(heading(page, "Runs")).to_be_visible()


def test_back_keeps_typed_text_and_the_scroll_position(page):
    page.goto("/runs")
    page.get_by_label("Filter value").fill("half a thou")
    row = page.locator("tbody a.primary").last
    row.scroll_into_view_if_needed()
    position = page.evaluate("scrollY")
    assert position > 0
    row.click()
    expect(page.get_by_role("region", name="Verdict", exact=True)).to_be_visible()
    page.go_back()
    expect(page.get_by_label("Filter value")).to_have_value("half a thou")
    assert page.evaluate("scrollY") == position
    page.get_by_role("link", name="SQL", exact=True).click()
    page.get_by_label("Query").fill("SELECT 'not run yet'")
    page.get_by_role("link", name="Overview").click()
    expect(heading(page, "Overview")).to_be_visible()
    page.go_back()
    expect(page.get_by_label("Query")).to_have_value("SELECT 'not run yet'")


def test_a_key_typed_into_a_ready_query_is_used_by_run(page, demo):
    ((key,),) = demo.sql(
        "SELECT idempotency_key FROM steps WHERE idempotency_key != '' GROUP BY 1 HAVING count() = 1 LIMIT 1"
    )
    page.goto("/sql?ready=under-key")
    result = page.get_by_role("region", name="Result")
    expect(result).to_contain_text("Type a key")
    page.get_by_role("button", name="Run", exact=True).click()
    expect(result).to_contain_text("0 rows")
    page.get_by_label("key", exact=True).fill(f" {key} ")
    page.get_by_role("button", name="Run", exact=True).click()
    expect(result).to_contain_text("1 row in")
    expect(page.get_by_label("Query")).to_have_value(re.compile(re.escape(key)))
    page.goto("/sql?ready=waived")
    page.get_by_label("hours").fill("a day")
    page.keyboard.press("Enter")
    expect(result).to_have_text("Hours must be a whole number below 100,000.")


def test_any_column_of_run_ids_links(page):
    page.goto("/sql?query=SELECT agent, max(run_id) AS newest, groupArray(2)(run_id) AS some FROM runs GROUP BY agent")
    cells = page.get_by_role("region", name="Result").locator("tbody tr").first.locator("td")
    expect(cells.nth(2).get_by_role("link")).to_have_count(2)
    expect(cells.nth(0).get_by_role("link")).to_have_count(0)
    cells.nth(1).get_by_role("link").click()
    expect(page.get_by_role("region", name="Verdict", exact=True)).to_be_visible()


@pytest.mark.parametrize("url", ["/run?id=nothing", "/runs?since=soon", "/alerts?cursor=x", "/sql?ready=nothing"])
def test_an_error_is_a_sentence(page, url):
    page.goto(url)
    expect(page.get_by_role("alert")).to_have_text(re.compile(r"^[A-Z]\w* \S+ .*\.$"))


@pytest.mark.parametrize("width", [1280, 390])
def test_no_control_is_clipped_or_covered(page, demo, width):
    ((run_id,),) = demo.sql("SELECT run_id FROM runs WHERE has(finding_codes, 'state.duplicate_effect') LIMIT 1")
    queries = {"/run": f"id={run_id}", "/blast-radius": "code=state.duplicate_effect", "/sql": "ready=under-key"}
    page.set_viewport_size({"width": width, "height": 800})
    for path in PAGES:
        page.goto(f"{path}?{queries.get(path, 'since=2020-01-01T00:00:00Z')}")
        expect(page.locator("main:not([aria-busy]) > *").first).to_be_visible()
        assert (path, clipped_controls(page)) == (path, [])
    page.evaluate("document.querySelector('main').style.cssText = 'width: 20px; overflow: clip'")
    assert clipped_controls(page)


def test_a_page_follows_its_key(browser, tmp_path):
    (tmp_path / "policy.yaml").write_text(SHOP_POLICY)
    with serving(tmp_path / "data", "--policy", tmp_path / "policy.yaml") as server, tab(browser, server.url) as first:
        runs = [paying(tenant="north"), paying(tenant="south")]
        server.export(to_otlp_json([span for run in runs for span in run.spans]))
        server.wait_for_verdict(runs[1].trace_id, "PASS")
        first.goto("/sql?query=SELECT tenant_id FROM runs")
        expect(first.locator("tbody tr")).to_have_count(2)
        keys = Keys(DataFolder(tmp_path / "data"))
        kim, lee = keys.create("kim", "reader", "north"), keys.create("lee", "reader", "south")

        def sign_in(page, key):
            page.get_by_label("API key").fill(key)
            page.get_by_label("Stay signed in").check()
            page.get_by_role("button", name="Sign in").click()

        sign_in(first, kim)
        expect(first.locator("tbody tr")).to_have_text(["north"])
        second = first.context.new_page()
        second.goto("/")
        second.get_by_role("button", name="Sign out").click()
        sign_in(second, lee)
        expect(first.locator("#bar")).to_contain_text("lee · south")
        expect(first.locator("tbody tr")).to_have_text(["south"])
        keys.revoke("lee")
        expect(first.get_by_label("API key")).to_be_visible()
        expect(first.locator("body")).not_to_contain_text("south")


def test_an_unsaved_note_does_not_pass_to_the_next_key(browser, tmp_path):
    (tmp_path / "policy.yaml").write_text(SHOP_POLICY)
    with serving(tmp_path / "data", "--policy", tmp_path / "policy.yaml") as server, tab(browser, server.url) as page:
        run = RunBuilder()
        run.pay(status="timeout", receipt=OMIT)
        server.export(to_otlp_json(run.end()))
        keys = Keys(DataFolder(tmp_path / "data"))
        page.goto("/unreconciled")
        for name in ("kim", "lee"):
            page.get_by_label("API key").fill(keys.create(name, "reviewer", None))
            page.keyboard.press("Enter")
            page.get_by_role("button", name="Mark done").click()
            expect(page.get_by_label("What was done")).to_have_value("")
            page.get_by_label("What was done").fill(f"What {name} thinks")
            page.get_by_role("button", name="Sign out").click()
