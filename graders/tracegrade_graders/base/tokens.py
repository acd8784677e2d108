"""Tells where a token stands in the way of a comparison."""

import re
from typing import Any

from tracegrade_graders.base.logic import Unknown, unknown
from tracegrade_graders.base.values import frozen
from tracegrade_schemas.secrets import CREDENTIAL, CREDENTIAL_NUMBER, PERSONAL_TOKEN
from tracegrade_schemas.secrets import TOKEN as ANY_TOKEN

TOKEN = re.compile(PERSONAL_TOKEN)
SIGN = "ersonal:"  # a quick test for either spelling
SECRET_SIGN = "[secret:"
CREDENTIAL_SIGN = SECRET_SIGN + CREDENTIAL
CREDENTIAL_TOKEN = re.compile(rf"\[secret:(?:{CREDENTIAL}|{CREDENTIAL_NUMBER}):[0-9a-f]{{16}}\]")
BY_NAME = frozenset({"attribute", CREDENTIAL})
"""The kinds that hide a value for where it stands, so that it may stand in the clear elsewhere."""
_ANY_TOKEN = re.compile(ANY_TOKEN)
_DIGITS = re.compile(r"[\d ().+-]*\d[\d ().+-]*")


def kinds_in(value: Any) -> set[str]:
    """Of the tokens anywhere in a JSON value: a kind of personal data, `credential`, or `secret`."""
    text = value if type(value) is str else repr(value)
    if SIGN not in text and SECRET_SIGN not in text:
        return set()
    tokens = _ANY_TOKEN.findall(text)
    return {kind or (CREDENTIAL if label.startswith(CREDENTIAL) else "secret") for label, kind in tokens}


def holds_credential(value: Any) -> bool:
    return CREDENTIAL_SIGN in (value if type(value) is str else repr(value))


def redacted(need: str, *span_ids: str) -> Unknown:
    message = f"{need} a value that was redacted as personal data or a secret. Only two such values can be compared."
    return unknown("value_missing", message, *span_ids)


def may_stand_in(value: Any, kinds: set[str]) -> bool:
    """Whether a value that is not seen in a text with these kinds of token may have stood there before redaction."""
    if "pattern" in kinds or CREDENTIAL in kinds or holds_credential(value):  # these may have taken any text
        return True
    return bool(kinds & {"phone", "card"} and _DIGITS.fullmatch(str(value)))


def may_equal(written: Any, stored: Any) -> bool:
    """Whether a value from a file, which is never redacted, may be what a span held."""
    if isinstance(stored, dict) and isinstance(written, dict) and not kinds_in(list(stored)):
        return written.keys() == stored.keys() and all(may_equal(written[key], stored[key]) for key in stored)
    return frozen(written) == frozen(stored) or bool(kinds_in(stored))
