"""A turn that has lost the root which named its tenant or trial lets no conversation pass that it may belong to."""

import itertools

import pytest

from support.chats import check, from_file, one_by_one, pay, results, stored, turn
from support.runs import OMIT
from support.server import wait_until
from support.stores import graded, send, statuses
from tracegrade_graders.runs.strays import MOST_STRAYS
from tracegrade_schemas.span import PARENT_IS_REMOTE, Sender
from tracegrade_store.queries.sql import run_query
from tracegrade_store.retention.erasure import Selection, erase
from tracegrade_store.verdicts.conversations import keep_places

TRIAL = {"trajectory.trial.id": "2"}


def stray(second, *steps, chat="chat-1", named=None, **options):
    run = turn(second, *steps, chat=chat, **options)
    run.spans.remove(run.root)
    run.spans[0].attributes |= {"gen_ai.conversation.id": chat} | (named or {})
    return run


def gaps(db, run):
    return {gap.code for gap in stored(db)[run.trace_id].gaps}


@pytest.mark.parametrize("order", [*itertools.permutations(range(3))])
def test_a_write_that_may_repeat_a_stray_turns_is_undecided_in_any_order(database, order):
    runs = [turn(0, check), stray(20, pay), turn(40, pay)]
    one_by_one(database, [runs[at] for at in order])
    assert results(database, runs) == ["INCONCLUSIVE"] * 3
    assert stored(database) == from_file(runs)
    assert runs[1].trace_id not in stored(database)[runs[2].trace_id].model_dump_json()


def test_a_tenant_sees_its_conversation_as_undecided_until_the_root_arrives(any_database):
    db, runs = any_database, [turn(0, check), stray(2, pay)]
    worker = one_by_one(db, runs)
    query = "SELECT verdict, turns FROM conversations"
    assert run_query(db, query, tenant="north").rows == [["INCONCLUSIVE", 1]]
    send(db, [runs[1].root])
    graded(db, worker)
    assert run_query(db, query, tenant="north").rows == [["PASS", 2]]


def test_a_prerequisite_in_a_stray_turn_accuses_nobody(database):
    runs = [stray(0, check), turn(2, pay)]
    one_by_one(database, runs)
    assert results(database, runs) == ["INCONCLUSIVE"] * 2


def test_a_failure_beside_a_stray_turn_stands(database):
    runs = [turn(0, pay), stray(2, check)]
    one_by_one(database, runs)
    assert results(database, runs) == ["FAIL", "INCONCLUSIVE"]


@pytest.mark.parametrize(
    ("named", "expected"),
    [
        ({"trajectory.tenant.id": "north"}, "INCONCLUSIVE"),
        (TRIAL, "INCONCLUSIVE"),
        ({"user.id": "U-1"}, "INCONCLUSIVE"),
        ({"trajectory.tenant.id": "south"}, "PASS"),
        ({"trajectory.trial.id": "3"}, "PASS"),
        ({"user.id": "U-2"}, "PASS"),
        ({"gen_ai.conversation.id": "chat-2"}, "PASS"),
    ],
)
def test_what_a_stray_turn_still_names_rules_conversations_out(database, named, expected):
    runs = [turn(0, check, attributes=TRIAL), stray(2, check, named=named)]
    one_by_one(database, runs)
    assert results(database, runs)[0] == expected
    assert stored(database) == from_file(runs)


def test_another_tenants_key_casts_no_doubt(database):
    first = turn(0, check)
    worker = one_by_one(database, [first])
    one_by_one(database, [stray(2, check)], worker, sender=Sender(tenant="south"))
    assert results(database, [first]) == ["PASS"]


def test_no_verdict_wavers_until_the_root_is_overdue(database):
    first, second = turn(0, check), stray(2, pay)
    worker = one_by_one(database, [first, second], graded(database, settle=3600))
    assert statuses(database) == {first.trace_id: "PASS", second.trace_id: "PENDING"}
    send(database, [second.root])
    graded(database, worker)
    assert database.rows("SELECT count() FROM superseded_verdicts") == [(0,)]


