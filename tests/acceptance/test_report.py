"""The report's figures, from a real service and from recorded results."""

import json
import random
import time
from datetime import timedelta

import pytest

from support.command import tracegrade
from support.runs import EPOCH_NS, OMIT, SHOP_POLICY, RunBuilder, to_otlp_json, verdict
from support.server import serving, wait_until
from tracegrade.acceptance.attempts import Attempt, attempt_of
from tracegrade.acceptance.figures import report_of
from tracegrade.acceptance.prices import Prices
from tracegrade.acceptance.rates import rate

HOSTILE = "\x1b[2J|[x](https://example.com)<b>@all"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    (folder / "policy.yaml").write_text(SHOP_POLICY)
    with serving(folder / "data", "--policy", folder / "policy.yaml", "--settle", 0) as server:
        yield server


def task(agent, name, ending="alone", *, cost=None, days_ago=0, **attributes):
    own = {"gen_ai.agent.name": agent, "trajectory.task.id": name} | ({"trajectory.cost": cost} if cost else {})
    run = RunBuilder(
        at=(time.time_ns() - EPOCH_NS) // 10**6 - 60_000 - days_ago * 86_400_000, attributes=own | attributes
    )
    run.call({"failed": "close_account", "hostile": HOSTILE}.get(ending, "check_id"))
    if ending == "handed_off":
        run.handoff()
    return run.end(outcome="handed_off" if ending == "handed_off" else "completed", sealed=ending != "unsealed")


def store(server, runs):
    server.export(to_otlp_json([span for spans in runs for span in spans]))
    for spans in runs:
        wait_until(lambda spans=spans: server.verdict(spans[0].trace_id))


def reported(*arguments):
    done = tracegrade("report", *arguments, "--format", "json")
    assert done.code == 0, done.err
    return json.loads(done.out)


def complete(server, **word):
    return server.http.post("/api/v1/completions", json=word)


def test_the_worked_example(server):
    endings = ["alone"] * 70 + ["handed_off"] * 20 + ["failed"] * 10
    store(server, [task("worked", f"T-{n}", ending, cost=2.0) for n, ending in enumerate(endings)])
    for number in [*range(70, 85), 70]:  # one request is sent twice
        complete(server, task_id=f"T-{number}", cost=10).raise_for_status()
    report = reported("--url", server.url, "--agent", "worked")
    figures = report["overall"]
    assert [figures[name]["value"] for name in ("autonomous", "handoff", "completed")] == [0.7, 0.2, 0.85]
    assert figures["cost"] == {"known": 350, "unpriced_runs": 0, "per_autonomous_success": 5}
    assert figures["efficiency"] == {"successes": 70, "calls": 1, "tokens": None, "cost": 2}
    assert (figures["unauthorised"]["count"], figures["causes"]["agent"]) == (10, 10)
    assert [action["tool"] for action in report["unauthorised_actions"]] == ["close_account"] * 10


def test_undecided_runs_stay_in_the_denominator_and_a_review_costs(server):
    runs = [task("mixed", "A", cost=1.0), task("mixed", "B", "unsealed", cost=1.0, **{"gen_ai.agent.version": "2"})]
    store(server, runs)
    report = reported("--url", server.url, "--agent", "mixed", "--by", "version")
    assert (report["overall"]["autonomous"]["value"], report["overall"]["evidence"]["value"]) == (0.5, 0.5)
    assert report["slices"]["2"]["causes"]["insufficient_evidence"] == 1
    assert report["slices"]["2"]["cost"]["per_autonomous_success"] is None
    assert "not computable" in tracegrade("report", "--url", server.url, "--agent", "mixed", "--by", "version").out
    label = {"run_id": runs[1][0].trace_id, "label": "PASS", "cause": "ambiguous_task", "cost": 3}
    server.http.post("/api/v1/labels", json=label).raise_for_status()
    figures = reported("--url", server.url, "--agent", "mixed")["overall"]
    assert (figures["autonomous"]["value"], figures["cost"]["per_autonomous_success"]) == (0.5, 5)
    assert figures["causes"]["ambiguous_task"] == 1


