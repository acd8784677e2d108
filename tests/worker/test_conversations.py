"""The service grades the turns of a conversation as one file would, however they arrive."""

import random
from dataclasses import replace

import pytest

from support.chat_builder import Chat
from support.chats import check, from_file, look_up, one_by_one, pay, results, stored, time_out, turn
from support.runs import OMIT, SHOP, SHOP_POLICY, rulebook
from support.server import wait_until
from support.stores import graded, paying, send
from tracegrade.config.settings import Settings
from tracegrade.conversations import cache, joining, threads
from tracegrade.worker import batches, regrade, span_source, turns
from tracegrade.worker.loop import Worker
from tracegrade_graders.runs import conversations
from tracegrade_store.queries.sql import run_query
from tracegrade_store.retention.erasure import Selection, erase
from tracegrade_store.verdicts.conversations import runs_of_conversation
from tracegrade_store.verdicts.run_states import current_states, states_of


@pytest.fixture
def loaded(monkeypatch):
    """The stored traces that were loaded for another turn's sake."""
    traces, load = [], joining.load_spans

    def noting(db, ids, skipped):
        traces.extend(ids := list(ids))
        return load(db, ids, skipped)

    monkeypatch.setattr(joining, "load_spans", noting)
    return traces


def codes(db, run):
    verdict = stored(db)[run.trace_id]
    return {each.code for each in (*verdict.findings, *verdict.gaps)}


def test_a_turn_is_judged_by_those_before_it_and_the_conversation_by_its_worst(any_database):
    db, runs = any_database, [turn(0, check), turn(2, pay), turn(4, pay)]
    one_by_one(db, runs)
    assert results(db, runs) == ["PASS", "PASS", "FAIL"]
    assert stored(db) == from_file(runs)
    ids = [run.trace_id for run in runs]
    query = "SELECT conversation_id, tenant_id, user_id, verdict, turns, run_ids FROM conversations"
    assert run_query(db, query, tenant="north").rows == [["chat-1", "north", "U-1", "FAIL", 3, ids]]
    assert run_query(db, query, tenant="south").rows == []
    assert [run.run_id for run in runs_of_conversation(db, "chat-1", None, 10)] == ids
    assert runs_of_conversation(db, "chat-1", "south", 10) == []
    for view in ("runs", "verdicts", "findings", "steps"):
        assert db.rows(f"SELECT DISTINCT conversation_id FROM {view}") == [("chat-1",)]


@pytest.mark.parametrize("seed", range(4))
def test_turns_that_come_shuffled_and_in_pieces_end_as_in_a_file(database, seed):
    rng = random.Random(seed)
    steps = [[check], [time_out], [], [look_up], [pay], [check, pay]]
    gap = 30 if seed % 2 else 3  # beyond the skew of clocks, or within it
    runs = [turn(gap * at, *own, user=rng.choice(["U-1", "U-1", OMIT, "U-2"])) for at, own in enumerate(steps)]
    runs.append(turn(4 * gap + 0.01, pay))  # beside another
    pieces = [piece for run in runs for piece in (run.spans[:1], run.spans[1:]) if piece]
    rng.shuffle(pieces)
    worker = None
    for piece in pieces:
        send(database, piece)
        worker = graded(database, worker if rng.random() < 0.8 else None)
    assert stored(database) == from_file(runs)


def test_a_late_turn_lifts_an_accusation_and_another_brings_one(database):
    first, second, third = runs = turn(0, check), turn(2, pay), turn(4, pay)
    worker = one_by_one(database, [third])
    assert results(database, [third]) == ["FAIL"]
    one_by_one(database, [first], worker)
    assert results(database, [third]) == ["PASS"]
    one_by_one(database, [second], worker)
    assert "state.duplicate_effect" in codes(database, third) and stored(database) == from_file(runs)


def test_a_restart_between_turns_changes_nothing(database):
    runs = [turn(0, check), turn(2, pay), turn(4, pay)]
    for run in runs:
        one_by_one(database, [run])
    assert stored(database) == from_file(runs)


def test_a_write_leaves_the_unreconciled_list_when_any_later_turn_looks_it_up(database):
    runs = [turn(0, check, time_out), turn(2), turn(4), turn(6, look_up)]
    worker = one_by_one(database, runs[:3])
    assert stored(database)[runs[0].trace_id].unreconciled
    one_by_one(database, runs[3:], worker)
    assert not stored(database)[runs[0].trace_id].unreconciled and stored(database) == from_file(runs)


def test_a_paused_turn_passes_once_it_is_resumed_even_after_a_side_call(database):
    rules = rulebook(SHOP_POLICY, evidence={"authorization": "all"})
    chat = Chat(resends_history=False)
    chat.turn("Top up 500.")
    chat.pause("top_up", {"amount": 500})
    chat.say("Write a title for this chat.", attributes={"gen_ai.agent.name": "titler"})
    chat.resume(True).write("top_up", {"amount": 500}, "U-1", attributes=chat.paused_call)
    chat.end()
    worker = one_by_one(database, chat.runs[:2], Worker(database, lambda: rules, Settings(settle=0)))
    assert results(database, chat.runs[:1]) == ["INCONCLUSIVE"]
    one_by_one(database, chat.runs[2:], worker)
    assert results(database, chat.runs) == ["PASS"] * 3 and stored(database) == from_file(chat.runs, rules)


