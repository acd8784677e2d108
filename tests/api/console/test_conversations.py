"""The pages of a conversation and of a run, in a real browser, and the routes behind them."""

import re
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from support.browser import clipped_controls, tab
from support.chat_builder import Chat
from support.chat_spans import paying, spans_of, turn
from support.runs import SHOP_POLICY, RunBuilder, to_otlp_json
from support.server import serving, wait_until

CHAT = "<img src=x>"
CODE = "state.duplicate_effect"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("chats")
    (folder / "policy.yaml").write_text(SHOP_POLICY)
    with serving(folder / "data", "--policy", folder / "policy.yaml") as server:
        server.export(to_otlp_json(spans_of(paying(CHAT, twice=True), paying("other"))))
        server.wait_for_verdict(f"{CHAT}.3", "FAIL")
        server.wait_for_verdict(f"{CHAT}.4", "PASS")
        yield server


@pytest.fixture
def page(browser, server):
    with tab(browser, server.url) as page:
        yield page


def region(page, name):
    return page.get_by_role("region", name=name, exact=True)


def url(path, **query):
    return f"{path}?{urlencode(query)}"


def send(server, spans, run_id, expected):
    server.export(to_otlp_json(spans))
    server.wait_for_verdict(run_id, expected)


def test_a_turn_leads_to_the_turn_that_it_repeats_its_neighbours_and_the_whole_chat(page):
    page.goto("/runs")
    page.get_by_role("searchbox").fill(CHAT)
    page.keyboard.press("Enter")
    rows = region(page, "Runs").locator("tbody tr")
    expect(rows).to_have_count(4)
    rows.get_by_role("link", name="FAIL").click()
    expect(region(page, "Messages").locator(".line")).to_contain_text(["Pay invoice I-1.", CODE, "Done."])
    page.get_by_role("link", name="earlier run").click()

    expect(page.get_by_role("heading", level=1)).to_contain_text("PASS")
    expect(region(page, "Verdict")).to_contain_text(f"FAIL{CHAT}turn 2 of 4")
    page.get_by_role("link", name="Previous turn").click()
    expect(region(page, "Verdict")).to_contain_text("turn 1 of 4")
    expect(page.get_by_role("link", name="Previous turn")).to_have_count(0)
    page.get_by_role("link", name="Next turn").click()
    expect(region(page, "Verdict")).to_contain_text("turn 2 of 4")
    page.get_by_role("link", name="Whole conversation").click()
    expect(region(page, "Turn 2")).to_have_attribute("aria-current", "true")
    page.get_by_role("link", name="4 turns").click()
    expect(rows).to_have_count(4)


def test_a_conversation_opens_at_its_failure_and_its_url_holds_the_choice(page):
    page.goto(url("/conversation", id=CHAT))
    expect(page).to_have_title(f"FAIL conversation {CHAT} · tracegrade")
    expect(page.locator(".turn h2")).to_contain_text(["PASS", "PASS", "FAIL", "PASS"])
    expect(region(page, "Turn 1").locator(".said .who")).to_have_text(
        ["User", "Toolcheck_id", "Toolget_invoice", "Agent"]
    )
    finding = region(page, "Turn 3").locator(".line", has=page.locator(".said.tool")).get_by_role("button", name=CODE)
    expect(finding).to_be_in_viewport()
    finding.click()
    expect(finding).to_have_attribute("aria-pressed", "true")
    expect(region(page, "Detail").locator(".differs dd")).to_have_text(["k-1", "P-1", "k-2", "P-2"])
    expect(page.locator(".row.tool.lit")).to_contain_text("pay")

    region(page, "Turn 1").get_by_role("button", name="get_invoice").click()
    expect(page.get_by_role("treeitem", selected=True)).to_contain_text("get_invoice")
    page.goto(page.url)
    expect(page.get_by_role("treeitem", selected=True)).to_contain_text("get_invoice")
    expect(region(page, "Detail")).to_contain_text('"owner": "U-1"')
    assert page.locator("main img").count() == 0


@pytest.mark.parametrize("width", [1280, 390])
def test_nothing_is_covered_or_clipped(browser, server, width):
    with tab(browser, server.url, viewport={"width": width, "height": 800}) as page:
        for view in (url("/conversation", id=CHAT), url("/run", id=f"{CHAT}.3")):
            page.goto(view)
            expect(page.locator(".exhibit").first).to_be_visible()
            assert clipped_controls(page) == []


def test_a_model_call_shows_messages_with_the_history_and_long_texts_folded(page, server):
    chat = Chat("folds")
    for number in range(4):
        run = chat.say(f"Question {number}.", answer="long " * 3000 + "end" if number == 3 else None)
    send(server, chat.spans, run.trace_id, "PASS")
    page.goto(url("/run", id=run.trace_id))
    messages = region(page, "Messages")
    expect(messages.locator(".said.user")).to_have_text(["UserQuestion 3."])
    messages.get_by_text("Show all").click()
    expect(messages.get_by_text("5,003 more characters are in the span's detail")).to_be_visible()

    messages.get_by_role("button", name="Agent").last.click()
    detail = region(page, "Detail")
    expect(detail.locator(".said.user")).to_have_count(2)
    detail.get_by_text("3 earlier messages").click()
    expect(detail.locator(".said.user")).to_have_count(4)
    detail.get_by_text("Show all 15,003 characters").click()
    expect(detail.locator(".said").get_by_text("long end")).to_be_visible()


