"""A policy with checks in Python, and the verdicts that it gives."""

from contextlib import suppress
from pathlib import Path
from textwrap import dedent

from support.runs import RunBuilder
from tracegrade.rules import load_rulebook

POLICY = """
evidence: {authorization: none, receipt: optional}
severity: {authority.secret_leak: warning}
tools: {"*": {effect: read, repeatable: true}}
"""


def write_policy(folder, code, policy=POLICY, checks="own.py"):
    (folder / "own.py").write_text("from tracegrade import check\n" + dedent(code))
    (folder / "policy.yaml").write_text(f"checks: {checks}\n{policy}")
    return folder / "policy.yaml"


def rules_with(folder, code, **options):
    return load_rulebook(write_policy(folder, code, **options), None)


def calling(*calls, **options):
    run = RunBuilder(**options)
    for call in calls:
        run.call(*call)
    return run.end()


def is_running(pid):
    with suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    return False
