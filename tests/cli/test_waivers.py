"""Waived findings and tried rules, wherever findings are shown."""

import json
from xml.etree.ElementTree import fromstring

import pytest

from support.command import tracegrade
from support.runs import SHOP_POLICY, RunBuilder, to_otlp_json
from tracegrade_schemas.verdict import Verdict

DUPLICATE = "state.duplicate_effect"
SOFTENED = (
    SHOP_POLICY
    + """
rules: {id: short, expect: size(calls) <= 3, severity: warning}
waivers:
  - {code: state.duplicate_effect, owner: kim, reason: Instalments look alike., expires: 31 Jan 2097}
  - {tool: mail, owner: lee, reason: Not yet listed., expires: 2097-01-31}
"""
)
WAIVER = "Waived by kim until 2097-01-31: Instalments look alike."


def paying(name, times, **options):
    run = RunBuilder(attributes={"trajectory.run.id": name}, **options)
    run.checks()
    for number in range(times):
        run.pay(f"P-{number}", key=f"k-{number}")
    return run.end()


def as_file(spans):
    return json.dumps(to_otlp_json(spans)).encode()


RUNS = as_file([*paying("once", 1), *paying("twice", 2), *paying("torn", 1)[:-3]])


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TRACEGRADE_SETTLE", "0")
    (tmp_path / "policy.yaml").write_text(SOFTENED)


def rows(*arguments):
    done = tracegrade(*arguments, "--format", "json")
    assert done.code == 0, done.err
    return [json.loads(line) for line in done.out.splitlines()]


def test_grade_shows_them_in_each_format():
    text = tracegrade("grade", "--policy", "policy.yaml", stdin=RUNS).out
    assert f"waived {DUPLICATE}" in text and WAIVER in text and f"Waived: {DUPLICATE} in 1 run" in text
    assert "Tried: authority.short fired in 1 run, was undecided in 1 and held in 1" in text
    junit = tracegrade("grade", "--policy", "policy.yaml", "--format", "junit", stdin=as_file(paying("twice", 2)))
    assert junit.code == 0 and WAIVER in fromstring(junit.out).find(".//system-out").text


def test_the_store_keeps_them_for_each_command():
    tracegrade("import", "--policy", "policy.yaml", stdin=RUNS)
    assert WAIVER in (shown := tracegrade("show", "twice").out) and f"^ waived {DUPLICATE}" in shown
    assert f"{DUPLICATE} (waived)" in tracegrade("runs", "--code", DUPLICATE).out
    assert [
        (run["status"], run["finding_codes"], run["waived_codes"]) for run in rows("runs", "--code", DUPLICATE)
    ] == [("PASS", ["authority.short"], [DUPLICATE])]
    found = rows("sql", "SELECT kind, waiver_owner, toString(waiver_expires) FROM findings WHERE run_id = 'twice'")
    assert [list(row.values()) for row in found] == [["finding", "", None], ["waived", "kim", "2097-01-31 23:59:59"]]
    (waived,), (tried,) = rows("query", "waived"), rows("query", "tried-rules")
    assert (waived["code"], waived["runs"], waived["reason"]) == (DUPLICATE, 1, "Instalments look alike.")
    assert [tried[key] for key in ("fired", "undecided", "held", "last_fired_in")] == [1, 1, 1, "twice"]
    assert {row["record_id"] for row in rows("query", "duplicate-effects")} == {"P-0", "P-1"}
    (report,) = rows("report")
    assert report["tried"] == [{"code": "authority.short", "fired": 1, "undecided": 1, "held": 1, "not_applied": 0}]
    assert report["overall"]["unauthorised_calls"]["count"] == 0
    assert "| kim | 2097-01-31 | Instalments look alike. |" in tracegrade("report", "--format", "markdown").out


def test_a_backtest_shows_a_finding_become_a_waived_one(tmp_path):
    (tmp_path / "strict.yaml").write_text(SOFTENED.partition("waivers:")[0])
    tracegrade("import", "--policy", "strict.yaml", stdin=as_file(paying("twice", 2)))
    (found,) = rows("backtest", "--policy", "policy.yaml")
    assert found["codes"] == [
        {"kind": "finding", "code": DUPLICATE, "gained": 0, "lost": 1},
        {"kind": "waived", "code": DUPLICATE, "gained": 1, "lost": 0},
    ]


def test_a_sender_cannot_date_a_run_back_to_before_the_expiry(tmp_path):
    (tmp_path / "policy.yaml").write_text(SOFTENED.replace("31 Jan 2097", "2021-01-31"))
    old = as_file(paying("old", 2, at=-8 * 365 * 86_400_000))
    assert tracegrade("grade", "--policy", "policy.yaml", stdin=old).code == 0
    tracegrade("import", "--policy", "policy.yaml", stdin=old)
    assert [run["status"] for run in rows("runs")] == ["FAIL"]


