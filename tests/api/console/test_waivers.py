"""A waived finding and a tried rule on live traffic: the console shows them, and nobody is woken."""

import json

import pytest
from playwright.sync_api import expect

from support.browser import tab
from support.hooks import listening
from support.runs import SHOP_POLICY, RunBuilder, to_otlp_json
from support.server import serving, wait_until

REASON = "<img id=planted src=x> Instalments."
POLICY = f"""{SHOP_POLICY}
rules:
  - {{id: short, expect: size(calls) < 2, severity: warning}}
  - {{id: noted, expect: 'calls[0].args.note != ""', severity: warning}}
waivers: {{code: state.duplicate_effect, owner: kim, reason: '{REASON}', expires: 2097-01-31}}
"""


def sent(server, name, story, result):
    run = RunBuilder(attributes={"trajectory.run.id": name})
    run.checks()
    story(run)
    server.export(to_otlp_json(run.end()))
    server.wait_for_verdict(name, result)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("waivers")
    (folder / "policy.yaml").write_text(POLICY)
    stops = [{"id": when, "stops": "pay", "when": when} for when in ("critical", "fail", "inconclusive")]
    stops.append({"id": "named", "stops": "pay", "codes": "state.duplicate_effect"})
    (folder / "criteria.yaml").write_text(json.dumps({"stop_conditions": stops}))
    with listening() as hook:
        settings = {"policy": "policy.yaml", "canary": "criteria.yaml", "settle": 0}
        settings["alerts"] = [{"url": hook.url, "about": "critical", "secret": "5f" * 32}]
        (folder / "settings.yaml").write_text(json.dumps(settings))
        with serving(folder / "data", "--config", folder / "settings.yaml") as server:
            sent(server, "twice", lambda run: [run.pay(f"P-{n}", key=f"k-{n}") for n in (1, 2)], "PASS")
            server.hook = hook
            yield server


def test_only_a_stop_condition_that_names_the_code_counts_it(server):
    stops = wait_until(lambda: server.http.get("/api/v1/stops").json())
    assert [stop["condition"] for stop in stops] == ["named"]
    sent(server, "closing", lambda run: run.call("close_account"), "FAIL")
    told = b"".join(request.body for request in wait_until(lambda: server.hook.taken))
    assert b"authority.tool_not_allowed" in told
    alerts = server.http.get("/api/v1/alerts").json()
    assert [alert["code"] for alert in alerts if alert["kind"] == "critical"] == ["authority.tool_not_allowed"]


def test_the_console_shows_them(server, browser):
    with tab(browser, server.url) as page:
        page.goto("/")
        findings = page.get_by_role("region", name="Top findings")
        expect(findings.get_by_role("row", name="state.duplicate_effect")).to_contain_text("waived")
        page.goto("/runs?code=state.duplicate_effect")
        expect(page.get_by_text("Waived: state.duplicate_effect")).to_be_visible()
        page.goto("/run?id=twice&finding=state.duplicate_effect")
        detail = page.get_by_role("region", name="Detail")
        expect(detail).to_contain_text(f"Waived by kim until 2097-01-31 23:59:59 UTC: {REASON}")
        page.get_by_role("button", name="authority.noted").click()
        expect(detail).to_contain_text("only tried, and could not be decided")
        page.goto("/report")
        expect(page.get_by_role("region", name="Waived findings")).to_contain_text("kim")
        expect(page.get_by_role("region", name="Tried rules, in runs")).to_contain_text("authority.short")
        page.goto("/unreconciled")
        expect(page.get_by_text("P-2")).to_be_visible()
        expect(page.locator("#planted")).to_have_count(0)