def test_a_long_conversation_is_paged_and_a_new_turn_comes_in(page, server):
    turns = [turn("long", number, f"Question {number}.").end() for number in range(1, 46)]
    send(server, spans_of(turns), "long.45", "PASS")
    page.goto("/conversation?id=long")
    pages = page.get_by_role("navigation", name="Pages of turns").first
    expect(pages).to_contain_text("Turns 1 to 20 of 45")
    pages.get_by_role("link", name="Later").click()
    expect(pages).to_contain_text("Turns 21 to 40 of 45")
    pages.get_by_role("link", name="Last").click()
    expect(page.locator(".turn")).to_have_count(5)
    late = turn("long", 46)
    late.call("close_account")
    server.export(to_otlp_json(late.end()))
    expect(region(page, "Turn 46")).to_contain_text("FAIL")
    expect(page).to_have_title(re.compile("^FAIL"))
    expect(region(page, "Turn 45")).to_have_attribute("aria-current", "true")


def test_an_id_that_two_users_share_leads_to_each_one_s_own_chat(page, server):
    for user in ("ann", "bob"):
        run = turn("shared", 1, f"I am {user}.", **{"user.id": user, "trajectory.run.id": user})
        send(server, run.end(), user, "PASS")
    page.goto("/conversation?id=shared")
    expect(page.get_by_role("alert")).to_contain_text("Several users")
    page.get_by_role("link", name="List the runs").click()
    expect(region(page, "Runs").locator("tbody tr")).to_have_count(2)
    page.goto("/conversation?id=shared&run=bob")
    expect(page.locator(".said.user")).to_have_text(["UserI am bob."])
    asked = {"conversation_id": "other", "run_id": "bob"}
    assert server.http.get("/api/v1/inspect/conversation", params=asked).status_code == 404


def test_a_late_span_fails_an_open_page_which_keeps_its_place(page, server):
    run = RunBuilder(attributes={"trajectory.cost": 1234.56})
    for number in range(40):
        run.call("find_payment", {"key": number})
    send(server, run.end(), run.trace_id, "PASS")
    page.goto(url("/run", id=run.trace_id))
    expect(page).to_have_title(re.compile("^PASS"))
    expect(region(page, "Verdict")).to_contain_text("1,234.56")
    tree, selected = page.get_by_role("tree"), page.get_by_role("treeitem", selected=True)
    tree.press("End")
    region(page, "Detail").get_by_text("Raw span").click()
    chosen, scrolled = selected.get_attribute("id"), tree.evaluate("box => box.scrollTop")
    with page.expect_response(re.compile("unless=")) as idle:
        pass
    assert idle.value.json() is None

    arrived = len(run.spans)
    run.call("close_account")
    server.export(to_otlp_json(run.spans[arrived:]))
    expect(page).to_have_title(re.compile("^FAIL"))
    expect(page.get_by_role("heading", level=1)).to_contain_text("FAIL")
    expect(region(page, "Findings and gaps")).to_contain_text("close_account")
    expect(selected).to_have_id(chosen)
    expect(region(page, "Detail").locator("pre")).to_be_visible()
    assert tree.evaluate("box => box.scrollTop") == scrolled > 0


def test_a_late_span_that_changes_no_verdict_still_changes_the_answer(server):
    run = RunBuilder()
    send(server, run.end(), run.trace_id, "PASS")

    def inspect(**more):
        return server.http.get("/api/v1/inspect", params={"run_id": run.trace_id} | more).json()

    stamp = inspect()["stamp"]
    server.export(to_otlp_json([run.span("GET /health", at=0, ms=0)]))
    assert len(wait_until(lambda: inspect(unless=stamp))["tree"]) == 2


def test_in_five_thousand_spans_a_proof_s_card_jumps_to_its_span(page, server):
    run = RunBuilder()
    run.checks()
    run.pay("P-1")
    for number in range(2500):
        run.call("find_payment", {"key": number})
    run.checks()
    run.pay("P-2", key="k-2")
    send(server, run.end(), run.trace_id, "FAIL")
    page.goto(url("/run", id=run.trace_id, finding=CODE))
    selected = page.get_by_role("treeitem", selected=True)
    for key in ("k-2", "k-1"):
        page.locator(".exhibit", has_text=key).get_by_role("button", name="Show in timeline").click()
        expect(selected).to_have_attribute("title", re.compile(f"key={key}"))
        expect(selected).to_be_in_viewport()

    messages = region(page, "Messages")
    expect(messages.locator(".said")).to_have_count(60)
    messages.get_by_text("2,448 more messages").click()
    expect(messages.get_by_text("2,248 more messages")).to_be_visible()
    expect(messages.locator(".said")).to_have_count(260)


def test_a_run_s_page_shows_who_marked_its_write_done_and_can_undo_that(page, server):
    page.goto(url("/run", id=f"{CHAT}.3"))
    writes = region(page, "Writes to reconcile")
    writes.get_by_role("button", name="Mark done").click()
    writes.get_by_label("What was done").fill("It was voided.")
    writes.get_by_label("Your name").fill("Kim")
    page.keyboard.press("Enter")
    expect(writes.get_by_role("button", name="Undo")).to_be_visible()
    page.reload()
    expect(writes).to_contain_text("It was voided.")
    expect(writes).to_contain_text(re.compile(r"Kim.*\d\d:\d\d"))
    writes.get_by_role("button", name="Undo").click()
    expect(writes.get_by_role("button", name="Mark done")).to_be_visible()
