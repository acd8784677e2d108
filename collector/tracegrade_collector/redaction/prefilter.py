r"""One RE2 pass that tells whether bytes may hold a secret. It may say yes wrongly, but never no.

It runs over whole serialized requests, so each pattern is loosened in two ways. Assertions (`^`, `$`, `\b`) go,
because protobuf's tags and lengths stand right beside a text. And every character may also appear as JSON escapes
it, to any depth: `/` as `\/` or `\u002f`, `"` as `\"` or `\\\"`. No usual encoder escapes a letter or a digit, so
such an escape is a yes by itself. That keeps the automaton small, which RE2 builds while it searches.
"""

import re
from collections.abc import Callable, Iterable
from functools import cache, lru_cache
from typing import Any

import re2

_PIECE = re.compile(
    r"""
      (?P<assertion> [$^] | \\[bBAz] )
    | \\Q (?P<quoted> .*? ) (?: \\E | \Z )
    | (?P<structure> \(\?P?<\w+> | \(\?[-a-zA-Z]*[:)] | \{\d+(?:,\d*)?\} | [()|*+?] )
    | \[ \^? \]? (?: \[:\^?\w+:\] | \\. | [^\]] )* \]
    | \\[pPx]\{[^}]*\} | \\[pP]. | \\x.. | \\[0-7]{1,3} | \\. | .
    """,
    re.VERBOSE | re.DOTALL,
)
_ESCAPED_LETTER_OR_DIGIT = r"\\u00(?i:3[0-9]|[46][1-9a-f]|[57][0-9a])"
SHORT_ESCAPES = {'"': '"', "/": "/", "b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t"}


def compile_bytes(pattern: str, capture: bool = True) -> Any:
    options = re2.Options()
    options.log_errors = False
    options.never_capture = not capture
    options.max_mem = 64 * 2**20
    return re2.compile(pattern.encode(), options)


def prefilter(patterns: Iterable[str]) -> Callable[[bytes], bool]:
    return _prefilter(tuple(patterns))


@lru_cache(maxsize=16)  # a redactor is made for each question to an oracle, and for each brief
def _prefilter(patterns: tuple[str, ...]) -> Callable[[bytes], bool]:
    loosened = "|".join(f"(?:{_PIECE.sub(_loosen, pattern)})" for pattern in patterns)
    try:
        # A plain search would go on to find where the match begins, backwards, which costs far more than finding it.
        search = compile_bytes(rf"\C*?(?:{loosened}|{_ESCAPED_LETTER_OR_DIGIT})", capture=False).match
    except re2.error:  # too large for RE2 once loosened, so everything gets the exact search
        return lambda _: True
    return lambda data: search(data) is not None


def _loosen(piece: re.Match[str]) -> str:
    if piece["assertion"]:
        return "(?:)"
    if piece["quoted"] is not None:
        return "".join(_or_escaped(rf"\x{{{ord(character):x}}}") for character in piece["quoted"])
    if structure := piece["structure"]:
        return "(?:" if structure.endswith(">") else structure
    return _or_escaped(piece[0])


@cache
def _or_escaped(atom: str) -> str:
    """`atom` matches one character; the result also matches the escapes of those characters."""
    any_case = compile_bytes(f"(?s:{atom})|(?is:{atom})")
    matched = {chr(code) for code in range(128) if any_case.fullmatch(bytes([code]))}
    escapes = [letter for letter, character in SHORT_ESCAPES.items() if character in matched]
    signs = {character for character in matched if not character.isalnum()}
    for high in range(8):
        if low := "".join(f"{code:x}" for code in range(16) if chr(high * 16 + code) in signs):
            escapes.append(f"u00{high}(?i:[{low}])")
    if any_case.search(_beyond_ascii()):
        escapes.append(
            r"u(?i:00[89a-f][0-9a-f]|0[1-9a-f][0-9a-f]{2}|[1-9a-f][0-9a-f]{3})(?:\\+u(?i:d[c-f][0-9a-f]{2}))?"
        )
    if "\\" in matched:
        escapes.append("")
    return rf"(?:{atom}|\\+(?:{'|'.join(escapes)}))" if escapes else atom


@cache
def _beyond_ascii() -> bytes:
    # Planes 0 to 3 and 14 are those that hold characters.
    return "".join(map(chr, [*range(0x80, 0xD800), *range(0xE000, 0x40000), *range(0xE0000, 0xE1000)])).encode()
