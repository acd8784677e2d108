"""A run stays under the rules that first graded it, until `regrade`."""

import json
import time
from pathlib import Path

import pytest

from support.command import tracegrade
from support.runs import SHOP, SHOP_POLICY, RunBuilder, rulebook, to_otlp_json
from support.server import serving, wait_until
from support.stores import DAY_NS, graded, send, statuses
from tracegrade.config.settings import Settings
from tracegrade.privacy.janitor import Janitor
from tracegrade.rules import load_rulebook
from tracegrade.rules.live_rules import edition_of
from tracegrade.worker.editions import Editions
from tracegrade.worker.loop import Worker

KEY = "k" * 32
STRICT_POLICY = SHOP_POLICY.replace("check_id: {effect: read}", "check_id: {forbidden: true}")
STRICT = rulebook(STRICT_POLICY)


def checking(**options):
    run = RunBuilder(**options)
    run.call("check_id")
    run.end()
    return run


def under(db, rules, spans=(), key=KEY):
    """A new worker with these rules grades the spans."""
    if spans:
        send(db, spans)
    return graded(db, Worker(db, lambda: rules, Settings(settle=0, redaction_key=key)))


def test_a_kill_an_edit_and_a_resend_change_no_verdict_until_regrade(tmp_path):
    data, policy, runs = tmp_path / "data", tmp_path / "shop.yaml", [checking() for _ in range(50)]
    policy.write_text(STRICT_POLICY)
    counts = "SELECT status, count() FROM runs GROUP BY status ORDER BY status"
    with serving(data, "--policy", policy) as server:
        server.export(to_otlp_json([span for run in runs for span in run.spans]))
        wait_until(lambda: server.sql(counts) == [["FAIL", 50]])
    policy.write_text(SHOP_POLICY)
    with serving(data, "--policy", policy) as server:
        new = checking()
        server.export(to_otlp_json([*(run.spans[0] for run in runs), *new.spans]))
        server.wait_for_verdict(new.trace_id, "PASS")
        assert server.sql(counts) == [["FAIL", 50], ["PASS", 1]]
        assert server.sql("SELECT count() FROM rule_editions") == [[0]]  # contracts are not for every reader
        assert tracegrade("regrade", "--data", data).code == 0
        assert server.sql(counts) == [["PASS", 51]]


@pytest.mark.parametrize(("first", "then", "status"), [(STRICT, SHOP, "FAIL"), (SHOP, STRICT, "PASS")])
def test_late_spans_and_a_root_that_names_the_run_are_graded_by_its_first_rules(database, first, then, status):
    run = checking(attributes={"trajectory.run.id": "job-7"})
    under(database, first, run.spans[1:])
    under(database, then, run.spans[:1])
    assert statuses(database) == {"job-7": status}


def test_a_regrade_moves_a_run_to_new_contracts_even_where_its_verdict_stays(database):
    run, with_task = checking(), rulebook(SHOP_POLICY, tasks=[{"id": "T-9"}])
    under(database, SHOP, run.spans)
    worker = under(database, with_task)
    worker.regrade([run.trace_id])
    graded(database, worker)
    assert database.rows("SELECT edition FROM run_states FINAL") == [(edition_of(with_task),)]


@pytest.mark.parametrize("is_from_older_release", [False, True])
def test_a_failure_stands_where_its_rules_cannot_be_had(database, is_from_older_release):
    run = checking()
    under(database, STRICT, run.spans)
    if is_from_older_release:
        database.command("ALTER TABLE run_states UPDATE edition = '' WHERE 1 SETTINGS mutations_sync = 2")
    worker = under(database, SHOP, run.spans[:1], key="another key, as long as the first")
    assert statuses(database) == {run.trace_id: "FAIL"}
    worker.regrade([run.trace_id])
    graded(database, worker)
    assert statuses(database) == {run.trace_id: "PASS"}


def test_an_oracle_is_kept_whole_and_never_in_clear(database):
    oracle = {"postgres": "postgresql://auditor:spelt-out@db.test/shop", "query": "SELECT 1", "window": "1500ms"}
    rules = rulebook(json.dumps({"name": "shop"}), oracle=oracle)
    Editions(database, Settings(redaction_key=KEY)).save(rules)
    assert "spelt-out" not in repr(database.rows("SELECT * FROM rule_editions"))
    loaded = Editions(database, Settings(redaction_key=KEY)).load(edition_of(rules))
    assert loaded.policies[0].spec == rules.policies[0].spec


def test_the_rules_of_every_example_come_back_as_they_were(database):
    editions, policies = Editions(database, Settings(redaction_key=KEY), in_force=lambda: rules), []
    for policy in (Path(__file__).parents[2] / "examples").rglob("policy.yaml"):
        is_suite = any(policy.parent.glob("suite.yaml"))  # whose tasks are more than contracts
        rules = load_rulebook(policy, None if is_suite else next(policy.parent.glob("tasks.*"), None))
        editions.save(rules)
        assert edition_of(editions.load(edition_of(rules))) == edition_of(rules)
        policies += rules.policies
    assert policies


def test_an_edition_goes_with_its_last_run(database):
    run = checking()
    under(database, STRICT, run.spans)
    janitor, later_ns = Janitor(database, Settings()), time.time_ns() + 2 * DAY_NS
    janitor.tidy(later_ns)
    worker = under(database, SHOP)
    assert database.rows("SELECT edition FROM rule_editions") == [(edition_of(STRICT),)]
    worker.regrade([run.trace_id])
    graded(database, worker)
    janitor.tidy(later_ns)
    assert database.rows("SELECT edition FROM rule_editions") == [(edition_of(SHOP),)]