def test_a_verdict_from_before_there_were_waivers_opens():
    (stored,) = map(json.loads, tracegrade("grade", "--format", "json", stdin=as_file(paying("a", 1))).out.splitlines())
    del stored["tried"]
    stored["findings"] = [
        {"code": DUPLICATE, "severity": "critical", "dimension": "state_integrity", "span_ids": [], "message": ""}
    ]
    opened = Verdict.model_validate(stored)
    assert (opened.tried, opened.findings[0].label) == ([], "critical")


CANDIDATE = """evidence: {authorization: none}
define: {large: args.amount > 5000}
tools:
  check_id: {effect: read}
  get_invoice: {effect: read}
  void_payment: {effect: write, after: get_invoice}
  pay:
    effect: write
    approval: {when: large}
    after: [{tool: check_id, id: checked}, {tool: void_payment, id: voided, when: large}]
    limits: {id: one_each, at_most: 1}
    rules:
      - {id: positive, expect: args.amount > 0}
      - {id: noted, expect: args.note != ""}
      - {id: first, expect: 'size(calls) == 2 || args.note != ""', severity: warning}
    cases: {when: large, rules: {id: positive, expect: args.amount < 9000}}
waivers:
  - {code: state.duplicate_effect, owner: kim, reason: Instalments., expires: 2097-01-31}
  - {code: authority.positive, owner: lee, reason: Credits., expires: 2097-01-31}
"""


def test_a_backtest_tells_why_a_rule_never_fired(tmp_path):
    (tmp_path / "candidate.yaml").write_text(CANDIDATE)
    tracegrade("import", "--policy", "policy.yaml", stdin=as_file([*paying("once", 1), *paying("twice", 2)]))
    (found,) = rows("backtest", "--policy", "candidate.yaml")
    assert {(rule["place"].partition(":")[2], rule["rule"]): rule["state"] for rule in found["rules"]} == {
        ("6", "`after` of void_payment"): "never_applied",
        ("9", "`approval` of pay"): "never_applied",
        ("10", "planning.checked of pay"): "always_held",
        ("10", "planning.voided of pay"): "never_applied",
        ("11", "authority.one_each of pay"): "fired",
        ("13", "authority.positive of pay"): "always_held",
        ("14", "authority.noted of pay"): "always_undecided",
        ("15", "authority.first of pay"): "held_or_undecided",
        ("16", "authority.positive of pay"): "never_applied",
    }
    assert [(each["place"], each["owner"]) for each in found["unused_waivers"]] == [("candidate.yaml:19", "lee")]
    text = tracegrade("backtest", "--policy", "candidate.yaml").out
    assert "8 of 9 rules never fired" in text
    assert "Always undecided:\n  candidate.yaml:14  authority.noted of pay: undecided in 2 runs" in text
    assert "Waivers that waived nothing:\n  candidate.yaml:19  authority.positive, owned by lee" in text


CHECKS = """from tracegrade import check

@check(tool="pay", severity="warning")
def crashing(call):
    return 1 / 0

@check(tool="pay")
def loud(call):
    return "Always."

@check(tool="mail")
def quiet(call):
    return "Never asked."
"""


def test_checks_in_python_and_totals_are_tried_and_waived_like_any_rule(tmp_path):
    (tmp_path / "checks.py").write_text(CHECKS)
    limit = "    limits: {id: daily, at_most: 1, per: user, within: 1d, severity: warning}\n    scope: pay"
    more = "checks: checks.py\nwaivers: {code: authority.loud, owner: kim, reason: Known., expires: 2097-01-31}"
    (tmp_path / "policy.yaml").write_text(SHOP_POLICY.replace("    scope: pay", limit) + more)
    tracegrade("import", "--policy", "policy.yaml", stdin=as_file([*paying("a", 1), *paying("b", 1, at=60_000)]))
    assert [(run["status"], run["waived_codes"]) for run in rows("runs")] == [("PASS", ["authority.loud"])] * 2
    counts = {row["code"]: (row["fired"], row["undecided"], row["held"]) for row in rows("query", "tried-rules")}
    assert counts == {"authority.daily": (1, 0, 1), "authority.crashing": (0, 2, 0)}
    (found,) = rows("backtest", "--policy", "policy.yaml")
    states = {rule["codes"][0].partition(".")[2]: rule["state"] for rule in found["rules"]}
    assert [states[name] for name in ("crashing", "loud", "quiet")] == ["always_undecided", "fired", "never_applied"]
    assert (found["changed"], found["unused_waivers"]) == ([], [])
