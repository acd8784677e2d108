"""Stops, and alerts that are many or cannot be delivered."""

import json
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

from support.browser import clipped_controls, tab
from support.hooks import listening
from support.runs import SHOP_POLICY, RunBuilder, to_otlp_json
from support.server import serving, wait_until
from tracegrade.access.keys import Keys
from tracegrade.common.data_folder import DataFolder


@pytest.fixture
def hook():
    with listening() as hook:
        yield hook


@pytest.fixture
def service(tmp_path, browser, hook):
    (tmp_path / "policy.yaml").write_text(SHOP_POLICY)
    (tmp_path / "criteria.yaml").write_text("stop_conditions: {id: any-critical-finding-of-the-desk, stops: pay}")

    @contextmanager
    def started(*names, **settings):
        alerts = [{"name": name, "url": hook.url, "format": "slack"} for name in names]
        usual = {"policy": "policy.yaml", "settle": 0, "alerts": alerts}
        (tmp_path / "settings.yaml").write_text(json.dumps(usual | settings))
        with (
            serving(tmp_path / "data", "--config", tmp_path / "settings.yaml") as server,
            tab(browser, server.url) as page,
        ):
            yield server, page

    return started


def fail(server, *agents):
    runs = [RunBuilder(attributes={"gen_ai.agent.name": agent}) for agent in agents]
    for run in runs:
        run.call("close_account")
    server.export(to_otlp_json([span for run in runs for span in run.end()]))


def test_an_alert_whose_destination_has_gone_says_so_and_goes_to_its_new_name(service, hook):
    hook.status = 503
    with service("pager") as (server, page):
        fail(server, "clerk")
        page.goto("/")
        expect(page.get_by_role("alert")).to_contain_text("1 alert could not be delivered to pager: HTTP 503.")
    hook.status = 200
    with service() as (server, page):
        page.goto("/")
        expect(page.get_by_role("alert")).to_contain_text("the settings have no destination of this name")
        page.get_by_role("link", name="See which").click()
        expect(page.locator("tbody tr")).to_contain_text(["undeliverable"])
    with service("on-call") as (server, page):
        page.goto("/alerts")
        expect(page.locator("tbody tr")).to_contain_text(["✓deliveredon-call"])
        page.get_by_role("link", name="Overview").click()
        expect(page.get_by_role("region", name="Top findings")).to_be_visible()
        expect(page.get_by_role("alert")).to_have_count(0)
    assert len(hook.taken) == 1


def test_over_a_hundred_alerts_are_paged(service):
    with service("pager") as (server, page):
        fail(server, *(f"agent-{number}" for number in range(103)))
        wait_until(lambda: len(server.http.get("/api/v1/alerts?limit=500").json()) == 103)
        page.goto("/alerts")
        titles = page.locator("tbody a.primary")
        expect(titles).to_have_count(100)
        newest = titles.all_inner_texts()
        page.get_by_role("link", name="Older").click()
        expect(titles).to_have_count(3)
        assert len({*newest, *titles.all_inner_texts()}) == 103
        page.get_by_role("link", name="Overview").click()
        expect(page.get_by_role("region", name="By agent")).to_contain_text("53 more")


def test_a_stop_shows_on_the_overview_and_its_note_outlasts_a_redraw(service, hook, tmp_path):
    hook.status = 503
    with service("pager", canary="criteria.yaml") as (server, page):
        fail(server, "clerk")
        page.goto("/")
        page.get_by_role("link", name="Reconcile and resume").click()
        stop = page.get_by_role("region", name="Stopped:")
        stop.get_by_label("Why it is safe").press_sequentially("rolled")
        fail(server, "clerk")
        expect(stop).to_contain_text("Breached by 2 runs")
        page.keyboard.type(" back")
        expect(stop.get_by_label("Why it is safe")).to_have_value("rolled back")
        page.route("**/stops/resume", lambda route: route.abort())
        stop.get_by_role("button", name="Resume").click()
        expect(page.get_by_text("The service does not answer.")).to_be_visible()
        fail(server, "clerk")
        expect(stop).to_contain_text("Breached by 3 runs")
        expect(stop.get_by_label("Why it is safe")).to_have_value("rolled back")
        for width in (1280, 390):
            page.set_viewport_size({"width": width, "height": 800})
            assert clipped_controls(page) == []

        key = Keys(DataFolder(tmp_path / "data")).create("kim", "reviewer", "south")
        page.get_by_label("API key").fill(key)
        page.keyboard.press("Enter")
        page.get_by_role("link", name="Overview").click()
        expect(page.get_by_role("alert")).to_contain_text(["gateways refuse pay", "Alerts cannot be delivered"])
        expect(page.locator("main")).not_to_contain_text("pager")
