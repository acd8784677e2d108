"""A policy in words."""

from support.runs import rulebook
from tracegrade.rules.readable import readable

POLICY = """
limits:
  max_calls: 9
  budgets: {per: user, within: 24h, max_cost: 2}
tools:
  notify: {effect: write}
  pay:
    effect: write
    followed_by: {tool: notify, within: 1m}
    limits: {sum: args.amount, at_most: 1500, per: conversation, by: [account]}
    approval: true
    confirmation: {mentions: [amount]}
    cases: {when: args.dry_run, effect: read, approval: false}
"""


def test_limits_cases_and_settings_are_all_said():
    found = readable(rulebook(POLICY).policies[0])
    assert found.tools[1].lines == [
        "It must be followed by `notify`, within 1 min.",
        "The sum of `args.amount` is at most 1,500 per conversation, for each `account`.",
        "A person must approve it.",
        "The user must say yes to it in the chat, naming `amount`.",
        "Where `args.dry_run`: `effect` is `read`.",
        "Where `args.dry_run`: It has no `approval`.",
    ]
    assert found.lines[1].startswith("A budget of `max_cost: 2.0` per user within ")
    assert found.lines[2:] == ["`limits.max_calls` is `9`."]
