"""The Rules page: what is in force, what came of it, and the regrade after a first policy."""

import json

import pytest
import yaml
from playwright.sync_api import expect

from support.browser import clipped_controls, tab
from support.runs import OMIT, SHOP_POLICY, RunBuilder, to_otlp_json
from support.server import bearer, serving, wait_until
from support.threaded_command import tracegrade
from tracegrade.access.keys import Keys
from tracegrade.common.data_folder import DataFolder

ROLES = {
    "admin": ("admin", None),
    "reader": ("reader", None),
    "south": ("admin", "south"),
    "gateway": ("gateway", None),
}
POLICY = yaml.safe_load(SHOP_POLICY) | {"version": "3", "match": {"agent": "clerk"}}
POLICY["tools"]["pay"]["rules"] += [
    {"id": "small", "expect": "args.amount < 50", "severity": "warning"},
    {"id": "north_cap", "when": "run.tenant_id == 'north'", "expect": "args.amount < 5000"},
]
POLICY["waivers"] = [
    {
        "code": "authority.own_invoice",
        "owner": "kim {a:String}",
        "reason": "north shares them",
        "expires": "2099-01-31",
    },
    {"tool": "mail", "owner": "lee", "reason": "long ago", "expires": "2020-01-31"},
]
OTHER = {
    "name": "north-bank",
    "match": {"agent": "teller"},
    "oracle": {"http": "http://127.0.0.1:9/{task_id}?key=hunter2", "headers": {"Authorization": "Bearer hunter2"}},
    "tools": {"wire": {"effect": "write"}},
}


def payment(tenant="north", *, owner="U-1", is_checked=True, attributes=None, at=0, **options):
    run = RunBuilder(attributes={"trajectory.tenant.id": tenant} | (attributes or {}), at=at)
    if is_checked:
        run.checks(owner=owner)
    run.pay(**options)
    for span in run.spans:
        if "trajectory.authorization.resource_tenant" in span.attributes:
            span.attributes["trajectory.authorization.resource_tenant"] = tenant
    return run.end()


def send(server, *runs):
    ((before,),) = server.sql("SELECT count() FROM verdicts")
    server.export(to_otlp_json([span for run in runs for span in run]), server.keys["gateway"])
    wait_until(lambda: server.sql("SELECT count() FROM verdicts") == [[before + len(runs)]])


def keys_in(data):
    return {name: Keys(DataFolder(data)).create(name, *rest) for name, rest in ROLES.items()}


def signed_in(page, key, path="/rules"):
    page.add_init_script(f"sessionStorage.setItem('tracegrade.key', {json.dumps(key)})")
    page.goto(path)


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rules")
    (policy := folder / "policy.yaml").write_text(yaml.safe_dump_all([POLICY, OTHER]))
    keys = keys_in(folder / "data")
    with serving(folder / "data", "--policy", policy, "--settle", 0, key=keys["admin"]) as server:
        server.keys, server.policy = keys, policy
        hidden = {"gen_ai.tool.call.arguments": OMIT}
        unseen = RunBuilder()
        unseen.checks()
        unseen.pay(attributes=hidden)
        runs = [payment(), payment(amount=60), payment(amount=200), payment(amount=300), payment(owner="U-2")]
        send(server, *runs, unseen.end(), payment("south", amount=400))
        yield server


def row(page, card, code):
    return page.get_by_role("region", name=card).get_by_role("row").filter(has_text=code).get_by_role("cell")


@pytest.mark.parametrize("width", [1280, 390])
def test_each_count_opens_its_runs(browser, shop, width):
    with tab(browser, shop.url, viewport={"width": width, "height": 800}) as page:
        signed_in(page, shop.keys["reader"])
        policy = page.get_by_role("region", name="Policy shop")
        expect(policy).to_contain_text("version 3")
        policy.locator("summary").click()
        expect(policy.get_by_text("A person must approve it at most")).to_contain_text("when args.amount > 100")
        expect(row(page, "How often", "authority.scope_missing").nth(1)).to_have_text("never")
        expect(row(page, "Waivers", "mail").last).to_contain_text("expired")
        expect(row(page, "Waivers", "own_invoice").last).to_contain_text("2099-01-31")
        expect(page.get_by_role("region", name="The doctor's advice")).to_contain_text("from 7 runs")
        expect(page.get_by_role("region", name="Regrade")).to_have_count(0)
        assert clipped_controls(page) == []
        for card, code, column, count in (
            ("How often", "authority.approval_missing", 1, 3),
            ("How often", "authority.north_cap", 2, 1),
            ("How often", "authority.own_invoice", 3, 1),
            ("Tried rules", "authority.small", 1, 4),
            ("Tried rules", "authority.small", 2, 1),
            ("Tried rules", "authority.small", 3, 2),
            ("Waived in this time", "authority.own_invoice", 2, 1),
        ):
            expect(cell := row(page, card, code).nth(column)).to_have_text(str(count))
            cell.get_by_role("link").click()
            expect(page.get_by_role("region", name="Runs").locator("tbody tr")).to_have_count(count)
            page.get_by_role("link", name="All rules").click()


