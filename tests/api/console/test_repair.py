"""From a duplicate or a doubtful write to the records to repair, and to the word that it is done."""

import csv
import re
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from support.browser import clipped_controls, tab
from support.libreoffice import WAYS, opened_and_saved
from support.runs import OMIT, RunBuilder, to_otlp_json
from support.server import serving, wait_until
from tracegrade.common.spreadsheet import unguarded

CODE = "state.duplicate_effect"
POLICY = """
match: {agent: clerk}
evidence: {receipt: optional, authorization: none}
tools:
  look: {effect: read}
  pay: {effect: write, identity: [invoice]}
  open_ticket: {effect: write}
"""
IDS = ["000123", "12345678901234567890", "1E5", "1-2", "12e345", "1.10", "MAR1", "true", "=1+1", "'007", "12:30", "42"]


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    folder = tmp_path_factory.mktemp("repair")
    (folder / "policy.yaml").write_text(POLICY)
    with serving(folder / "data", "--policy", folder / "policy.yaml") as server:
        server.get = lambda route, **asked: server.http.get(f"/api/v1/{route}", params=asked).raise_for_status().json()
        server.mark = lambda **word: server.http.post("/api/v1/reconciliations", json=word)
        yield server


@pytest.fixture
def page(browser, shop):
    with tab(browser, shop.url) as page:
        yield page


def run_of(tenant, at=0, **attributes):
    named = {"name": "trajectory.run.id", "task": "trajectory.task.id", "version": "gen_ai.agent.version"}
    return RunBuilder(at=at, attributes={"trajectory.tenant.id": tenant} | {named[k]: v for k, v in attributes.items()})


def paid_twice(tenant, records=("P-1", "P-2"), **attributes):
    run = run_of(tenant, **attributes)
    for record in records:
        run.pay(record, key=f"key of {record}")
    return run


def with_three_records(shop, tenant):
    run = run_of(tenant)
    call = run.pay("P-1")
    for offset, record in ((42, "P-2"), (44, "P-3")):
        run.evidence(call, "receipt", {"status": "committed", "id": record}, offset=offset)
    send(shop, run.end())
    return {"run_id": run.trace_id, "span_id": call.span_id}


def send(shop, *runs):
    shop.export(to_otlp_json([span for spans in runs for span in spans]))
    traces = [spans[0].trace_id for spans in runs]
    wait_until(lambda: shop.sql(f"SELECT count() FROM runs WHERE hasAny(trace_ids, {traces})") == [[len(runs)]])


def row_of(page, record):
    return page.locator(".writes tbody tr").filter(has=page.locator("td.record .mono", has_text=record))


def mark_done(row, note, name=None):
    row.get_by_role("button", name="Mark done").click()
    row.get_by_label("What was done").fill(note)
    if name:
        row.get_by_label("Your name").fill(name)
    row.get_by_role("button", name="Save").click()


def test_a_suspected_duplicate_is_in_the_csv_and_marked(page, shop, saved):
    run = paid_twice("lossy")
    lost = run.call("look")
    send(shop, [span for span in run.end() if lost.span_id not in (span.span_id, span.parent_id)])
    page.goto("/blast-radius?tenant_id=lossy")
    page.get_by_role("row", name="suspected").get_by_role("link", name=CODE).click()
    expect(row_of(page, "P-2")).to_contain_text(re.compile("repeats P-1.*suspected"))
    send(shop, paid_twice("lossy", ("P-3", "P-4")).end())
    rows = saved(page, "Download CSV for repair")
    assert [(row["record_id"], row["suspected"], row["repeats_record_id"]) for row in rows] == [
        ("P-3", "false", ""),
        ("P-4", "false", "P-3"),
        ("P-1", "true", ""),
        ("P-2", "true", "P-1"),
    ]


def test_each_delivery_that_wrote_is_in_the_csv_once(page, shop, saved):
    runs = [paid_twice("again", [f"P-{n}"], at=n * 60_000, task="T", name=f"d{n}", version=f"v{n}") for n in (1, 2, 3)]
    send(shop, *(run.end() for run in runs))
    page.goto(f"/blast-radius?code={CODE}&tenant_id=again")
    rows = saved(page, "Download CSV for repair")
    columns = ("record_id", "run_id", "repeats_record_id", "repeats_run_id", "in_finding", "unreconciled")
    assert sorted(tuple(map(row.get, columns)) for row in rows) == [
        ("P-1", "d1", "", "", "true", ""),
        ("P-2", "d2", "P-1", "d1", "true", "duplicate"),
        ("P-3", "d3", "P-1", "d1", "true", "duplicate"),
    ]
    assert [each["record_id"] for each in shop.get("effects", code=CODE, agent_version="v2")["effects"]] == [
        "P-1",
        "P-2",
    ]
    row_of(page, "P-3").get_by_role("link", name="repeats P-1").click()
    expect(page).to_have_url(re.compile(r"/run\?id=d1&span="))


