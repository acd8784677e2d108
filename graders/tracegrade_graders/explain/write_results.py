"""What a write returned, and the ids in that. They help a person find the record, and no check reads them."""

import json
import re
from collections import deque
from functools import lru_cache
from typing import Any

from tracegrade_graders.base.values import Hidden, holds_mask, plain, scalars, unpacked
from tracegrade_graders.facts.call import Call
from tracegrade_graders.policy.credentials import MASK
from tracegrade_graders.policy.secrets import Secrets

LONGEST_RESULT, MOST_IDS, LONGEST_ID = 1000, 1000, 200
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


def returned_by(call: Call, secrets: Secrets) -> tuple[str | None, list[str] | None]:
    try:
        return _returned_by(call, secrets)
    except (ValueError, RecursionError):  # a result that cannot be written out must not cost the verdict
        return None, None


def _returned_by(call: Call, secrets: Secrets) -> tuple[str | None, list[str] | None]:
    result = call.step.result
    if type(result) is Hidden:
        result = result.fragment
    if not result:
        return None, None
    result = secrets.mask(result)  # before it is cut, since half a secret would match no pattern
    text = result if type(result) is str else json.dumps(result, ensure_ascii=False, default=str)
    if len(text) > LONGEST_RESULT:
        text = f"{text[:LONGEST_RESULT]}… ({len(text):,} characters in all)"
    if len(ids := ids_in(result)) > 1:  # one that the call was given, such as the customer's, is less likely the record
        given = set(map(str, scalars(call.step.arguments)))
        ids.sort(key=given.__contains__)
    return text, ids[:MOST_IDS] or None


def ids_in(result: Any) -> list[str]:
    """The likeliest first: the outermost, and of those a plain `id`. Prose is read only where no name marks one."""
    named: list[tuple[int, int, str]] = []
    prose: list[str] = []
    pending = deque([("", result, 0)])
    while pending:
        name, value, depth = pending.popleft()
        if isinstance(value, dict):
            pending += ((str(key), item, depth + 1) for key, item in value.items())
        elif isinstance(value, list):
            pending += ((name, item, depth) for item in value)
        elif value is None or isinstance(value, bool):
            continue
        elif (inner := unpacked(value)) is not value:
            pending.append((name, inner, depth))
        elif (rank := _rank_of(name[-LONGEST_ID:])) is None:
            if isinstance(value, str) or not name:
                prose.append(str(value))
        elif rank >= 0 and _may_be_id(text := str(plain(value))):
            named.append((depth, rank, text))
    if named:
        return list(dict.fromkeys(text for _, _, text in sorted(named, key=lambda each: each[:2])))
    found = (match for text in prose if len(text) <= LONGEST_RESULT for match in _IN_PROSE.findall(text))
    ids = (number or word for number, word in found if number or not _NO_ID.fullmatch(word))
    return list(dict.fromkeys(filter(_may_be_id, ids)))


def _may_be_id(text: str) -> bool:
    return 0 < len(text) <= LONGEST_ID and MASK not in text and not holds_mask(text) and text[0] != "["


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
