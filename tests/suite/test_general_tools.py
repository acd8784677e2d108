"""What a suite records of patterns, cases, included files and sub-agents' policies."""

import pytest

from tracegrade.suite.authority import authority_of
from tracegrade.suite.loading import Suite

SUITE = "{name: desk, policy: policy.yaml, tasks: tasks.yaml, agents: {a: {command: [python], model: m}}}"
SHARED = """
unlisted: forbidden
tools:
  hub_*: {effect: read}
  hub_drop: {forbidden: true}
  sql: {effect: read, cases: {when: args.is_insert, effect: write, approval: true}}
"""
POLICY = "include: shared.yaml\n---\n{name: clerk, match: {agent: clerk}, tools: {hub_get: {effect: read}}}"


def recorded(folder, old="", new=""):
    files = {
        "suite": SUITE,
        "policy": POLICY,
        "shared": SHARED,
        "tasks": "{id: t, request: Hello., outcomes: completed}",
    }
    for name, text in files.items():
        (folder / f"{name}.yaml").write_text(text.replace(old, new))
    suite = Suite(folder)
    return suite.bundle("a").policy, authority_of(suite.policy, None, suite.sub_agent_policies)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("unlisted: forbidden", "unlisted: undecided"),
        ("  hub_drop: {forbidden: true}", ""),
        (", approval: true", ""),
        ("hub_get", "hub_*"),
    ],
)
def test_a_wider_policy_is_another_bundle_and_counts_as_loosened(tmp_path, old, new):
    digest, authority = recorded(tmp_path)
    assert list(authority.writes) == ["sql"] and not list(authority.loosened_since(authority))
    wider_digest, wider = recorded(tmp_path, old, new)
    assert wider_digest != digest and list(wider.loosened_since(authority))
