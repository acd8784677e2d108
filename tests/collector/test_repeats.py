"""The search for secrets leaves out repeated history, and finds all that a search of every byte leads to."""

import json
import random

import pytest

from support.otlp import REDACTOR, request, span
from tracegrade_collector.preparation import prepare
from tracegrade_collector.redaction import Redactor
from tracegrade_collector.redaction.repeats import without_repeats

WORDS = "the flight leaves at noon and your seat is by the window".split()  # noqa: SIM905
SECRETS = [
    ("sk-" + "a1B2" * 8, "sk-" + "a1B2" * 8),
    # Each of these begins harmlessly, and so can begin in the part that is repeated.
    ("eyJ" + "a" * 3000 + ".eyJ" + "b" * 900 + ".signature123", "signature123"),
    ("https://kim:" + "p4ss" * 700 + "@db.example", "p4ssp4ss"),
    ("password" + " " * 1500 + "= hunter2hunter2", "hunter2"),
    ('curl -d {"a":1} ' + "x" * 170 + " -u kim:hunter2hunter2", "hunter2"),
]


def history(rng, messages):
    texts = (" ".join(rng.choices(WORDS, k=rng.choice([5, 60, 400]))) for _ in range(messages))
    return [{"role": "user", "parts": [{"type": "text", "content": text}]} for text in texts]


def body_of(*texts):
    spans = (span(number, {"gen_ai.input.messages": text}) for number, text in enumerate(texts, 1))
    return request(*spans).SerializeToString()


def test_most_of_a_growing_history_is_left_out():
    messages = history(random.Random(0), 60)
    body = body_of(*(json.dumps(messages[:count]) for count in range(20, 60)))
    assert len(without_repeats(body)) < len(body) / 5


@pytest.mark.parametrize(("text", "secret"), SECRETS, ids=["key", "jwt", "url", "assignment", "command"])
def test_a_secret_is_found_wherever_it_parts_from_an_earlier_copy(text, secret):
    rng = random.Random(1)
    for _ in range(60):
        whole = json.dumps(history(rng, rng.randrange(8, 14)))
        at = whole.index(" the ", rng.randrange(100, len(whole) // 2)) + 1
        cut = rng.randrange(text.index(secret) + 3)
        harmless, harmful = (f"{whole[:at]}{each} {whole[at:]}" for each in (text[:cut] + "\n.", text))
        assert secret.encode() not in prepare(body_of(whole, harmless, harmless, harmful, harmful), REDACTOR).body


def test_a_long_prompt_and_a_long_last_message_are_searched_once():
    prompt, result = (
        {"role": role, "parts": [{"type": "text", "content": role * 5000}]} for role in ("system", "tool")
    )
    rng = random.Random(3)
    chats = [[prompt, *history(rng, 2)[:1], result] for _ in range(3)]
    body = body_of(*(json.dumps(each) for chat in chats for each in (chat, [*chat, {"role": "user"}])))
    kept = without_repeats(body)
    assert kept.count(b"system") < 5000 * 1.2
    assert kept.count(b"tool") < 3 * 5000 * 1.2


@pytest.mark.parametrize(("text", "secret"), SECRETS, ids=["key", "jwt", "url", "assignment", "command"])
def test_a_secret_is_found_in_the_message_that_a_history_adds_or_ends_with(text, secret):
    messages = history(random.Random(4), 12)
    for cut in (0, text.index(secret) + 2):
        harmless, harmful = ({"role": "user", "content": each} for each in (text[:cut], text))
        inputs = [messages, [*messages, harmless], [*messages, harmful], [*messages, harmful, harmless]]
        assert secret.encode() not in prepare(body_of(*map(json.dumps, inputs)), REDACTOR).body


def test_a_policys_own_pattern_is_sought_in_every_byte():
    whole = json.dumps(history(random.Random(2), 20))
    marked = whole[: len(whole) // 2] + "lion" + whole[len(whole) // 2 :]
    redactor = Redactor(b"k", [r"lion[^\x00-\x1f]*zebra"])
    assert redactor.may_hold_secret(body_of(marked, marked + "zebra"), is_repetitive=True)


def test_bytes_that_are_all_beginnings_are_still_searched():
    assert REDACTOR.may_hold_secret(b'\n\x80\x08[{"' * 300_000 + SECRETS[0][0].encode(), is_repetitive=True)
