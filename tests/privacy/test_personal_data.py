import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.oracles import POLICY, started, web_server
from support.otlp import log_record, logs_request, pairs, request, span, store, trace_id
from support.runs import rulebook
from support.server import wait_until
from support.stores import graded, send, statuses
from tracegrade.config.settings import Settings
from tracegrade.worker.loop import Worker
from tracegrade_collector.otlp.logs import decode_logs_protobuf
from tracegrade_collector.redaction import Redactor
from tracegrade_schemas.secrets import KINDS, PERSONAL_TOKEN, Personal
from tracegrade_store.spans.traces import load_spans

REDACTOR = Redactor(b"key", (), Personal(KINDS, (r"\bEMP-\d+",), ("home", "patient.*")))
KIM, CARD = "kim@example.com", 4111111111111111
VALUES = [KIM, "o'brien+x@mail.example.co.uk", "jürgen@müller.de", "+44 20 7946 0958", "(415) 555-0100", "EMP-12"]
VALUES += ["4111 1111 1111 1111", "3782-822463-10005", str(CARD), "4111.1111.1111.1111", "kim%40x.com"]
VALUES += ["4111%201111%201111%201111", "4111+1111+1111+1111"]
redact = REDACTOR.redact_text


@pytest.mark.parametrize("value", VALUES)
def test_a_value_has_one_token_wherever_it_stands(value):
    token = redact(value)
    assert re.fullmatch(PERSONAL_TOKEN, token)
    assert token != Redactor(b"other", (), Personal(KINDS, (r"\bEMP-\d+",))).redact_text(value)
    for form in ("See {}.", "<{}>, 12", "{{'to': '{}'}}", "请联系{}谢谢", '{{"cut": "line\\n{} and'):
        assert redact(form.format(value)) == form.format(token)
    nested = json.loads(redact(json.dumps({value: json.dumps([f"a\n{value}"])})))
    assert json.loads(nested[token]) == [f"a\n{token}"]


@pytest.mark.parametrize("form", ["card_{}", "card{}", "pay_{}_visa", "cardNumber{}"])
def test_a_card_number_is_found_beside_a_word(form):
    assert redact(form.format(CARD)) == form.format(redact(str(CARD)))


@pytest.mark.parametrize("before", ["exp 12/2027", "order 5521", "+1 415 555 0100"])
@pytest.mark.parametrize("value", ["4111 1111 1111 1111", "415-555-0101"])
def test_digits_before_a_value_do_not_hide_it(before, value):
    assert redact(f"{before} {value}") == f"{redact(before)} {redact(value)}"


@pytest.mark.parametrize(
    "text",
    [
        *("4111 1111 1111 1112", "0.4111111111111111", "1700000000123456789", "DE89 4111 1111 1111 1111 00"),
        *("2026-01-31T09:00:00+01:00", "192.168.100.1", "+1234567", "react@18.2.0", "@kim", '{"a": 1.50,"b":true}'),
        *("4f4111111111111111ab", "100%40 off"),
    ],
)
def test_other_text_stays(text):
    assert redact(text) == text


@pytest.mark.parametrize(
    ("one", "other"), [(KIM, KIM.upper()), ("+1 415 555 0100", "415-555-0100"), (str(CARD), "4111-1111-1111-1111")]
)
def test_two_spellings_differ_only_in_case(one, other):
    assert redact(one) != redact(other) and redact(one).lower() == redact(other).lower()


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.recursive(st.sampled_from([*VALUES, CARD, None]) | st.text(), st.lists, max_leaves=6))
def test_json_stays_json_and_a_token_is_not_replaced_again(value):
    once = redact(json.dumps([value]))
    assert redact(once) == once
    assert not any(each in str(json.loads(once)) for each in VALUES)


def test_only_what_is_asked_for_is_replaced():
    assert Redactor(b"key").redact_text(KIM) == Redactor(b"key", (), Personal(("card",))).redact_text(KIM) == KIM


def test_nothing_that_a_span_or_log_record_holds_is_stored(database):
    held = {KIM: KIM, "deep": {"list": [KIM, CARD]}, "json": json.dumps({"to": KIM}), "bytes": KIM.encode()}
    held |= {"card": CARD, "home": "1 Elm Street", "patient.age": 987654, "patient.notes": {"a": ["Elm"]}}
    full = span(1, held, name=KIM, status={"message": KIM}, trace_state=f"a={KIM}")
    full.events.add(name=KIM, attributes=pairs(held))
    full.links.add(trace_id=b"1" * 16, span_id=b"1" * 8, attributes=pairs(held))
    store(database, request(full, resource=held), redactor=REDACTOR)
    for number, (name, value) in enumerate(held.items(), 2):  # alone, nothing else sends it down the slow path
        store(database, request(span(number, {name: value})), redactor=REDACTOR)
    store(database, decode_logs_protobuf(logs_request(log_record(KIM)).SerializeToString()).request, redactor=REDACTOR)
    spans = load_spans(database, [trace_id(1)])
    assert len(spans) == len(held) + 2
    assert not re.search(f"kim@|a2ltQ|{CARD}|Elm|987654", repr(database.rows("SELECT * EXCEPT Digest FROM spans")))
    assert len({each.attributes["home"] for each in spans if "home" in each.attributes}) == 1


def test_an_oracles_answer_has_the_tokens_of_the_spans(database):
    run = started()
    run.write("create_ticket", {"for": KIM}, "T-1")
    service = Settings(settle=0, redaction_key="k" * 32, redact="email")
    send(database, run.end(), redactor=Redactor(b"k" * 32, (), service.personal))
    with web_server() as web:
        web.answer = lambda _: (200, [{"owner": KIM}])
        expected = {"expect": {"completed": "records[0].owner == calls[0].args['for']"}}
        rules = rulebook(json.dumps(POLICY), oracle={"http": web.url + "/{task_id}", "window": "0"}, outcome=expected)
        worker = Worker(database, lambda: rules, service)
        wait_until(lambda: graded(database, worker) and statuses(database) != {run.trace_id: "PENDING"})
    assert statuses(database) == {run.trace_id: "PASS"}
    assert KIM not in repr(database.rows("SELECT * FROM spans"))