def test_the_doubt_comes_when_the_root_is_overdue(database):
    first = turn(0, check)
    worker = one_by_one(database, [first, stray(2, pay)], graded(database, settle=0.05))
    wait_until(lambda: graded(database, worker) and statuses(database)[first.trace_id] == "INCONCLUSIVE")


def test_a_stray_turn_that_fails_at_once_counts_at_once(database):
    first, second = turn(0, check), stray(2, lambda run: run.call("close_account"))
    one_by_one(database, [first, second], graded(database, settle=3600))
    assert statuses(database)[second.trace_id] == "FAIL"
    assert statuses(database)[first.trace_id] != "PASS"


def test_a_stray_turn_that_has_expired_is_remembered(database):
    first, second, third = turn(0, check), stray(2, pay), turn(4, pay)
    worker = one_by_one(database, [first, second])
    keep_places(database, "run_id = {id:String}", id=second.trace_id)
    database.command(f"ALTER TABLE run_states DELETE WHERE run_id = '{second.trace_id}' SETTINGS mutations_sync = 1")
    one_by_one(database, [third], worker)
    assert gaps(database, third) == {"evidence.turn_missing"}


def test_a_stray_turn_that_is_erased_before_it_is_overdue_is_remembered(database):
    first, second, third = turn(0, check), stray(2, pay), turn(4, pay)
    worker = one_by_one(database, [first, second], graded(database, settle=3600))
    erase(database, Selection({second.trace_id}, {(second.trace_id, "")}, set(), None))
    one_by_one(database, [third], worker)
    assert statuses(database)[third.trace_id] == "PENDING"


def below_a_request(second, *steps, is_lost=False, flags=0):
    """Only the web request's span names the trial."""
    run = turn(second, *steps)
    request = run.span("POST /chat", TRIAL, at=second * 1000 - 1, ms=900)
    request.parent_id, run.root.parent_id, run.root.flags = "", request.span_id, flags
    if is_lost:
        run.spans.remove(request)
    return run


@pytest.mark.parametrize("order", [*itertools.permutations(range(3))])
def test_a_sealed_turn_that_has_lost_its_web_request_neither_passes_nor_is_accused(database, order):
    runs = [below_a_request(0, check), below_a_request(2, pay, is_lost=True), below_a_request(4, pay)]
    one_by_one(database, [runs[at] for at in order])
    assert results(database, runs) == ["INCONCLUSIVE"] * 3
    assert stored(database) == from_file(runs)


def test_a_parent_in_another_service_is_no_loss(database):
    runs = [below_a_request(0, check), below_a_request(2, check, is_lost=True, flags=PARENT_IS_REMOTE)]
    one_by_one(database, runs)
    assert results(database, runs) == ["PASS", "PASS"]


@pytest.mark.parametrize("named", [None, {"trajectory.tenant.id": "north"}])
def test_a_stray_turn_without_a_user_may_be_any_of_those_who_share_its_id(database, named):
    runs = [turn(0, user="U-2"), turn(2, check), stray(4, pay, named=named), turn(6, pay)]
    one_by_one(database, runs)
    assert results(database, runs) == ["INCONCLUSIVE"] * 4
    assert stored(database) == from_file(runs)


def test_other_users_stray_turns_neither_hide_one_nor_split_a_conversation(database):
    others = [stray(at, check, named={"user.id": f"X-{at}"}) for at in range(MOST_STRAYS)]
    runs = [turn(50, check, user=OMIT), turn(52, pay), turn(54, check), stray(56, pay, named={"user.id": "U-1"})]
    send(database, [span for run in (*others, *runs) for span in run.spans])
    graded(database)
    assert results(database, runs[1:3]) == ["PASS", "INCONCLUSIVE"]