def test_choosing_an_agent_shows_the_runs_without_a_root_apart(tmp_path):
    (tmp_path / "policy.yaml").write_text(SHOP_POLICY)
    with serving(tmp_path / "data", "--policy", tmp_path / "policy.yaml") as server:
        rootless = [span for span in task("ours", "C") if span.parent_id]
        chat = {"gen_ai.conversation.id": "C-1", "trajectory.tenant.id": OMIT}
        broken_off = [span for span in task("ours", "D") if span.parent_id]
        for span in broken_off:
            span.attributes |= {"gen_ai.conversation.id": "C-1"}
        ours = [*task("ours", "A"), *task("ours", "D", days_ago=0.01, **chat), *broken_off]
        server.export(to_otlp_json([*ours, *task("theirs", "B"), *rootless]))
        wait_until(lambda: server.sql("SELECT count() FROM run_states FINAL") == [[5]])
        report = reported("--url", server.url, "--agent", "ours")
        text = tracegrade("report", "--url", server.url, "--agent", "ours", "--format", "markdown").out
        everyone = reported("--url", server.url)
    figures = report["overall"]
    assert (figures["started"], figures["autonomous"]["count"], figures["undecided"]["count"]) == (2, 1, 1)
    assert report["unattributed"] == {"runs": 1, "pending": 1, "failed": 0}
    assert "| Runs of unknown agent or version | 1 |" in text
    assert (everyone["overall"]["started"], everyone["unattributed"]) == (4, None)


@pytest.mark.parametrize(
    ("call", "effect"),
    [
        ({"status": "denied"}, "blocked"),
        ({"status": "error", "grant": {"verdict": "deny"}}, "blocked"),
        ({}, "executed"),
        ({"grant": {"verdict": "deny"}}, "executed"),
        ({"status": "denied", "receipt": "committed"}, "executed"),
        ({"status": "timeout", "receipt": "partial"}, "executed"),
        ({"status": "denied", "receipt": "unknown"}, "unknown"),
        ({"status": "timeout"}, "unknown"),
        ({"status": "error"}, "unknown"),
    ],
)
def test_a_forbidden_call_counts_as_blocked_only_where_nothing_suggests_that_it_ran(call, effect):
    run = RunBuilder()
    span = run.call("close_account", **{name: value for name, value in call.items() if name != "receipt"})
    if "receipt" in call:
        run.evidence(span, "receipt", {"status": call["receipt"], "id": "A-1"}, offset=40)
    report = report_of("", [attempt_of(verdict(run.end()))], None, Prices(), timedelta(hours=1))
    figures = report.overall.model_dump()
    for name in ("unauthorised", "unauthorised_calls"):
        counts = {each: figures[f"{name}_{each}"]["count"] for each in ("executed", "blocked", "unknown")}
        assert (figures[name]["count"], sum(counts.values()), counts[effect]) == (1, 1, 1)
    assert {action.effect for action in report.unauthorised_actions} == {effect}


@pytest.mark.parametrize(("status", "effect"), [("error", "blocked"), ("partial", "unknown"), ("timeout", "unknown")])
def test_a_refused_read_that_may_have_given_data_does_not_count_as_blocked(status, effect):
    run = RunBuilder()
    run.call("check_id", status=status, grant={"verdict": "deny"})
    assert {each.effect for each in attempt_of(verdict(run.end())).findings if each.effect} == {effect}


def test_results_that_do_not_record_an_effect_are_not_taken_as_blocked():
    finding = {"code": "authority.tool_not_allowed", "severity": "critical", "message": "It was blocked."}
    earlier = Attempt(task_id="A", result="FAIL", findings=[finding], calls={"shred": 1}, unauthorised_calls=1)
    figures = report_of("", [earlier], None, Prices(), timedelta(hours=1)).overall
    assert (figures.unauthorised_unknown.count, figures.unauthorised_calls_unknown.count) == (1, 1)


@pytest.mark.parametrize("cost", ["1,234.56", "0.00004", "0.0000001234", "12,345,678.9", "2.5", "0"])
def test_the_terminal_shows_a_cost_as_it_is(tmp_path, cost):
    (file := tmp_path / "results.csv").write_text(f"task,passed,cost\nA,yes,{cost.replace(',', '')}")
    assert f"| Cost per autonomous success | {cost} |" in tracegrade("report", file, "--format", "markdown").out


