"""Which code a policy runs, and that its digest says so."""

import shutil

import pytest

from support.command import tracegrade
from support.python_checks import POLICY, calling, rules_with, write_policy
from support.runs import summary, verdict
from support.stores import graded, send, statuses
from tracegrade.config.settings import Settings
from tracegrade.python_checks.processes import IDLE
from tracegrade.rules import load_rulebook
from tracegrade.rules.live_rules import LiveRules, edition_of
from tracegrade.suite.authority import authority_of
from tracegrade.worker.editions import Editions
from tracegrade.worker.loop import Worker

LIMITED = """
@check(tool="pay")
def too_much(call):
    from ceiling import MOST
    return "Too much." if call.args["amount"] > MOST else None
"""
PAYMENT = ("pay", {"amount": 50})


def digest(rules):
    return rules.policies[0].stamp.digest


@pytest.fixture
def policy(tmp_path):
    (tmp_path / "ceiling.py").write_text("MOST = 10")
    return write_policy(tmp_path, LIMITED)


def test_the_digest_follows_the_code_and_what_it_imports_but_not_its_place(policy, tmp_path_factory):
    first = digest(load_rulebook(policy, None))
    elsewhere = shutil.copytree(policy.parent, tmp_path_factory.mktemp("copy") / "policies")
    assert digest(load_rulebook(elsewhere, None)) == first
    (elsewhere / "ceiling.py").write_text("MOST = 99")
    assert digest(load_rulebook(elsewhere, None)) != first
    assert digest(rules_with(policy.parent, LIMITED.replace(">", "<"))) != first


def test_the_code_that_was_loaded_is_the_code_that_runs(policy):
    rules = load_rulebook(policy, None)
    policy.with_name("ceiling.py").write_text("MOST = 99")
    policy.with_name("own.py").unlink()
    IDLE.end()
    assert summary(calling(PAYMENT), rules) == "FAIL too_much"


def test_code_cannot_be_imported_behind_the_digests_back(policy):
    rules = rules_with(policy.parent, "@check\ndef late(run):\n    __import__('ceiling')")
    assert "not in the policy's digest" in verdict(calling(PAYMENT), rules).gaps[0].message


def test_an_edit_is_reloaded_and_a_broken_one_leaves_the_last_good_code(policy):
    live = LiveRules(policy, None)

    def after_writing(text):
        policy.with_name("ceiling.py").write_text(text)
        for _ in range(2):
            live.refresh(lambda rulebook: None)
        return summary(calling(PAYMENT), live.rulebook)

    assert after_writing("MOST = 99") == "PASS"
    assert after_writing("MOST = (") == "PASS"
    assert "ceiling.py:1" in live.error
    assert after_writing("MOST = 20") == "FAIL too_much"


def test_an_installed_check_applies_only_where_it_is_named(tmp_path, monkeypatch):
    site = tmp_path / "site-packages"
    for name, text in {
        "acme/__init__.py": "",
        "acme/rules.py": "import sums\nfrom tracegrade import check\n@check\ndef never(run):\n    return 'No.'",
        "acme-1.dist-info/METADATA": "Name: acme\nVersion: 1",
        "acme-1.dist-info/entry_points.txt": "[tracegrade.checks]\nacme-rules = acme.rules",
        "sums.py": "",
        "sums-1.dist-info/METADATA": "Name: sums\nVersion: 1",
        "sums-1.dist-info/top_level.txt": "sums",
    }.items():
        (site / name).parent.mkdir(parents=True, exist_ok=True)
        (site / name).write_text(text)
    monkeypatch.setenv("PYTHONPATH", str(site))
    assert summary(calling(PAYMENT), rules_with(tmp_path, "@check\ndef fine(run): pass")) == "PASS"
    for name in ("acme.rules", "acme.rules:never", "acme-rules"):
        rules = rules_with(tmp_path, "", checks=name)
        assert summary(calling(PAYMENT), rules) == "FAIL never"
    digests = {digest(rules)}
    for file, text in (("acme/__init__.py", "X = 1"), ("sums-1.dist-info/METADATA", "Name: sums\nVersion: 2")):
        (site / file).write_text(text)
        digests.add(digest(rules_with(tmp_path, "", checks="acme-rules")))
    assert len(digests) == 3


def test_an_included_file_names_its_checks_from_its_own_folder(policy):
    (policy.parent / "team").mkdir()
    (own := policy.parent / "team" / "desk.yaml").write_text("include: ../policy.yaml\nchecks: [own.py]")
    own.with_name("own.py").write_text("from tracegrade import check\n@check\ndef never(run):\n    return 'No.'")
    assert "authority.never" in load_rulebook(own, None).policies[0].own_codes
    own.with_name("more.py").write_text(own.with_name("own.py").read_text())
    own.write_text("include: ../policy.yaml\nchecks: more.py")
    assert summary(calling(PAYMENT), load_rulebook(own, None)) == "FAIL never too_much"


