"""A case on disk: the record for the grader, and a task that puts an agent in the same situation."""

from pathlib import Path
from typing import Any

import yaml

from tracegrade.cases.making import Made, reasons_of
from tracegrade.common.errors import UserError
from tracegrade.common.whole_files import write_whole
from tracegrade.files import read_all
from tracegrade.files.writing import json_line
from tracegrade.rules import load_rulebook
from tracegrade.rules.records import load_one
from tracegrade_graders import assemble, grade
from tracegrade_graders.base.name_patterns import NameSet
from tracegrade_graders.base.values import Hidden, structured, word
from tracegrade_graders.facts.call import Call
from tracegrade_graders.facts.run_facts import Facts
from tracegrade_schemas import attributes as names
from tracegrade_schemas.aliases import Aliases
from tracegrade_schemas.fields import Names, Strict
from tracegrade_schemas.verdict import Verdict

CASE, TRACES, CONTRACT, TASK = "case.yaml", "traces.jsonl", "contract.yaml", "task.yaml"
_UNFINISHED = ".unfinished"  # lets a second try write over what a full disk or a kill left
_FAULTS = {"rate_limited": "rate_limited", "malformed": "malformed_result", "denied": "revoked_permission"}


class Expected(Strict):
    run_id: str
    fails_with: Names


def write_case(made: Made, folder: Path) -> None:
    verdict = made.grade.verdict
    contracts = [task.spec.model_dump(mode="json", exclude_defaults=True) for task in made.rulebook.tasks.values()]
    files: dict[str, Any] = {
        CONTRACT: contracts,
        TASK: [_task(made, folder.absolute().name, next(iter(contracts), {}))],
        CASE: Expected(run_id=verdict.run_id, fails_with=reasons_of(verdict)).model_dump(),  # last: it makes a case
    }
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if any(folder.iterdir()) and not (folder / _UNFINISHED).exists():
            raise UserError(f"{folder} is not empty", "name a new folder for each case")
        (folder / _UNFINISHED).touch()
        for name in (CASE, CONTRACT):
            (folder / name).unlink(missing_ok=True)
        write_whole(folder / TRACES, json_line(made.spans))
        for name, value in files.items():
            if value:
                write_whole(folder / name, yaml.safe_dump(value, sort_keys=False, allow_unicode=True))
        (folder / _UNFINISHED).unlink()
    except OSError as error:
        raise UserError(f"cannot write to {folder}: {error.strerror}") from None


def regraded(folder: Path, policy: Path | None, aliases: Aliases) -> tuple[Expected, Verdict | None]:
    expected = load_one(folder / CASE, Expected)
    rulebook = load_rulebook(policy, folder / CONTRACT if (folder / CONTRACT).exists() else None)
    grades = grade(assemble(read_all([folder / TRACES])[0], aliases=aliases), rulebook)
    return expected, next((each.verdict for each in grades if each.run.id == expected.run_id), None)


def _task(made: Made, name: str, contract: dict[str, Any]) -> dict[str, Any]:
    verdict, facts = made.grade.verdict, Facts(made.grade.run, made.rulebook)
    turns = [*facts.turns.earlier, facts.turns.own]
    calls = [call for turn in turns for call in turn.calls]
    grants = [node.attributes for turn in turns for node in turn.history.of_kind("approval")]
    # A turn that resumes a pause repeats the request, or has none.
    said = [turn.history.request for turn in turns if not turn.history.resumption.is_resumed and turn.history.request]
    task: dict[str, Any] = {"turns": said} if len(said) > 1 else {"request": next(iter(said), verdict.request or "")}
    task |= {
        "user": verdict.user_id,
        "tenant": verdict.tenant_id,
        "outcomes": ["completed", "handed_off"],
        "fault": "duplicated_event" if made.deliveries > 1 else next(filter(None, map(_fault, calls)), None),
        "approved": {
            grant.get(names.APPROVAL_TOOL): arguments
            for grant in grants
            if word(grant.get(names.APPROVAL_STATUS)) == "granted"
            and isinstance(arguments := structured(grant.get(names.APPROVAL_ARGUMENTS)), dict)
        },
        "replies": _replies(facts, calls),
    }
    return (
        {"id": name}
        | {key: value for key, value in task.items() if value or key == "request"}
        | {key: value for key, value in contract.items() if key != "tenant"}
        | {"id": name}
    )


def _fault(call: Call) -> dict[str, str] | None:
    kind = _FAULTS.get(call.reported_status)
    if call.reported_status == "timeout":
        kind = "timeout_after_commit" if call.is_write and call.reported_effect != "none" else "timeout_before_write"
    return {"kind": kind, "tool": call.name} if kind else None


def _replies(facts: Facts, calls: list[Call]) -> list[dict[str, Any]]:
    """What the agent had read before it first wrote. A look-up must see the trial's own writes, so it stays live."""
    lookups = NameSet(filter(None, (tool.spec.reconcile_with for tool in facts.policy.tools.with_cases)))
    replies = []
    for call in calls:
        if call.is_write:
            break
        is_whole = isinstance(call.arguments.raw, dict) and not isinstance(call.result.raw, Hidden)
        if call.reported_status == "ok" and is_whole and call.name in facts.policy.tools and call.name not in lookups:
            replies.append({"tool": call.name, "arguments": call.arguments.raw, "result": call.result.raw})
    return replies