def test_a_task_is_held_to_its_contract_at_its_last_turn(database):
    rules = rulebook(SHOP_POLICY, tasks=[{"id": "T-1", "writes": [{"name": "pay"}]}])
    runs = [turn(at, step, attributes={"trajectory.task.id": "T-1"}) for at, step in ((0, check), (20, pay))]
    worker = one_by_one(database, runs[:1], Worker(database, lambda: rules, Settings(settle=0)))
    assert results(database, runs[:1]) != ["PASS"]
    one_by_one(database, runs[1:], worker)
    assert results(database, runs[:1]) == ["PASS"] and stored(database) == from_file(runs, rules)


@pytest.mark.parametrize(
    "moved", [{"trajectory.conversation.id": "chat-2"}, {"user.id": "U-2"}, {"trajectory.run.id": "named"}], ids=str
)
def test_a_turn_that_its_root_moves_regrades_the_conversation_that_it_left(database, moved):
    first, second = runs = turn(0, check, attributes=moved), turn(2, pay)
    first.spans[1].attributes |= {"gen_ai.conversation.id": "chat-1", "user.id": "U-1", "trajectory.tenant.id": "north"}
    send(database, [*first.spans[1:], *second.spans])
    worker = graded(database)
    assert results(database, [second]) == ["INCONCLUSIVE"]
    send(database, first.spans[:1])
    graded(database, worker)
    assert stored(database) == from_file(runs)
    assert results(database, [second]) == ["PASS" if "trajectory.run.id" in moved else "FAIL"]


def test_users_and_tenants_who_share_an_id_do_not_vouch_for_each_other(database):
    south = {"trajectory.tenant.id": "south"}
    runs = [turn(0, user=OMIT), turn(1, check, user="U-2"), turn(2, check, attributes=south), turn(3, pay)]
    runs.append(turn(4, user=OMIT))
    one_by_one(database, runs)
    assert "planning.required_step_missing" in codes(database, runs[3]) and stored(database) == from_file(runs)
    listed = database.rows("SELECT tenant_id, user_id, turns FROM conversations ORDER BY ALL")
    assert listed == [("north", "", 1), ("north", "U-1", 1), ("north", "U-2", 2), ("south", "U-1", 1)]


@pytest.mark.parametrize("users", [["U-1"], [OMIT], ["U-1", "U-2", "U-3"]], ids=["one", "none", "several"])
def test_an_id_that_never_changes_loads_a_bounded_number_of_turns(database, monkeypatch, loaded, users):
    for module in (conversations, threads):
        monkeypatch.setattr(module, "MOST_TURNS", 4)
    rng = random.Random(1)
    runs = [turn(2 * at, rng.choice([check, pay]), user=rng.choice(users)) for at in range(48)]
    shuffled, worker = rng.sample(runs, len(runs)), None
    for first in range(0, len(runs), 6):
        loaded.clear()
        send(database, [span for run in shuffled[first : first + 6] for span in run.spans])
        worker = graded(database, worker)
        assert len(loaded) <= 4 * len(users)
    assert stored(database) == from_file(runs)


@pytest.mark.parametrize("is_killed", [False, True])
def test_a_backlog_regrades_a_long_conversation_once_at_its_end(database, monkeypatch, is_killed):
    monkeypatch.setattr(batches, "BATCH_TRACES", 1)
    monkeypatch.setattr(turns, "REGRADES_IN_A_HURRY", 1)
    runs = [turn(0, check, trace_id="0" * 31 + "1"), turn(2, pay), turn(4), paying()]
    worker = one_by_one(database, runs[1:3])
    send(database, [*runs[0].spans, *runs[3].spans])
    worker.step()
    worker.step()
    assert results(database, runs) == ["PASS", "FAIL", "PASS", "PASS"]
    graded(database, None if is_killed else worker)
    assert results(database, runs) == ["PASS"] * 4


def test_a_new_turn_loads_no_other_until_the_cache_lets_them_go(database, monkeypatch, loaded):
    runs = [turn(2 * at, check) for at in range(5)]
    worker = one_by_one(database, runs[:4])
    assert loaded == []
    monkeypatch.setattr(cache, "IDLE_SECONDS", 0)
    worker.step()
    one_by_one(database, runs[4:], worker)
    assert sorted(loaded) == sorted(run.trace_id for run in runs[:4])