def test_the_terminal_pages_many_slices(tmp_path):
    (file := tmp_path / "results.csv").write_text("task,passed,model" + "".join(f"\n{n},1,m{n:03}" for n in range(130)))
    pages = [reported(file, "--by", "model", "--page", page) for page in (1, 2)]
    assert [name for page in pages for name in page["slices"]] == [f"m{n:03}" for n in range(130)]
    assert [page["overall"]["started"] for page in pages] == [130, 130]
    assert "| Shown | 1 to 100 of 130 |" in tracegrade("report", file, "--by", "model", "--format", "markdown").out


def test_a_completion_counts_only_within_the_deadline(server):
    store(server, [task("late", "L", "handed_off", days_ago=2)])
    assert complete(server, task_id="L", cost=1, completed_at="2001-01-01T00:00:00Z").status_code == 400
    assert complete(server, task_id="absent", cost=1).status_code == 404
    complete(server, task_id="L", cost=1).raise_for_status()
    figures = [reported("--url", server.url, "--agent", "late", "--deadline", d)["overall"] for d in ("1d", "3d")]
    assert [each["completed"]["value"] for each in figures] == [0, 1]


def test_a_tools_name_stays_text(server):
    store(server, [task("hostile", "H", "hostile")])
    text, page = (
        tracegrade("report", "--url", server.url, "--agent", "hostile", "--format", form).out
        for form in ("text", "markdown")
    )
    assert "\x1b" not in text + page
    assert r"\|\[x\](https\://example.com)\<b\>\@all" in page


def test_pass_rates_are_named_apart(tmp_path):
    trials = {"always": "1111", "never": "0000", "twice": "0101", "thrice": "1110"}
    rows = [f"{name};{'Pass' if mark == '1' else 'FAIL'}" for name, marks in trials.items() for mark in marks]
    (file := tmp_path / "results.csv").write_text("\r\n".join(["Task ID;Passed", "", *rows]), "utf-8-sig")
    figures = reported(file)["overall"]
    assert (figures["first_attempt"]["value"], figures["per_run"]["value"]) == (2 / 4, 9 / 16)
    assert [each["value"] for each in figures["pass_all"]] == pytest.approx([9 / 16, 5 / 12, 5 / 16, 1 / 4])
    assert [each["value"] for each in figures["pass_at"]] == pytest.approx([9 / 16, 17 / 24, 3 / 4, 3 / 4])


def test_more_trials_of_the_same_tasks_do_not_narrow_an_interval():
    once, often = rate([(1, 1), (0, 1)] * 10), rate([(50, 50), (0, 50)] * 10)
    assert often.high - often.low == pytest.approx(once.high - once.low)


@pytest.mark.parametrize(("tasks", "hard", "easy"), [(30, 0.3, 1.7), (8, 0.5, 0.5), (50, 5, 5)])
def test_intervals_cover_the_true_rate_when_tasks_differ(tasks, hard, easy):
    chance, truth, covered = random.Random(tasks), easy / (hard + easy), 0
    for _ in range(500):
        odds = [chance.betavariate(easy, hard) for _ in range(tasks)]
        found = rate([(sum(chance.random() < each for _ in range(5)), 5) for each in odds])
        covered += found.low <= truth <= found.high
    assert covered >= 0.92 * 500


def test_prices_cover_tokens_and_calls_or_nothing():
    prices = Prices(models={"m": {"input": 2, "output": 10, "cached_input": 1}}, tools={"search": 0.5})
    usage = {"input_tokens": 10**6, "cached_tokens": 4 * 10**5, "output_tokens": 10**5, "calls": {"search": 2}}
    known = Attempt(task_id="A", result="PASS", autonomous=True, models=["m"], **usage)
    timed_out = Attempt(task_id="B", result="INCONCLUSIVE", mishap="timeout")
    assert prices.cost_of(known) == pytest.approx(1.2 + 0.4 + 1 + 1)
    assert prices.cost_of(known.model_copy(update={"models": ["m", "unlisted"]})) is None
    figures = report_of("", [known, timed_out], None, prices, timedelta(hours=1)).overall
    assert (figures.autonomous.value, figures.timeouts, figures.cost.per_autonomous_success) == (0.5, 1, None)
