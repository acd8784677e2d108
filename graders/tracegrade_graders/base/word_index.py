"""Finds a phrase in long texts at a cost that does not grow with them."""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate

_FEW_PLACES, _MOST_WORDS = 4, 64


class WordIndex:
    """Where each word ends. The places of a common word are sorted by what follows it, once a search needs that.

    So a link is found at once among thousands that all begin with the same words.
    """

    def __init__(self, texts: Sequence[str], word: re.Pattern[str]) -> None:
        self._text, self._word = "\n".join(texts), word
        self._starts = [0, *accumulate(len(text) + 1 for text in texts)]
        self._ends: dict[str, list[int]] = defaultdict(list)
        self._sorted_on: set[str] = set()
        for found in word.finditer(self._text):
            self._ends[found[0]].append(found.end())

    def places_of(self, phrase: str, first: int) -> Iterator[tuple[int, int]]:
        """The text and the start of each place where it stands with its words whole, from the text `first` on."""
        ends, length = self._ends_of_opening(phrase)
        for index in range(bisect_left(ends, self._starts[first] + length), len(ends)):
            start = ends[index] - length
            position = bisect_right(self._starts, start) - 1
            if self._text.startswith(phrase, start, self._starts[position + 1] - 1):
                yield position, start - self._starts[position]

    def _ends_of_opening(self, phrase: str) -> tuple[Sequence[int], int]:
        """Where the first words of a phrase end in the texts, and where in the phrase. It must have a word."""
        words = self._word.finditer(phrase)
        start, end = next(words).span()
        for _, word in zip(range(_MOST_WORDS), words, strict=False):
            if len(self._ends.get(opening := phrase[start:end], ())) <= _FEW_PLACES:
                break
            self._sort_on(opening)
            end = word.end()
        return self._ends.get(phrase[start:end], ()), end

    def _sort_on(self, opening: str) -> None:
        if opening not in self._sorted_on:
            self._sorted_on.add(opening)
            for end in self._ends[opening]:
                if following := self._word.search(self._text, end):
                    self._ends[opening + self._text[end : following.end()]].append(following.end())
