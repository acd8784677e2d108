"""Masks a text that a user's code made from span content, and in which it may have cut or respelled a secret."""

import re
from collections.abc import Iterable
from typing import Any

from tracegrade_graders.base.values import text_of
from tracegrade_graders.policy.credentials import MASK
from tracegrade_graders.policy.secrets import Secrets

_WORD = re.compile(r"[^\W_]{3,}")
_PIECE = 6


def _pieces(word: str) -> set[str]:
    return {word[start : start + _PIECE] for start in range(max(len(word) - _PIECE, 0) + 1)}


class SecretPieces:
    def __init__(self, secrets: Secrets, values: Iterable[Any]) -> None:
        self._secrets = secrets
        self._pieces: set[str] = set()
        for value in filter(secrets.may_need_mask, values):
            clear, masked = (set(_WORD.findall(text_of(each).lower())) for each in (value, secrets.mask(value)))
            self._pieces.update(*map(_pieces, clear - masked))

    def mask(self, text: str) -> str:
        def replacement(word: re.Match[str]) -> str:
            return word[0] if self._pieces.isdisjoint(_pieces(word[0].lower())) else MASK

        return _WORD.sub(replacement, str(self._secrets.mask(text)))
