"""What a write returned, and the ids in that. They help a person find the record, and no check reads them."""

import re
from collections.abc import Iterable
from functools import lru_cache
from itertools import repeat
from typing import Any

from pydantic_core import to_json

from tracegrade_graders.base.values import Hidden, holds_mask, plain, scalars, unpacked
from tracegrade_graders.facts.call import Call
from tracegrade_graders.policy.secrets import Secrets
from tracegrade_schemas.verdict import Step

LONGEST_RESULT, MOST_IDS, LONGEST_ID = 1000, 1000, 200
_UNWRITABLE = (ValueError, RecursionError)  # such a result is left out, and does not cost the verdict
_WORD = re.compile(r"[A-Z]{2,}s(?![a-z])|[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_ID_WORDS = {"id", "uuid", "guid", "sid", "gid", "oid", "uid", "pk", "arn", "identifier", "locator", "pnr"}
_MAYBE_ID_WORDS = {"key", "number", "no", "nr", "num", "ref", "reference", "code", "confirmation", "sha", "hash", "ts"}
_NOT_A_RECORD = {"trace", "span", "correlation", "status", "error", "exit", "return", "http", "response", "idempotency"}
_NOT_A_RECORD |= {"phone", "card", "zip", "postal", "country", "currency", "language", "page", "line", "version"}
_ALONE = {"code", "no", "num", "hash"}  # too vague without a word before them
_IN_PROSE = re.compile(
    r"(?:#|\b(?:id|number|no\.|ref|reference)\b[ :=#]{1,3})(\d++)(?![\w-]|[.,]\d)"
    r"|(?<![\w@./:$€£-])(?<!\d,)([a-z\d][\w-]*+)(?![@/]|[.,:]\w)",
    re.IGNORECASE | re.ASCII,
)
_NO_ID = re.compile(r"\d{1,4}|\d+[a-z]{1,3}|\d{4}-\d\d-\d\d(?:T\d*)?|\D*|.{1,2}")  # a count, a measure, a date, a word


def describe_results(writes: list[tuple[Step, Call]], secrets: Secrets) -> None:
    results = [result.fragment if type(result := call.step.result) is Hidden else result for _, call in writes]
    try:
        needs_mask = secrets.may_need_mask(results)  # one pass rules out most runs
    except _UNWRITABLE:
        needs_mask = True
    for (step, call), result in zip(writes, results, strict=True):
        try:
            if result:  # masked before it is cut, since half a secret would match no pattern
                _describe(step, call, secrets.mask(result) if needs_mask else result)
        except _UNWRITABLE:
            continue


def _describe(step: Step, call: Call, result: Any) -> None:
    text = result if type(result) is str else to_json(result).decode()
    if len(text) > LONGEST_RESULT:
        text = f"{text[:LONGEST_RESULT]}… ({len(text):,} characters in all)"
    if (
        len(ids := _ids_in(result)) > 1
    ):  # one that the call was given, such as the customer's, is less likely its record
        given = set(map(str, scalars(call.step.arguments)))
        ids = sorted(dict.fromkeys(ids), key=given.__contains__)[:MOST_IDS]
    step.result, step.result_ids = text, ids or None


def _ids_in(result: Any) -> list[str]:
    """The likeliest first: the outermost, and of those a plain `id`. Prose is read only where no name marks one."""
    named: list[tuple[int, int, int, str]] = []
    prose: list[str] = []
    levels: list[tuple[int, Iterable[tuple[str, Any]]]] = [
        (0, result.items() if type(result) is dict else [("", result)])
    ]
    for depth, members in levels:  # it grows meanwhile
        for name, value in members:
            if (kind := type(value)) is str and value[:1] in '{["':
                kind = type(value := unpacked(value))
            if kind is dict:
                levels.append((depth + 1, value.items()))
            elif kind is list:
                levels.append((depth, zip(repeat(name), value)))
            elif kind is bool or value is None:
                continue
            elif (rank := _rank_of(name[-LONGEST_ID:])) is None:
                if kind is str or not name:
                    prose.append(str(value))
            elif rank >= 0 and _may_be_id(text := value if kind is str else str(plain(value))):
                named.append((depth, rank, len(named), text))
    if named or not prose:
        return [each[-1] for each in sorted(named)]
    found = (match for text in prose if len(text) <= LONGEST_RESULT for match in _IN_PROSE.findall(text))
    ids = (number or word for number, word in found if number or not _NO_ID.fullmatch(word))
    return list(filter(_may_be_id, ids))


def _may_be_id(text: str) -> bool:
    return 0 < len(text) <= LONGEST_ID and "[" not in text and not holds_mask(text)  # `[` begins a token or `[secret]`


@lru_cache(maxsize=4096)
def _rank_of(name: str) -> int | None:
    """The lower, the likelier a record's id. Negative for what is surely none, and None where the name is silent."""
    words = [word.lower() for word in _WORD.findall(name)]
    if not words:
        return None
    last, before = words[-1].removesuffix("s") if words[-1] != "ts" else "ts", words[:-1]
    if last not in _ID_WORDS and last not in _MAYBE_ID_WORDS:
        return None
    if not _NOT_A_RECORD.isdisjoint(before[-1:]) or (last in _ALONE and not before):
        return -1
    if before[-1:] in (["request"], ["call"], ["session"], ["user"], ["tenant"], ["account"], ["customer"]):
        return 3  # seldom what was written, though it can be
    return int(bool(before)) if last in _ID_WORDS else 2
