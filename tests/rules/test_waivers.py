"""Waivers as people type them."""

import json
from pathlib import Path

import pytest

from support.command import tracegrade
from tracegrade.rules import load_rulebook

POLICY = """tools: {pay: {effect: write}}
waivers:
  - code: state.duplicate_effect
    owner: kim
    reason: Ticket 12.
    expires: 2097-01-31
"""


@pytest.fixture
def file(tmp_path):
    return tmp_path / "policy.yaml"


@pytest.mark.parametrize(
    "day",
    [
        *("2097/1/31", "20970131", "31.01.2097", "1/31/2097", "31 Jan 2097", "31-JAN-2097", "January 31st, 2097"),
        *("Thursday, 31st of January 2097", "2097-01-31T23:59:59Z", "2097-02-01 0:59:59 +01:00"),
    ],
)
def test_a_day_in_any_spelling_is_one_policy(file, day):
    file.write_text(POLICY)
    digest = load_rulebook(file, None).policies[0].stamp.digest
    file.write_text(POLICY.replace("2097-01-31", day))
    assert load_rulebook(file, None).policies[0].stamp.digest == digest


@pytest.mark.parametrize(
    ("was", "now", "line", "told"),
    [
        ("2097-01-31", "01/02/2097", 6, "write 2097-01-02 for 2 January or 2097-02-01 for 1 February"),
        ("2097-01-31", "31/01/97", 6, "its year in full"),
        ("2097-01-31", "2097-02-30", 6, "a day of the calendar"),
        ("2097-01-31", "never", 6, "such as 2027-01-31"),
        ("2097-01-31", "30d", 6, "such as 2027-01-31"),
        ("2097-01-31", "9999-12-31", 6, "a year from 2000 to 2099"),
        ("2097-01-31", "2097-01-31 6:00 pm EST", 6, "24-hour time"),
        ("    expires: 2097-01-31\n", "", 3, "`expires` is missing"),
        ("    owner: kim\n", "", 3, "`owner` is missing"),
        ("Ticket 12.", '" "', 5, "cannot be blank"),
        ("code: state.duplicate_effect\n    ", "", 3, "needs `code`, `tool` or `agent`"),
        ("state.duplicate_effect", "duplicate_effect", 3, "did you mean `state.duplicate_effect`?"),
        ("state.duplicate_effect", "evidence.receipt_missing", 3, "only a finding can be waived"),
    ],
)
def test_a_mistake_is_named_with_its_line(file, was, now, line, told):
    file.write_text(POLICY.replace(was, now))
    done = tracegrade("policy", "check", file)
    assert done.code == 2
    assert f"policy.yaml:{line}:" in done.err and told in " ".join(done.err.split())


@pytest.mark.parametrize(("expires", "code"), [("2097-01-31", 0), ("2020-01-31", 1)])
def test_a_transcript_without_times_counts_from_now(file, expires, code):
    file.write_text(f"waivers: {{tool: search, owner: kim, reason: New., expires: {expires}}}")
    call = {"id": "1", "type": "function", "function": {"name": "search", "arguments": "{}"}}
    chat = [
        {"role": "user", "content": "Look."},
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": "Nothing."},
        {"role": "assistant", "content": "Done."},
    ]
    assert tracegrade("grade", "--policy", file, stdin=json.dumps(chat).encode()).code == code


def test_the_example_in_the_docs_has_no_idle_key(file):
    page = (Path(__file__).parents[2] / "docs/waivers.md").read_text()
    file.write_text(page.partition("```yaml\n")[2].partition("```")[0])
    assert tracegrade("policy", "check", file)[::2] == (0, "")