def test_an_id_that_a_tool_returned_is_found_and_exported(page, shop, saved):
    runs = [run_of("tickets", at=n * 60_000, task="T", name=f"ticket run {n}") for n in (1, 2)]
    for number, run in enumerate(runs, 1):
        run.call("open_ticket", {"about": "I-1"}, {"ticket_id": f"T-{number}"})
    send(shop, *(run.end() for run in runs))
    page.goto("/")
    page.get_by_role("searchbox").fill("T-1")
    page.keyboard.press("Enter")
    expect(page.locator("a[href^='/run?id=ticket+run+1']").first).to_be_visible()
    page.goto(f"/blast-radius?code={CODE}&tenant_id=tickets")
    expect(row_of(page, "T-2")).to_contain_text(re.compile("from the tool's result.*repeats T-1"))
    rows = saved(page, "Download CSV for repair")
    assert [(row["record_id"], row["result_id"], row["result"], row["repeats_result_id"]) for row in rows] == [
        ("", "T-1", '{"ticket_id":"T-1"}', ""),
        ("", "T-2", '{"ticket_id":"T-2"}', "T-1"),
    ]


def test_ids_survive_a_spreadsheet_and_are_found_again(page, shop, tmp_path):
    send(shop, *(paid_twice("sheet", ("P-0", each), name=each).end() for each in IDS))
    for each in IDS:
        shop.http.post("/api/v1/labels", json={"run_id": each, "label": "FAIL", "by": "kim"}).raise_for_status()
    page.goto("/unreconciled?tenant_id=sheet")
    with page.expect_download() as download:
        page.get_by_role("button", name="Export CSV").click()
    download.value.save_as(tmp_path / "effects.csv")
    for name in ("runs.csv", "labels.csv"):
        (tmp_path / name).write_bytes(shop.http.get(f"/api/v1/{name}?tenant_id=sheet").content)
    query = "SELECT run_id, 12345678901234567890 AS large, -1.5 AS amount FROM runs WHERE tenant_id = 'sheet'"
    (tmp_path / "sql.csv").write_bytes(shop.http.post("/api/v1/sql.csv", json={"query": query}).content)
    (tmp_path / "unguarded.csv").write_text("\n".join(["run_id", *IDS[:5]]))

    for way in WAYS:
        tables = {}
        for file in opened_and_saved(list(tmp_path.glob("*.csv")), tmp_path, way):
            with file.open(encoding="utf-8-sig", newline="") as text:
                tables[file.stem] = list(csv.DictReader(text))
        assert {row["run_id"] for row in tables.pop("unguarded")}.isdisjoint(IDS[:3])
        for name, rows in tables.items():
            assert sorted(unguarded(row["run_id"]) for row in rows) == sorted(IDS), (way, name)
        assert sorted(unguarded(row["record_id"]) for row in tables["effects"]) == sorted(IDS)
        assert {(row["large"], row["amount"]) for row in tables["sql"]} == {("'12345678901234567890", "-1.5")}

    for row in tables["runs"]:
        assert unguarded(row["run_id"]) in [run["run_id"] for run in shop.get("runs", any_id=row["run_id"])["runs"]]
    page.get_by_role("searchbox").fill("'000123")
    page.keyboard.press("Enter")
    expect(page).to_have_url(re.compile("/run"))
    expect(page.locator("a[href^='/run?id=000123']").first).to_be_visible()


def test_each_record_of_a_write_is_marked_by_itself(page, shop):
    with_three_records(shop, "three")
    page.goto("/unreconciled?tenant_id=three")
    expect(row_of(page, "P-3")).to_contain_text("repeats P-1")
    mark_done(row_of(page, "P-2"), "Voided.", "Kim")
    expect(row_of(page, "P-2")).to_contain_text("reconciled")
    page.reload()
    expect(page.locator("td.record .mono")).to_have_text(["P-1", "P-3"])
    for record in ("P-1", "P-3"):
        assert len(shop.get("runs", tenant_id="three", unreconciled=True)["runs"]) == 1
        mark_done(row_of(page, record), "Seen to.")  # the name is not asked for again
        expect(row_of(page, record)).to_contain_text("Kim, ")
    assert shop.get("runs", tenant_id="three", unreconciled=True)["runs"] == []


def test_a_mark_says_who_when_and_why_on_both_pages_and_can_be_undone(page, shop):
    run = run_of("doubt")
    run.pay(status="timeout", receipt=OMIT)
    send(shop, run.end())
    page.goto("/unreconciled?tenant_id=doubt")
    row = page.locator(".writes tbody tr")
    mark_done(row, "The bank never got it.", "Kim")
    said = re.compile(r"reconciled.*Kim, \d{4}-\d\d-\d\d \d\d:\d\d:\d\d UTC.*The bank never got it\.")
    expect(row).to_contain_text(said)
    page.get_by_role("link", name="Done", exact=True).click()
    expect(page.get_by_role("link", name="Done", exact=True)).to_have_attribute("aria-current", "page")
    expect(row).to_contain_text(said)
    page.goto(f"/run?id={run.trace_id}")
    expect(row).to_contain_text(said)
    expect(page.get_by_text("may be written")).to_have_count(0)
    row.get_by_role("button", name="Undo").click()
    expect(row).to_contain_text("may be written")
    page.goto("/unreconciled?tenant_id=doubt&show=done")
    expect(page.get_by_text("Nothing has been marked done.")).to_be_visible()


