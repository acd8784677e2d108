"""Plays a suite into a folder. Results are only ever added, so a second try cannot replace the first."""

import secrets
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path

from tracegrade.acceptance.attempts import Attempt, Trial, trials_of
from tracegrade.acceptance.results import RESULTS, TASKS, TRACES, Results, load_results
from tracegrade.common.errors import UserError
from tracegrade.common.whole_files import append_line, write_whole
from tracegrade.files.writing import json_line
from tracegrade.suite.authority import authority_of
from tracegrade.suite.loading import Suite
from tracegrade.suite.running import playing
from tracegrade.suite.spec import SuiteTask
from tracegrade_schemas.task import Task


def begin(
    suite: Suite, agent_name: str, tasks: Sequence[SuiteTask], trials: int, folder: Path, *, has_controls: bool
) -> Results:
    if (folder / RESULTS).exists():
        raise UserError(f"{folder} has results already", "give another --out, or add to them with --rerun REASON")
    agent, criteria, digests = suite.spec.agents[agent_name], suite.criteria, suite.task_digests
    results = Results(
        id=secrets.token_hex(6),
        suite=suite.spec.name,
        agent=agent_name,
        version=agent.version,
        model=" ".join(agent.model),
        began_at=datetime.now(UTC),
        bundle=suite.bundle(agent_name),
        authority=authority_of(suite.policy, suite.spec.gateway, suite.sub_agent_policies),
        criteria=criteria and criteria.digest,
        has_controls=has_controls,
        trials=trials,
        tasks={task.id: digests[task.id] for task in tasks},
        prices=suite.spec.prices,
    )
    fields = Task.model_fields.keys() - {"tenant"}  # as the suite grades
    contracts = (task.model_dump_json(include=fields, exclude_defaults=True) + "\n" for task in tasks)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        write_whole(folder / TASKS, "".join(contracts))
        write_whole(folder / TRACES, b"")
    except OSError as error:
        raise UserError(f"cannot write to {folder}: {error.strerror}") from None
    return results


def resume(suite: Suite, folder: Path) -> Results:
    results = load_results(folder)
    changed = results.bundle.differences(suite.bundle(suite.agent_named(results.agent)))
    if changed or not results.tasks.items() <= suite.task_digests.items():
        what = " and ".join(changed) or "tasks"
        raise UserError(f"the {what} changed since the results in {folder}", "run the suite into a new folder")
    return results


def record(suite: Suite, results: Results, folder: Path, rerun_reason: str | None) -> Iterator[list[Attempt]]:
    """Plays the trials that have no result, and with a reason also those that did not pass."""
    done: dict[tuple[str, str], Trial] = {(t.first.task_id, t.first.trial_id): t for t in trials_of(results.attempts)}
    with playing(suite, results.agent) as play:
        for number in range(1, results.trials + 1):
            for task in map(suite.tasks.__getitem__, results.tasks):
                trial_id = f"{results.id}-{number}"
                if (earlier := done.get((task.id, trial_id))) and (earlier.went_as_planned or not rerun_reason):
                    continue
                if not earlier:  # so that a trial which is interrupted stays in the denominator
                    begun = Attempt(
                        task_id=task.id, trial_id=trial_id, result="INCONCLUSIVE", note="it was interrupted"
                    )
                    begun.slices = task.slices
                    results.model_copy(update={"attempts": [*results.attempts, begun]}).save(folder)
                attempts, spans = play(task, f"{trial_id}-again-{len(earlier.reruns) + 1}" if earlier else trial_id)
                for attempt in attempts:
                    attempt.trial_id, attempt.rerun_reason = trial_id, rerun_reason if earlier else None
                append_line(folder / TRACES, json_line(spans))
                results.attempts += attempts
                results.save(folder)
                yield attempts


def described(attempt: Attempt) -> str:
    """What was amiss, in one line."""
    codes = dict.fromkeys(each.code for each in attempt.findings if each.severity != "warning") or attempt.gaps
    planned = "as planned: the oracle was down" if attempt.is_gap_planned else ""
    spared = "its fault never struck" if attempt.was_spared else ""
    turn = f"turn {attempt.turn}" if attempt.turn else ""
    return "; ".join(filter(None, (turn, attempt.note, ", ".join(codes), planned, spared)))
