"""The cache keeps one copy of a chat's history, which must never show in a verdict."""

import asyncio
import gc
import json
import random
import weakref
from copy import deepcopy

import pytest

from support.chat_builder import Chat, said
from support.chats import check, from_file, pay, stored
from support.otlp import REDACTOR
from support.runs import SHOP, to_otlp_json
from support.stores import graded
from tracegrade.conversations.cache import Loaded, TurnCache
from tracegrade_collector.collector import Collector
from tracegrade_collector.otlp import decode_json
from tracegrade_graders import assemble, grade
from tracegrade_graders.dialects.inputs import read_input
from tracegrade_graders.runs.folding import fold, unfold

INPUT = "gen_ai.input.messages"


def chat_of_four():
    chat = Chat()
    for number, story in enumerate((check, None, pay, pay)):
        chat.say(f"Pay invoice I-1, as I said {number} times. Grüße!", story)
    return chat


def collect(db, worker, spans):
    async def send():
        collector = Collector(db, REDACTOR, recent=worker.recent)
        await collector.start()
        await collector.export(decode_json(json.dumps(to_otlp_json(spans))).SerializeToString())
        await collector.stop()

    asyncio.run(send())
    graded(db, worker)


def test_a_history_that_repeats_an_earlier_one_is_dropped_and_comes_back_whole():
    spans = chat_of_four().spans
    sent = deepcopy(spans)
    runs = assemble(spans)
    before = [each.verdict for each in grade(runs, SHOP)]
    assert all(map(fold, runs))
    is_text = [
        [isinstance(node.attributes[INPUT], str) for node in run.nodes if node.kind == "decision"] for run in runs
    ]
    assert (is_text[0], is_text[-1]) == ([True, False], [False, False])
    for run in runs:
        unfold(run)
    assert spans == sent
    for run in runs:
        fold(run)
    assert [each.verdict for each in grade(runs, SHOP)] == before
    assert spans == sent


@pytest.mark.parametrize("seed", range(4))
def test_late_spans_and_turns_of_a_folded_chat_end_as_in_a_file(database, seed):
    runs, worker = chat_of_four().runs, graded(database)
    pieces = [piece for run in runs for piece in (run.spans[1:], run.spans[:1])]
    if seed:
        random.Random(seed).shuffle(pieces)
    for piece in pieces:
        collect(database, worker, piece)
    assert stored(database) == from_file(runs)


def test_a_chat_that_is_kept_holds_nothing_of_another_that_began_alike():
    def graded_chat(name, words):
        chat = Chat(name)
        chat.history += [said("system", "Be kind.")]
        chat.say("Hello.", answer="How can I help?")
        chat.say(words)
        list(grade(runs := assemble(chat.spans), SHOP))
        assert [*map(fold, runs)][-1]
        return runs

    erased, kept = graded_chat("erased", "Something private."), graded_chat("kept", "Nothing, thanks.")
    private = weakref.ref(erased[-1].nodes[-1].given)
    assert "Something private." in private().text
    del erased
    gc.collect()
    assert private() is None
    unfold(kept[0])
    assert "Hello." in kept[0].nodes[-1].attributes[INPUT]


def test_a_dropped_text_comes_back_with_its_own_spacing():
    text, listed, read = "[ " + json.dumps(said("user", "Grüße"), ensure_ascii=False), None, []
    for number in range(6):
        text += f",\n{json.dumps(said('user', str(number)))}"
        whole = text + " " * (number % 3) + "]" + "\n" * (number % 2)
        read.append((listed := read_input(whole, listed), whole))
    for listed, _ in read[:-1]:
        listed.drop_text()
    assert [listed.text for listed, _ in read] == [whole for _, whole in read]


def test_of_two_readings_of_the_same_spans_the_cached_one_comes_back_whole():
    """One plan can take a turn from the cache, and assemble it again as its task's neighbour."""
    chat = chat_of_four()
    sent = deepcopy(chat.runs[0].spans)
    runs = [*assemble(chat.runs[0].spans)]
    list(grade(runs, SHOP))
    list(grade(again := assemble(chat.spans), SHOP))
    TurnCache().keep([Loaded.of(run, 1, 1) for run in runs + again])
    unfold(runs[0])
    assert chat.runs[0].spans == sent
