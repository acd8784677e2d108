"""A turn's texts are skipped only where a later turn repeats them."""

import pytest

from tracegrade_graders.base.content import Content
from tracegrade_graders.base.logic import unknown
from tracegrade_graders.base.text_search import Texts
from tracegrade_graders.facts.corpus import Corpus, Passage, Sieve


def may_show(value, *turns):
    """Takes each turn's texts, latest turn first."""
    sieve = Sieve(Content(value, ("", "", "")))
    return [sieve.may_show("said", Corpus(Passage(None, "", text) for text in texts)) for texts in turns]


def test_a_growing_history_is_searched_once(monkeypatch):
    searches, search = [], Texts.may_hold
    monkeypatch.setattr(Texts, "may_hold", lambda *given: searches.append(given) or search(*given))
    assert may_show("O-9", ["a\nb\nc", "a\nb\nc"], ["a\nb"], ["a"]) == [False] * 3
    assert len(searches) == 1


@pytest.mark.parametrize(
    "earlier",
    [["O-9\na"], ["a", "a\nO-9"], ["a", unknown("value_missing", "")]],
    ids=["trimmed since", "in one of its texts", "hidden"],
)
def test_what_a_later_turn_does_not_repeat_is_still_searched(earlier):
    assert may_show("O-9", ["a\nb"], earlier) == [False, True]
