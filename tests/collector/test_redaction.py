import base64
import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.otlp import REDACTOR, pairs, request, span, store, trace_id
from tracegrade_collector.preparation import prepare
from tracegrade_collector.redaction import Redactor
from tracegrade_collector.redaction.prefilter import compile_bytes, prefilter
from tracegrade_schemas.secrets import TOKEN, label_of
from tracegrade_schemas.span import REJECTED
from tracegrade_store.spans.traces import load_spans

KEY = "sk-" + "a1B2" * 8
PEM = "-----BEGIN RSA PRIVATE KEY-----\nMIIE/x+y\nabc=\n-----END RSA PRIVATE KEY-----"
PATTERNS = [
    r"\d+",
    r'"pin": *\d+',
    r'"a": *"(?P<secret>[^"]+)"',
    r"^a.",
    r"\bn\w*$",
    r"[^a]{2,3}",
    r"(?s).+",
    r"\\+",
    r'[,:{"]+',
    r"(?i)É\s|\Qa/\E1",
    r"[[:alpha:]\]]\x{1F600}",
    r"\pL\PL",
    r"a*",
]
REDACTORS = {pattern: Redactor(b"k", [pattern]) for pattern in PATTERNS}
awkward = st.text('an1é"\\/\n \t,😀', max_size=8)
json_values = st.recursive(
    awkward | st.integers() | st.booleans() | st.none() | st.floats(-9, 9),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["pin", "a", "\\"]), inner)
        | inner.map(json.dumps)
    ),
    max_leaves=6,
)
seeded = settings(max_examples=200, derandomize=True, deadline=None)


def tokens(text):
    return [found[0] for found in re.finditer(TOKEN, text)]


@pytest.mark.parametrize(
    ("before", "secret", "after"),
    [("key:\n", KEY, ""), ("", PEM, ""), ("Bearer ", "abc/DEF+123" * 3 + "==", " x"), ("db://me:", "pä=ss", "@host")],
)
def test_a_secret_gets_one_token_however_it_is_escaped(before, secret, after):
    text = before + secret + after
    plain = REDACTOR.redact_text(text)
    (token,) = tokens(plain)
    assert plain == before + token + after
    once = json.dumps({"k": text})
    eager = once.replace("/", "\\/").replace("+", "\\u002B").replace("=", "\\u003d").replace("s", "\\u0073")
    for encoded in (once, eager):
        assert json.loads(REDACTOR.redact_text(encoded)) == {"k": plain}
        assert json.loads(json.loads(REDACTOR.redact_text(json.dumps([encoded])))[0]) == {"k": plain}
        assert tokens(REDACTOR.redact_text(encoded[:-1])) == [token]
        assert tokens(REDACTOR.redact_text("It said " + json.dumps(encoded))) == [token]


def test_tokens_differ_by_value_and_by_key_but_not_by_context():
    token = REDACTOR.redact_text(KEY)
    assert REDACTOR.redact_text(f"Bearer {KEY}") == f"Bearer {token}"
    assert len({token, REDACTOR.redact_text(KEY + "x"), Redactor(b"other").redact_text(KEY)}) == 3


@pytest.mark.parametrize("text", ["task-" + "a" * 30, '{ "a" :"\\u00e9 task-' + "a" * 30 + '",\n"n": 1.50}'])
def test_text_that_only_looks_like_a_secret_is_unchanged(text):
    assert REDACTOR.may_hold_secret(text.encode())
    assert REDACTOR.redact_text(text) == text


def test_a_pattern_that_spans_key_and_value_replaces_the_value():
    redacted = json.loads(REDACTORS[r'"pin": *\d+'].redact_text('{"pin": 1234, "n": 1234}'))
    assert redacted == {"pin": tokens(redacted["pin"])[0], "n": 1234}


def test_patterns_can_be_replaced_and_label_their_tokens():
    redactor = Redactor(b"k", ["old"])
    redactor.set_patterns(["ACME-[0-9]+"])
    assert redactor.redact_text("old ACME-12").startswith(f"old [secret:{label_of('ACME-[0-9]+')}:")


