"""The quick tests on a value's text must never say more than the value does."""

import json

import pytest

from tracegrade_graders.base.text_search import is_seen, spellings
from tracegrade_graders.base.values import as_json, as_quoted, holds_mask, may_spell_mask, reads_as_written, text_of
from tracegrade_graders.dialects.payloads import tool_result


@pytest.mark.parametrize(
    "text",
    [
        '{"to": "[REDACTED]"}',
        '{"to": ["***"]}',
        '{"to": "Kim <masked>"}',
        r'{"to": "\u005bREDACTED]"}',
        "{'to': '[' 'REDACTED]'}",
        json.dumps([{"type": "text", "text": '{"to": "__REDACTED__"}'}]),
    ],
)
def test_a_result_that_holds_a_mask_is_not_cleared_by_its_text(text):
    assert holds_mask(tool_result(text))
    assert not reads_as_written(text) or may_spell_mask(text)


@pytest.mark.parametrize(
    ("value", "result", "expected"),
    [
        ("O-1", {"orders": ["O-1"]}, True),
        ("O-1", {"O-1": 2}, True),
        ("O-1", {"note": 'order "O-1'}, True),
        ("O-1", {"orders": ["O-12", "NO-1"]}, False),
        (",", ["a", "b"], False),
        (":1,", {"a": 1, "b": 2}, False),
        ('a","b', ["a", "b"], False),
        ("", {"a": ""}, False),
    ],
)
def test_a_value_that_is_quoted_in_a_result_is_seen_in_it(value, result, expected):
    quoted = as_quoted(value)
    assert (bool(quoted) and quoted in as_json(result)) == expected
    assert not expected or is_seen(spellings(value), text_of(result).casefold())
