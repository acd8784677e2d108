"""Sub-agents of the real frameworks, under policies of their own."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from support.runs import rulebook, verdict, verdicts
from tracegrade.files import read_all

BOSS = """
name: boss
match: {agent: boss}
evidence: {authorization: none, receipt: optional}
tools: {look: {effect: read}, ask_clerk: {effect: read}, refund: {effect: write}}
"""
ALLOWING = rulebook(BOSS, "{name: clerk, match: {agent: clerk}, tools: {refund: {effect: write}}}")
FORBIDDING = rulebook(BOSS, "{name: clerk, match: {agent: clerk}, tools: {look: {effect: read}}}")


@pytest.mark.parametrize(("framework", "ways"), [("pydantic_ai", 1), ("openai_agents", 2), ("langgraph", 1)])
def test_the_clerk_answers_for_its_own_calls_alone(framework, ways, tmp_path):
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("OTEL_", "OPEN", "LANG"))}
    command = [sys.executable, Path(__file__).with_name("delegating.py"), framework, tmp_path]
    subprocess.run(command, env=environment, check=True, timeout=120)
    files = list(tmp_path.glob("*.pb"))
    assert len(files) == ways
    for spans in (read_all([file])[0] for file in files):
        allowed = verdict(spans, ALLOWING)
        assert (allowed.verdict, [stamp.name for stamp in allowed.sub_agent_policies]) == ("PASS", ["clerk"])
        (finding,) = verdict(spans, FORBIDDING).findings
        assert finding.message.startswith("Under `clerk`, the policy of the sub-agent clerk: The agent called refund")
        for lost in spans:
            rest = [span for span in spans if span is not lost]
            assert "FAIL" not in {each.verdict for each in verdicts(rest, ALLOWING)}, lost.name
            assert {each.verdict for each in verdicts(rest, FORBIDDING)} != {"PASS"}, lost.name
