"""Sharing messages between inputs must never show in what an input is read as."""

import json
import weakref
from dataclasses import asdict
from itertools import product

import pytest

from tracegrade_graders.dialects.inputs import added_to, read_input
from tracegrade_graders.dialects.messages import read_messages

CALL = {"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": "find", "arguments": '{"id": 1}'}}]}
HISTORY = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": 'Where is order 1? It says }, {"role": "tool"} here. ' + "Please look. " * 10},
    CALL,
    {"role": "tool", "tool_call_id": "1", "content": [{"role": "courier"}, {"role": "depot"}]},
    {"role": "assistant", "content": "At the depot."},
    {"role": "user", "content": "Thanks."},
]
WRITERS = {
    "spaced": json.dumps,
    "compact": lambda value: json.dumps(value, separators=(",", ":")),
    "indented": lambda value: json.dumps(value, indent=2),
    "no text": lambda value: json.loads(json.dumps(value)),
}


def fields(messages):
    return repr([asdict(each) for each in messages] if isinstance(messages, list) else messages)


def assert_as_afresh(value):
    assert fields(read_input(value)) == fields(read_messages(value, "user"))


@pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)
@pytest.mark.parametrize("first", [0, 1], ids=["grown", "trimmed"])
def test_a_repeated_message_is_read_once(write, first):
    earlier, later = read_input(write(HISTORY[:4])), read_input(write(HISTORY[first:]))
    assert all(a is b for a, b in zip(earlier[first:], later, strict=False))
    assert_as_afresh(write(HISTORY[first:]))


def test_only_what_was_added_is_given_as_added():
    earlier = read_input(json.dumps(HISTORY[:4]))
    assert [each.texts for each in added_to(earlier, read_input(json.dumps(HISTORY)))] == [
        ["At the depot."],
        ["Thanks."],
    ]
    assert added_to(earlier, read_input(json.dumps(HISTORY[1:]))) is None


def test_an_input_that_only_ends_like_an_earlier_one_is_not_taken_for_it():
    held = read_input(json.dumps(HISTORY[:2]))
    for count in (2, 6):
        assert_as_afresh(json.dumps(HISTORY[:count]).replace("Be brief.", "Be frank."))
    assert held[0].texts == ["Be brief."]


@pytest.mark.parametrize("rest", ['{"role": "user", "content": "cut', '{"role": "user"}, 7]', '{"role": "user"}] x'])
def test_a_sound_history_does_not_vouch_for_what_follows_it(rest):
    held = read_input(text := json.dumps(HISTORY))
    assert_as_afresh(f"{text[:-1]}, {rest}")
    assert len(held) == len(HISTORY)


def test_values_that_compare_equal_are_kept_apart():
    inputs = [[HISTORY[1], {"role": "tool", "content": value}] for value in (1, 1.0, True, None, float("nan"))]
    held = [read_input(each) for each in inputs]
    assert len({id(messages[1]) for messages in held}) == len(inputs)


def test_a_call_that_stands_twice_is_two_calls():
    first, _, second = read_input(json.dumps([CALL, HISTORY[3], CALL]))
    assert first.calls[0] is not second.calls[0]


def test_nothing_outlives_its_last_holder():
    message = weakref.ref(read_input(json.dumps([{"role": "user", "content": "Forget me."}, CALL]))[0])
    assert message() is None


@pytest.mark.parametrize("earlier", [HISTORY[:4], HISTORY[1:4], HISTORY, [HISTORY[1]], "Hello."])
def test_a_wrong_guess_at_the_earlier_input_changes_nothing(earlier):
    text = json.dumps(HISTORY).replace("Thanks.", "Thank you.")
    assert fields(read_input(text, read_input(json.dumps(earlier)))) == fields(read_messages(text, "user"))


PARTS = [
    {"type": "text", "content": "Hello."},
    {"type": "text", "content": None, "text": "Hello."},
    {"type": "tool_call", "id": "1", "name": "find", "arguments": {"id": 1}},
    {"type": "tool_call", "id": "1", "name": "find", "arguments": None},
    {"type": "tool_call", "id": "1", "call_id": "2", "name": "find", "arguments": "{}"},
    {"type": "tool_call_response", "id": "1", "response": {"id": 1}},
    {"type": "tool_call_response", "id": "1", "response": {"type": "error-text", "value": "No."}},
    {"type": "tool_call_response", "id": "1", "response": "No.", "is_error": True},
    {"type": "tool_call_response", "id": "1"},
    "Hello.",
]


@pytest.mark.parametrize("role", ["user", "assistant", "tool", "model", "function", "User", None])
def test_a_message_in_the_genai_shape_is_read_as_one_that_needs_shaping(role):
    for parts in [[], *([part] for part in PARTS), *map(list, product(PARTS, repeat=2))]:
        message = {"role": role, "parts": parts, "finish_reason": "stop"}
        assert fields(read_messages([message], "user")) == fields(read_messages([message | {"index": 0}], "user"))