def test_its_code_can_be_tried_and_waived(policy):
    tried = POLICY.replace("authority.secret_leak", "authority.too_much")
    waived = POLICY + "waivers: {code: authority.too_much, owner: kim, reason: known, expires: 2027-02-01}"
    for text in (tried, waived):
        assert summary(calling(PAYMENT), rules_with(policy.parent, LIMITED, policy=text)) == "PASS too_much"
    rules = rules_with(policy.parent, LIMITED.replace('"pay"', '"pay", severity="warning"'))
    assert summary(calling(PAYMENT), rules) == "PASS too_much"
    assert "authority.too_much" in rules.policies[0].tried_codes


@pytest.mark.parametrize(
    ("code", "checks", "message"),
    [
        ("", "gone.py", "gone.py: No such file"),
        ("", "no-such-pack", "no .py file, no module and no installed entry point"),
        ("", "own.py", "holds no check"),
        ("def plain(run): pass", "own.py:plain", "has no check `plain`"),
        ("def broken(:", "own.py", "(own.py:2)"),
        ("import nowhere", "own.py", "No module named 'nowhere' (own.py:2)"),
        ("import os\nos._exit(3)", "own.py", "exited with 3"),
        ("@check\ndef one(call): pass", "own.py", "say of which tool"),
        ("@check('pay')\ndef one(call): pass", "own.py", "@check(tool='pay')"),
        ("@check\ndef one(run, more): pass", "own.py", "must take one argument"),
        ("@check\nasync def one(run): pass", "own.py", "not `async`"),
        ("@check(severity='grave')\ndef one(run): pass", "own.py", "bad `severity`"),
        ("@check(tool='pya')\ndef one(call): pass", "own.py", "did you mean `pay`"),
        ("@check\ndef one(run): pass\n@check\ndef one(run): pass", "own.py", "declared twice"),
        ("@check\ndef secret_leak(run): pass", "own.py", "a built-in finding"),
    ],
)
def test_a_mistake_is_an_error_with_its_line(tmp_path, code, checks, message):
    done = tracegrade("policy", "check", write_policy(tmp_path, code, "tools: {pay: {effect: write}}", checks))
    assert done.code == 2
    assert "policy.yaml:1: " in done.err
    assert message in done.err


def test_rules_from_the_store_run_no_code_but_that_in_force(database, policy):
    marking = f"open('loaded', 'w')\n{LIMITED}"
    stored, settings = rules_with(policy.parent, marking), Settings(redaction_key="k" * 32)
    Editions(database, settings).save(stored)
    reworded = rules_with(policy.parent, marking, policy=POLICY + "version: 2")
    loaded = Editions(database, settings, lambda: reworded).load(edition_of(stored))
    assert (digest(loaded), summary(calling(PAYMENT), loaded)) == (digest(stored), "FAIL too_much")

    policy.with_name("loaded").unlink()
    assert Editions(database, settings).load(edition_of(stored)) is None
    assert not policy.with_name("loaded").exists()


def test_the_release_gate_sees_an_edit_of_the_code(policy):
    before = authority_of(load_rulebook(policy, None).policies[0], None)
    assert list(before.loosened_since(before)) == []
    policy.with_name("ceiling.py").write_text("MOST = 99")
    (change,) = authority_of(load_rulebook(policy, None).policies[0], None).loosened_since(before)
    assert change.startswith("the code under `checks` was")


def test_the_worker_grades_by_it(database, policy):
    rules = load_rulebook(policy, None)
    send(database, [*calling(PAYMENT), *calling(("pay", {"amount": 1})), *calling(("pay", {}))])
    graded(database, Worker(database, lambda: rules, Settings(settle=0)))
    assert sorted(statuses(database).values()) == ["FAIL", "INCONCLUSIVE", "PASS"]


@pytest.mark.parametrize(("tool", "is_idle"), [("pay", False), ("p*", False), ("look", True)])
def test_a_waiver_for_a_tool_that_the_check_never_sees_is_reported(tmp_path, tool, is_idle):
    policy = f"""
tools: {{pay: {{effect: write}}, look: {{effect: read}}}}
waivers: [{{code: authority.odd, tool: "{tool}", owner: kim, reason: Known., expires: 2097-01-31}}]
"""
    done = tracegrade("policy", "check", write_policy(tmp_path, "@check(tool='pay')\ndef odd(call): pass", policy))
    assert (done.code, "that check is for pay" in done.out + done.err) == (0, is_idle)