@seeded
@given(st.sampled_from(PATTERNS), st.lists(json_values, max_size=3), st.booleans())
def test_json_stays_valid_and_tokens_survive_whatever_the_pattern(pattern, value, ascii_only):
    once = REDACTORS[pattern].redact_text(json.dumps(value, ensure_ascii=ascii_only))
    assert len(json.loads(once)) == len(value)
    assert set(tokens(REDACTORS[pattern].redact_text(once))) >= set(tokens(once))


PREFILTERS = {pattern: (compile_bytes(pattern), prefilter([pattern])) for pattern in PATTERNS}


@seeded
@given(st.sampled_from(PATTERNS), awkward)
def test_the_prefilter_misses_nothing(pattern, text):
    exact, may_hold = PREFILTERS[pattern]
    if exact.search(text.encode()):
        for form in (text, json.dumps(text), json.dumps(json.dumps(text).replace("/", "\\/"))):
            assert may_hold(b"x" + form.encode() + b"x")


def test_the_prefilter_sees_any_character_behind_its_escape():
    for code in range(128):
        may_hold = prefilter([rf"<\x{code:02x}>"])
        assert may_hold(rb"<\u%04x>" % code)
        assert may_hold(rb"<\\u%04X>" % code)
        assert not may_hold(rb"\u003c \u0026 \u003e")


def test_no_length_byte_hides_a_secret():
    redactor = Redactor(b"k", [r"^PIN\d+$"])
    for length in range(len(KEY), 140):
        for secret in (KEY.ljust(length), "PIN".ljust(length, "7")):
            assert secret.encode() not in prepare(request(span(1, {"a": secret})).SerializeToString(), redactor).body


def test_a_policys_pattern_finds_numbers_and_map_members(database):
    redactor = Redactor(b"k", [r"\b\d{16}\b", r'"pin": *\d+'])
    card = 4111111111111111
    store(database, request(span(1, {"card": card, "n": 7})), redactor=redactor)
    store(database, request(span(2, {"m": {"pin": 12, "cards": [card]}})), redactor=redactor)
    first, second = sorted(load_spans(database, [trace_id(1)]), key=lambda found: found.span_id)
    token = redactor.redact_text(str(card))
    assert first.attributes == {"card": token, "n": 7}
    assert second.attributes["m"] == {"pin": tokens(second.attributes["m"]["pin"])[0], "cards": [token]}


def test_no_secret_reaches_the_store_or_its_temporary_file(database):
    everywhere = {KEY: KEY, "deep": [{KEY: [KEY, KEY.encode()]}]}
    message = request(
        span(
            1,
            everywhere,
            name=KEY,
            trace_state=KEY,
            status={"message": KEY},
            events=[{"name": KEY, "attributes": pairs(everywhere)}],
            links=[{"trace_state": KEY, "attributes": pairs(everywhere)}],
        ),
        span(0, name=KEY),
        resource={"service.name": KEY, **everywhere},
    )
    group = message.resource_spans[0]
    group.schema_url = group.scope_spans[0].scope.name = KEY
    group.scope_spans[0].scope.attributes.extend(pairs(everywhere))
    message.MergeFromString(b"\x72" + bytes([len(KEY)]) + KEY.encode())  # an unknown field, with our sender's number

    prepared = store(database, message)
    (stored,) = (found for found in load_spans(database, [trace_id(1)]) if found.name != REJECTED)
    token = REDACTOR.redact_text(KEY)
    assert KEY.encode() not in prepared.body
    assert base64.b64encode(KEY.encode()) not in prepared.body
    assert KEY not in repr(prepared.rejected)
    assert (stored.name, stored.events[0].attributes[token], stored.service, stored.sender) == (token, token, token, "")


@pytest.mark.parametrize("indent", [None, 1])
def test_a_secret_is_found_wherever_it_stands_in_a_long_history(indent):
    def history(place, text):
        return json.dumps(
            [{"say": text if each == place else 'a, "b"]', "n": each} for each in range(30)], indent=indent
        )

    for place in range(30):
        sent = history(place, KEY)
        assert sent != REDACTOR.redact_text(sent) == history(place, REDACTOR.redact_text(KEY))
