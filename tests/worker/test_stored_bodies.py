"""ClickHouse finds the end of a verdict's JSON itself, so nothing in a span may end it early."""

import random

from support.chat_builder import Chat
from support.chats import from_file, stored
from support.stores import graded, send

BITS = ["{", "}", '"', "\\", '\\"', "\\\\", "[", "]", "\n", "\x00", "\u2028", "é", "😀", "'", '"},{"run_id":"x"', " "]


def test_a_verdict_comes_back_whole_whatever_its_texts_hold(any_database):
    rng, runs = random.Random(0), []
    for number in range(40):
        request, answer = ("".join(["a", *rng.choices(BITS, k=rng.choice([1, 3, 40, 9000]))]) for _ in range(2))
        (chat := Chat(f"chat-{number}")).say(request, answer=answer)
        runs += chat.runs
    send(any_database, [span for run in runs for span in run.spans])
    graded(any_database)
    expected = from_file(runs)
    assert len({verdict.answer for verdict in expected.values()}) > 30
    assert stored(any_database) == expected