def test_a_conversation_that_outgrows_the_cache_is_graded_on_the_second_thread(database, monkeypatch):
    monkeypatch.setattr(joining, "CACHED_SPANS", 3)
    runs = [turn(0, check), turn(2, pay)]
    worker = one_by_one(database, runs)
    wait_until(lambda: worker.step() or len(stored(database)) == 2)
    assert stored(database) == from_file(runs)


def test_runs_without_a_conversation_ask_for_none(database, monkeypatch):
    worker = graded(database)
    send(database, paying().spans)
    asked, rows = [], database.rows
    monkeypatch.setattr(database, "rows", lambda query, *rest: asked.append(query) or rows(query, *rest))
    graded(database, worker)
    assert asked and not [query for query in asked if "gone_turns" in query or "span_horizon" in query]


@pytest.mark.parametrize("order", [1, -1], ids=["in order", "late"])
def test_a_turn_that_is_too_large_leaves_later_ones_undecided(database, order):
    runs = [turn(0, *[check] * 5), turn(9, pay)]
    one_by_one(database, runs[::order], graded(database, max_run_spans=15))
    assert [codes(database, run) for run in runs] == [{"evidence.run_too_large"}, {"evidence.turn_missing"}]
    assert database.rows("SELECT verdict, turns FROM conversations") == [("INCONCLUSIVE", 2)]
    assert len(runs_of_conversation(database, "chat-1", "north", 10)) == 2


def test_a_turn_that_cannot_be_read_leaves_later_ones_undecided(database, monkeypatch):
    runs, load = [turn(0, check), turn(2, pay)], span_source.load_spans
    monkeypatch.setattr(
        span_source, "load_spans", lambda db, ids, skip: 1 / (runs[0].trace_id not in ids) and load(db, ids, skip)
    )
    one_by_one(database, runs)
    assert [codes(database, run) for run in runs] == [{"evidence.grader_error"}, {"evidence.turn_missing"}]
    assert len(runs_of_conversation(database, "chat-1", "north", 10)) == 2


def test_a_regrade_reads_the_other_turns_under_the_new_rules(database):
    rules = [rulebook(SHOP_POLICY.replace("- check_id", "- find_payment"))]
    runs = [turn(0, check), turn(2, pay)]
    worker = one_by_one(database, runs, Worker(database, lambda: rules[-1], Settings(settle=0)))
    assert results(database, runs) == ["PASS", "FAIL"]
    rules.append(SHOP)
    worker.regrade([runs[1].trace_id])
    graded(database, worker)
    assert results(database, runs) == ["PASS", "PASS"]


def test_a_secret_in_an_id_is_masked_and_still_keeps_conversations_apart(database):
    runs = [turn(0, check, chat="PIN-1111"), turn(2, pay, chat="PIN-2222"), turn(4, pay, chat="PIN-1111")]
    one_by_one(database, runs)
    assert results(database, runs) == ["PASS", "FAIL", "PASS"]
    assert "PIN-" not in repr(database.rows("SELECT * FROM run_keys") + database.rows("SELECT * FROM run_states"))


def test_a_conversation_goes_on_from_runs_that_an_older_version_stored(database):
    runs = [turn(0, check), turn(2, pay)]
    one_by_one(database, runs[:1])
    older = "revision + 1 AS revision, '2.40' AS grader_version, '' AS conversation_id"
    older += ", defaultValueOfArgumentType(turn) AS turn"
    database.command(f"INSERT INTO run_states SELECT * REPLACE ({older}) FROM run_states FINAL")
    database.command("ALTER TABLE run_keys DELETE WHERE started_ns != 0 SETTINGS mutations_sync = 1")
    worker = Worker(database, lambda: SHOP, Settings(settle=0), is_temporary=True)
    one_by_one(database, runs[1:], worker)
    assert results(database, runs) == ["PASS", "PASS"]
    assert database.rows("SELECT turns FROM conversations") == [(2,)]


def test_a_new_turn_regrades_only_the_turns_that_it_can_bear_on(database, monkeypatch):
    runs = [turn(0, check), turn(20, pay), turn(40, check), turn(60, pay), turn(60.001, pay)]
    seen, grade = [], regrade.grade
    monkeypatch.setattr(regrade, "grade", lambda given, *rest: seen.extend(given) or grade(given, *rest))
    one_by_one(database, runs)
    assert sorted(run.id for run in seen) == sorted(run.trace_id for run in [*runs, runs[3]])
    assert stored(database) == from_file(runs)


def test_a_state_that_is_remembered_counts_only_while_the_store_has_the_same(database):
    runs = [turn(0, check), turn(2, check), turn(4, check)]
    one_by_one(database, runs)
    same, changed, erased = stored = states_of(database, [run.trace_id for run in runs])
    known = {state.run_id: replace(state, edition="remembered") for state in stored}
    known[changed.run_id] = replace(known[changed.run_id], revision=changed.revision - 1)
    erase(database, Selection(runs={erased.run_id}))
    found = {state.run_id: state.edition for state in current_states(database, list(known), known)}
    assert found == {same.run_id: "remembered", changed.run_id: changed.edition}
