"""`tracegrade backtest` and `tracegrade regrade`: other rules over the stored runs, on trial and for good."""

import json
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from tracegrade.cli import options
from tracegrade.common.errors import UserError
from tracegrade.common.terminal import counted, errors, progress, safe, warn
from tracegrade.config.settings import ConfigOption, Settings, load_settings

if TYPE_CHECKING:
    from tracegrade.cli.changes import Changes
    from tracegrade.client.connection import Client
    from tracegrade_schemas.verdict import Effect

MOST_QUEUED = 2000
Filters = dict[str, str | None]


def _command(work: Callable[[Settings, int | None, Filters], "Changes"], verb: str) -> Callable[..., None]:
    """The two commands take the same flags, so that a backtest's line can be run again as a regrade."""

    def command(
        policy: options.PolicyOption = None,
        tasks: options.TasksOption = None,
        status: options.StatusOption = None,
        code: options.CodeOption = None,
        agent: options.AgentOption = None,
        agent_version: options.AgentVersionOption = None,
        tenant: options.TenantOption = None,
        user: options.UserOption = None,
        conversation: options.ConversationOption = None,
        task: options.TaskOption = None,
        since: options.SinceOption = None,
        until: options.UntilOption = None,
        limit: Annotated[int | None, typer.Option(min=1, help="Only the newest runs.", show_default="all")] = None,
        output: Annotated[
            Literal["text", "json"], typer.Option("--format", case_sensitive=False, help="How to report.")
        ] = "text",
        url: options.UrlOption = None,
        key: options.KeyOption = None,
        tls_ca: options.CaOption = None,
        data: options.DataOption = None,
        clickhouse: options.ClickHouseOption = None,
        config: ConfigOption = None,
    ) -> None:
        from tracegrade.cli.changes import print_changes

        settings = load_settings(
            config, policy=policy, tasks=tasks, url=url, key=key, tls_ca=tls_ca, data=data, clickhouse=clickhouse
        )
        filters = {"status": status, "code": code, "agent": agent, "agent_version": agent_version}
        filters |= {"tenant_id": tenant, "user_id": user, "task_id": task, "since": since, "until": until}
        filters["conversation_id"] = conversation
        changes = work(settings, limit, filters)
        if not changes.runs:
            raise UserError("nothing was graded: no stored run matches", "`tracegrade runs` lists the latest")
        if output == "json":
            print(json.dumps(changes.as_json()))
        else:
            print_changes(changes, verb)

    command.__doc__ = work.__doc__
    return command


def _backtest(settings: Settings, limit: int | None, filters: Filters) -> "Changes":
    """Show which stored verdicts a policy would change, and which of its rules never fire. Nothing is changed."""
    from tracegrade.cli.changes import Changes
    from tracegrade.cli.rule_use import RuleUse
    from tracegrade.client.connection import connect
    from tracegrade.client.stored import Expired, run_batches, verdicts_of
    from tracegrade.client.totals import StoredTotals
    from tracegrade.rules import load_with_documents
    from tracegrade.rules.slips import doubts_about
    from tracegrade_graders import grade

    if not settings.policy:
        raise UserError("no policy to try", "name the candidate with --policy")
    rulebook, documents = load_with_documents(settings.policy, settings.tasks)
    changes = Changes(use=(use := RuleUse(documents)))
    for doubt in doubts_about(rulebook):
        warn(doubt)
    with connect(settings) as client, progress() as bars:
        if not settings.tasks and client.get("status")["rules"]["tasks"]:
            warn("the service has task contracts, and this trial has none; give them with --tasks")
        run_ids, repeated = _select(client, limit, filters)
        totals = StoredTotals(client, settings, rulebook)
        if rulebook.meters:  # a total holds runs that were not asked for, too
            totals.read_around(run_ids, partial(bars.advance, bars.add_task("Adding up", total=len(run_ids))))
        bar = bars.add_task("Grading", total=len(repeated) + len(run_ids))
        # A duplicate may lie in another batch, so the effects of tasks with several runs are gathered first.
        effects: dict[str, list[Effect]] = defaultdict(list)  # by task id
        expired: Expired = {}
        for runs in run_batches(client, repeated, settings, expired):
            for effect in (effect for graded in grade(runs, rulebook) for effect in graded.effects):
                effects[effect.task.task_id].append(effect)
            bars.advance(bar, len(runs))
        for effect in (effect for own in expired.values() for effect in own):
            effects[effect.task.task_id].append(effect)
        wanted = set(run_ids)
        for runs in run_batches(client, run_ids, settings, expired):
            stored = verdicts_of(client, [run.id for run in runs if run.id in wanted and run.id not in expired])
            task_ids = {run.task_key.task_id for run in runs if run.task_key}
            known = [effect for task_id in task_ids for effect in effects[task_id]]
            for graded in grade(runs, rulebook, known, totals_for=totals.around):
                if before := stored.get(graded.run.id):
                    changes.add(before, graded.verdict.model_dump(include={"run_id", "verdict", "findings", "gaps"}))
                    use.add(graded.tallies)
            bars.advance(bar, len(runs))
    if left_out := wanted.intersection(expired):
        warn(f"{counted(len(left_out), 'run')} left out: the spans have expired, and the verdicts stay as they are")
    return changes


