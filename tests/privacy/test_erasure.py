import secrets
import time
from pathlib import Path

from support.coding_agents import capture, with_record
from support.runs import SHOP, SHOP_POLICY, rulebook
from support.server import wait_until
from support.stores import graded, paying, send, statuses
from tracegrade.config.settings import Settings
from tracegrade.privacy.janitor import Janitor
from tracegrade.privacy.selection import select
from tracegrade.worker.loop import Worker
from tracegrade.worker.regrade import Regrade
from tracegrade.worker.rules_of_runs import RulesOfRuns
from tracegrade_collector.redaction import Redactor
from tracegrade_schemas.span import Sender
from tracegrade_store.records import alerts, model_grades, reconciliations, reviews
from tracegrade_store.records.raw_payloads import insert_payloads
from tracegrade_store.retention.catalog import IMPERSONAL, personal_tables, tables
from tracegrade_store.retention.erasure import erase, rows_in
from tracegrade_store.workers.writes import Row, Write, note_write

KEY = "a redaction key for tests"
SETTINGS = Settings(redaction_key=KEY)
GATEWAY = Sender("gateway", "gateway")


def erased(db, tenant=None, user=None, settings=SETTINGS):
    selection = select(db, settings, tenant, user)
    erase(db, selection)
    return selection.runs


def everything(db):
    return {table.name: repr(db.rows(f"SELECT * FROM {table.name} ORDER BY ALL")) for table in personal_tables(db)}


def send_keyed(db, run, tenant):
    """Through the tenant's agent key and a gateway that all tenants share."""
    send(db, [span for span in run.spans if span.service == "agent"], sender=Sender("agent", "agent", tenant))
    send(db, [span for span in run.spans if span.service == "gateway"], sender=GATEWAY)


def remark_on(db, run_id, trace_id):
    """Adds all that alerts, people and a model can."""
    alerts.add_runs(db, [alerts.AlertedRun(trace_id, "subject", run_id, "", "", "", "")], time.time_ns())
    reconciliations.record(db, run_id, trace_id, "span", True, "kim", "")
    db.insert("reconciliations", [(run_id, trace_id)], ["run_id", "trace_id"])
    reviews.add_completion(db, reviews.Completion(run_id, "kim", 1, "", 1), trace_id)
    said = {"run_id": run_id, "about": "verdict", "grader": ""}
    label = {"label": "PASS", "cause": None, "note": "", "cost": 0, "reviewer": "kim", "graded": "", "at": 0}
    reviews.add_label(db, reviews.Label(**said, **label), trace_id)
    model_grades.add_grade(db, model_grades.ModelGrade(**said, result="PASS", reason="", question=""), trace_id)


def test_every_table_is_erased_and_expires_or_is_known_to_hold_nothing_personal(database):
    assert {table.name for table in tables(database)} >= IMPERSONAL
    for table in personal_tables(database):
        assert table.is_by_trace or table.is_by_run or table.name == "rejected_spans", table.name
        assert table.time_column, table.name


def test_a_user_leaves_every_table_and_the_others_stay_as_they_were(any_database):
    db, user = any_database, secrets.token_hex(12)
    send(db, paying("U-2", attributes={"trajectory.task.id": "T-2"}).spans)
    rules = rulebook(SHOP_POLICY, limits={"budgets": {"max_calls": 99, "per": "user", "within": "1d"}})
    worker = graded(db, Worker(db, lambda: rules, Settings(settle=0, redaction_key=KEY)))
    before = everything(db)
    run = paying(user, attributes={"trajectory.run.id": f"it's {user}", "trajectory.task.id": user})
    for piece in (run.spans[1:], run.spans[:1]):  # first a rootless run under another id, which leaves history
        send(db, piece)
        graded(db, worker)
    no_run = paying()
    send(db, [no_run.span("GET /me", {"enduser.id": user})])
    insert_payloads(db, {run.trace_id: user.encode()}, "", time.time_ns(), 10**12)
    remark_on(db, f"it's {user}", run.trace_id)
    note_write(db, Write("worker", 1, [Row(f"it's {user}", [run.trace_id], time.time_ns())]))

    counted = rows_in(db, select(db, SETTINGS, None, user))
    assert +counted == {name: counted[name] for name in before.keys() - {"rejected_spans"}}
    assert counted["spans"] == len(run.spans) + 1
    assert erased(db, user=user) == {f"it's {user}", run.trace_id}
    assert everything(db) == before


def test_the_bytes_leave_the_disk(database, tmp_path):
    user = secrets.token_hex(12)
    send(database, [*paying(user, attributes={"trajectory.run.id": user}).spans, *paying().spans])
    graded(database)
    insert_payloads(database, {"t": b"x"}, "", time.time_ns(), 10**12)
    listed = "SELECT path FROM system.parts WHERE table IN ('spans', 'run_states', 'run_keys')"
    parts = [Path(path) for (path,) in database.rows(listed)]

    def files_naming_the_user():
        return [file for file in tmp_path.rglob("*") if file.is_file() and user.encode() in file.read_bytes()]

    assert len(parts) >= 3 and all(part.exists() for part in parts) and files_naming_the_user()
    erased(database, user=user)
    assert not any(part.exists() for part in parts) and not files_naming_the_user()
    assert len(statuses(database)) == 1