def test_the_advice_is_the_doctors_and_the_page_does_not_wait_for_it(browser, shop):
    flags = ["--policy", shop.policy, "--url", shop.url, "--key", shop.keys["reader"], "--format", "json"]
    said = json.loads(tracegrade("doctor", *flags).out)["agents"]
    assert shop.http.get("/api/v1/rules/doctor").json()["agents"] == said
    with tab(browser, shop.url) as page:
        held = []
        page.route("**/rules/doctor*", lambda route: held.append(route))
        with page.expect_request("**/rules/doctor*"):
            signed_in(page, shop.keys["reader"])
        expect(row(page, "How often", "authority.north_cap").nth(2)).to_have_text("1")
        expect(advice := page.get_by_role("region", name="The doctor's advice")).to_contain_text("Reading the newest")
        held[0].continue_()
        expect(advice).to_contain_text(said[0]["advice"][0]["title"].replace("`", ""))


def test_no_key_sees_a_secret_and_a_tenants_key_sees_nothing_of_another(browser, shop):
    def seen(who, **parameters):
        routes = ("", "/counts", "/undecided", "/doctor", "/outdated")
        headers = bearer(shop.keys[who])
        replies = [shop.http.get(f"/api/v1/rules{route}", params=parameters, headers=headers) for route in routes]
        parameters |= {"rule": "authority.approval_missing", "result": "fired"}
        replies.append(shop.http.get("/api/v1/rules/runs", params=parameters, headers=headers))
        return "\n".join(reply.raise_for_status().text for reply in replies)

    theirs = ("north", "kim", "lee", "teller")
    assert [word for word in (*theirs, "hunter2", "PIN-") if word in seen("admin")] == [*theirs]
    assert [word for word in theirs if word in seen("south") + seen("south", tenant_id="north")] == []
    with tab(browser, shop.url) as page:
        signed_in(page, shop.keys["south"])
        expect(row(page, "How often", "authority.approval_missing").nth(1)).to_have_text("1")
        expect(page.get_by_role("region", name="Policy shop")).to_contain_text("only a key without a tenant")


def test_a_policy_that_does_not_load_is_said(browser, shop):
    shop.policy.write_text("tools: {pay: {effect: wrote}}")
    wait_until(lambda: shop.http.get("/api/v1/rules").json()["error"])
    with tab(browser, shop.url) as page:
        signed_in(page, shop.keys["reader"])
        expect(page.get_by_role("alert")).to_contain_text("the last good rules stay in force")
        expect(page.get_by_role("region", name="Policy shop")).to_be_visible()
    assert "policy.yaml" not in shop.http.get("/api/v1/rules", headers=bearer(shop.keys["south"])).text


def test_after_a_first_policy_an_admin_regrades(browser, tmp_path):
    keys, task = keys_in(data := tmp_path / "data"), {"trajectory.task.id": "T-1"}
    with serving(data, "--settle", 0, key=keys["admin"]) as server, tab(browser, server.url) as page:
        server.keys = keys
        send(server, payment(attributes=task), payment("south"))
        send(server, *(payment() for _ in range(205)), payment(attributes=task, at=60_000, record="P-2"))
        signed_in(page, keys["admin"])
        expect(page.get_by_role("region", name="No policy")).to_contain_text("tracegrade policy init")
        assert server.http.post("/api/v1/rules/regrade", json={}).status_code == 409
    (policy := tmp_path / "policy.yaml").write_text(SHOP_POLICY)
    with serving(data, "--policy", policy, "--settle", 0, key=keys["admin"]) as server:
        replies = [
            server.http.post("/api/v1/rules/regrade", json={}, headers=bearer(keys[n])) for n in ("reader", "south")
        ]
        assert replies[0].status_code == 403
        assert replies[1].json()["moves"] == [{"before": "INCONCLUSIVE", "after": "PASS", "runs": 1}]
        with tab(browser, server.url) as page:
            signed_in(page, keys["reader"])
            expect(offer := page.get_by_role("region", name="Regrade")).to_contain_text("the role admin")
            expect(offer.get_by_role("button")).to_have_count(0)
        with tab(browser, server.url, viewport={"width": 390, "height": 800}) as page:
            signed_in(page, keys["admin"])
            expect(offer := page.get_by_role("region", name="Regrade")).to_contain_text("were graded with no policy")
            assert clipped_controls(page) == []
            held = []
            page.route("**/rules/regrade", lambda route: held.append(route) if held else held.append(route.continue_()))
            offer.get_by_role("button", name="Regrade 207 runs").click()
            expect(offer.get_by_role("status")).to_contain_text("Regraded 201 of 207 runs")
            wait_until(lambda: offer.count() and len(held) == 2)
            held[1].continue_()
            expect(offer.get_by_role("status")).to_have_text("Regraded 207 runs. 207 verdicts changed.")
            expect(offer).to_contain_text("FAIL 1 run")
            expect(row(page, "How often", "state.duplicate_effect").nth(1)).to_have_text("1")
        assert server.http.get("/api/v1/rules/outdated").json()["runs"] == 0