def _regrade(settings: Settings, limit: int | None, filters: Filters) -> "Changes":
    """Grade stored runs again, and publish the new verdicts. The old ones stay in each run's history.

    A running service does this itself, by the rules that it has in force.
    """
    from tracegrade.cli.changes import Changes
    from tracegrade.client.connection import require_data, running_service
    from tracegrade.client.grading_service import policies_in, reach_service, wait_until_graded
    from tracegrade.client.stored import in_batches, verdicts_of

    if not running_service(settings):
        require_data(settings)
        if not settings.policy:  # or a forgotten flag would wipe out every verdict
            raise UserError("no policy to grade by", "name it with --policy")
    changes = Changes()
    with reach_service(settings) as (client, _), progress() as bars:
        if not client.get("status")["worker"]:
            raise UserError("another process grades this store", "give the --url of a service with the role api")
        _require_same_rules(client, settings)
        run_ids, repeated = _select(client, limit, filters)
        before = verdicts_of(client, run_ids)
        # A task's runs twice: the first time, each met the effects that the others had under the old rules.
        for batch in bars.track(list(in_batches([*run_ids, *repeated])), description="Grading"):
            client.post("regrade", {"run_ids": batch})
            while client.get("status")["worker"]["backlog"] > MOST_QUEUED:
                wait_until_graded(client)
        wait_until_graded(client)
        for run_id, after in verdicts_of(client, run_ids).items():
            changes.add(before.get(run_id, after), after)
        if changes.runs:
            errors.print(safe(f"Graded by {policies_in(client.get('status'))}."), soft_wrap=True)
    return changes


def _select(client: "Client", limit: int | None, filters: Filters) -> tuple[list[str], list[str]]:
    """The runs to grade, and those of them that share a task. The runs of a task are only ever graded together."""
    from tracegrade.client.stored import deliveries, listed_runs

    matching = [run["run_id"] for run in listed_runs(client, limit, **filters)]
    repeated = deliveries(client, matching)
    run_ids = list(dict.fromkeys([*matching, *repeated]))
    if added := len(run_ids) - len(matching):
        errors.print(f"Including {counted(added, 'other run')} of the same tasks.", style="dim")
    return run_ids, repeated


def _require_same_rules(client: "Client", settings: Settings) -> None:
    from tracegrade.client.grading_service import has_rules, policies_in

    if not has_rules(client, settings):
        status = client.get("status")
        raise UserError(
            f"the running service grades by other rules ({policies_in(status)}), and would go on using them",
            status["rules"]["error"]
            or "save these over its policy and task files, which it reloads, and run this again; or stop it first",
        )


backtest = _command(_backtest, "would change")
regrade = _command(_regrade, "changed")