def test_neither_a_worker_nor_a_late_span_brings_a_run_back(database):
    send(database, (run := paying()).spans)
    worker = graded(database)
    send(database, [run.call("close_account")])
    in_hand = Regrade(database, RulesOfRuns(SHOP, {}.get, ()), SETTINGS).plan([run.trace_id])
    erased(database, user="U-1")
    assert in_hand.changes
    worker._writer.write(in_hand, worker._writer.hold([run.trace_id]), [run.trace_id], 0)
    send(database, run.spans[1:])
    graded(database, worker)
    assert not statuses(database)
    Janitor(database, SETTINGS).tidy(time.time_ns())
    assert set(everything(database).values()) == {"[]"}


def test_a_run_that_takes_an_id_while_it_is_being_erased_is_graded_afterwards(database, monkeypatch):
    named = {"trajectory.run.id": "order-7"}
    send(database, paying("kim", attributes=named).spans)
    worker = graded(database)
    with monkeypatch.context() as interrupted:
        interrupted.setattr("tracegrade_store.retention.erasure.delete_marked", lambda *_: [])
        erased(database, user="kim")
    send(database, paying("lee", attributes=named, is_checked=False).spans)
    graded(database, worker)
    Janitor(database, SETTINGS).tidy(time.time_ns())
    wait_until(lambda: graded(database, worker) and statuses(database) == {"order-7": "FAIL"})
    Janitor(database, SETTINGS).tidy(time.time_ns())
    assert database.rows("SELECT user_id FROM runs") == [("lee",)]
    assert "kim" not in repr(everything(database))


def test_a_run_that_takes_an_id_is_graded_though_the_erased_one_is_resent_beside_it(database):
    named = {"trajectory.run.id": "order-7"}
    kim = paying("kim", attributes=named)
    send(database, kim.spans)
    worker = graded(database)
    erased(database, user="kim")
    send(database, [*kim.spans, *paying("lee", attributes=named, is_checked=False).spans])
    wait_until(lambda: graded(database, worker) and statuses(database) == {"order-7": "FAIL"})
    Janitor(database, SETTINGS).tidy(time.time_ns())
    assert database.rows("SELECT user_id FROM runs") == [("lee",)]
    assert "kim" not in repr(everything(database))


def test_a_user_is_found_by_the_id_that_was_sent(database):
    settings = Settings(redaction_key=KEY, redact="email", redact_attributes="user.id")
    for user in ("kim@example.com", "U-7", "U-8"):
        send(database, paying(user).spans, redactor=Redactor(KEY.encode(), (), settings.personal))
    graded(database)
    assert len(erased(database, user="kim@example.com", settings=settings)) == 1
    assert len(erased(database, user="U-7")) == 1  # even after the settings have changed
    assert len(statuses(database)) == 1


def test_a_user_whom_only_log_records_name_is_found(database):
    send(database, with_record(capture("codex/patch"), "codex.user_prompt", {"user.email": "lee@example.com"}))
    worker = graded(database)
    before = everything(database)
    for session in ("codex/push", "codex/records"):
        send(database, with_record(capture(session), "codex.user_prompt", {"user.email": "kim@example.com"}))
    graded(database, worker)
    assert len(erased(database, user="kim@example.com")) == 2
    assert everything(database) == before


def test_a_tenant_goes_with_its_share_of_a_gateways_spans(database):
    south = paying(tenant="south")
    send_keyed(database, south, "south")
    worker = graded(database)
    before = everything(database)
    on_souths_trace = paying(trace_id=south.trace_id)
    for span in on_souths_trace.spans:
        span.span_id, span.parent_id = span.span_id[::-1], span.parent_id[::-1]
    for run in (paying(), on_souths_trace):
        send_keyed(database, run, "north")
    send(database, paying().spans)
    graded(database, worker)
    assert list(statuses(database).values()) == ["PASS"] * 4

    assert erased(database, "south", "U-9") == set()
    assert len(erased(database, "north")) == 3
    assert everything(database) == before


def test_a_tenant_cannot_erase_a_trace_by_joining_it(database):
    other = paying()
    send(database, [other.span("GET /")])
    before = everything(database)
    joining = paying(trace_id=other.trace_id).root
    joining.span_id = joining.span_id[::-1]
    send(database, [joining], sender=Sender("agent", "agent", "north"))
    erased(database, "north")
    assert everything(database) == before


def test_a_run_that_grew_too_large_is_still_its_users(database):
    send(database, (run := paying("kim")).spans, days_ago=10)
    worker = graded(database, max_run_spans=10)
    send(database, [run.span("noise") for _ in range(10)])
    graded(database, worker)
    assert statuses(database) == {run.trace_id: "INCONCLUSIVE"}
    Janitor(database, Settings(keep_spans="7d")).tidy(time.time_ns())
    assert erased(database, user="kim") == {run.trace_id}


def test_a_tenant_is_found_under_its_token(database):
    settings = Settings(redaction_key=KEY, redact_patterns=r"\bCUST-\d+\b")
    own, other = paying(tenant="CUST-1"), paying(tenant="CUST-2")
    send(database, own.spans + other.spans, redactor=Redactor(KEY.encode(), (), settings.personal))
    graded(database)
    assert erased(database, "CUST-1", settings=settings) == {own.trace_id}
    assert database.rows("SELECT DISTINCT TraceId FROM spans") == [(other.trace_id,)]