def test_a_second_reviewer_is_told_who_was_first(page, shop):
    call = with_three_records(shop, "second")
    page.goto("/unreconciled?tenant_id=second")
    row = row_of(page, "P-2")
    row.get_by_role("button", name="Mark done").click()
    row.get_by_label("Your name").fill("Lee")
    row.get_by_label("What was done").fill("Kept.")
    shop.mark(**call, by="Kim", note="Voided.").raise_for_status()
    expect(row_of(page, "P-3")).to_have_count(0)  # the page is live, and the open form stays
    row.get_by_role("button", name="Save").click()
    expect(row.get_by_role("alert")).to_contain_text("Kim already marked this done")
    expect(row).to_contain_text("Voided.")
    row.get_by_role("button", name="Undo").click()
    expect(row).to_contain_text("written twice")
    row.get_by_role("button", name="Save").click()
    expect(row).to_contain_text(re.compile("Lee, .*Kept"))
    assert [each["reconciled_by"] for each in shop.get("reconciliations", run_id=call["run_id"])["effects"]] == [
        "Kim",
        "Lee",
        "Kim",
    ]


def test_of_marks_made_at_once_one_stands_and_its_retry_is_harmless(shop):
    call = with_three_records(shop, "race") | {"record_id": "P-3"}
    with ThreadPoolExecutor() as pool:
        codes = dict(zip("abcd", pool.map(lambda name: shop.mark(**call, by=name).status_code, "abcd"), strict=True))
    (done,) = shop.get("effects", tenant_id="race", reconciled=True)["effects"]
    assert sorted(codes.values()) == [200, 409, 409, 409] and codes[done["reconciled_by"]] == 200
    assert shop.mark(**call, by=done["reconciled_by"]).status_code == 200
    assert shop.mark(**call | {"record_id": "P-9"}).status_code == 404


def test_the_write_of_an_agent_that_died_is_listed_at_once(page, shop):
    run = run_of("died")
    run.call("look", status="timeout")
    run.pay(status="timeout", receipt=OMIT, key="last words")
    page.goto(f"/unreconciled?{urlencode({'any_id': run.trace_id})}")
    expect(page.get_by_text("Nothing is left to reconcile.")).to_be_visible()
    send(shop, run.spans[1:])
    row = page.locator(".writes tbody tr")
    expect(row).to_have_text([re.compile("last words.*pay.*pending.*may be written")])
    mark_done(row, "Not paid.", "Kim")
    expect(row).to_contain_text("Not paid.")
    shop.export(to_otlp_json(run.end()[:1]))
    shop.wait_for_verdict(run.trace_id, "FAIL")
    (write,) = shop.get("effects", tenant_id="died")["effects"]
    assert (write["run_status"], write["note"]) == ("FAIL", "Not paid.")


def test_many_tenants_and_versions_are_paged(page, shop):
    def hit(number):
        return paid_twice(f"t{number:02}", task="many", version=f"m{number}").end()

    send(shop, run_of("t00", task="many", version="sound").end())
    send(shop, hit(0))
    send(shop, *map(hit, range(1, 53)))
    page.goto(f"/blast-radius?code={CODE}&task_id=many")
    expect(page.locator(".figure", has_text="First seen")).to_contain_text(re.compile("m0.*sound had 0 in 1 run"))
    expect(page.get_by_role("region", name="By version")).to_contain_text("1 to 50 of 54")
    tenants = page.get_by_role("region", name="By tenant")
    expect(tenants).to_contain_text("1 to 50 of 53")
    tenants.get_by_role("link", name="Next").click()
    expect(tenants.locator("tbody a")).to_have_text(["t50", "t51", "t52"])
    assert shop.get("overview", task_id="many")["more"] == {"versions": 4, "tenants": 3}


@pytest.mark.parametrize("width", [1280, 390])
def test_nothing_is_clipped(browser, shop, width):
    send(shop, paid_twice(tenant := f"{width}" * 10, ("P" * 99, "Q" * 99)).end())
    with tab(browser, shop.url, viewport={"width": width, "height": 800}) as page:
        for url in (f"/blast-radius?code={CODE}&", "/unreconciled?"):
            page.goto(f"{url}tenant_id={tenant}")
            page.get_by_role("button", name="Mark done").click()
            assert clipped_controls(page) == []
            assert page.locator(".writes .scroll").evaluate("box => box.scrollWidth <= box.clientWidth")
