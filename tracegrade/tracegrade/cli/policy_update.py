"""`tracegrade policy init --update`: adds newly seen tools and agents to the policies that are there."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from tracegrade.common.errors import UserError
from tracegrade.common.terminal import errors, safe, warn

if TYPE_CHECKING:
    from tracegrade.drafting.updating import PolicyFiles
    from tracegrade_graders import Run


def policy_and_traces(files: Sequence[Path], *named: Path | None) -> tuple[Path | None, list[Path]]:
    """No trace file is YAML, so one among the arguments is the policy."""
    traces = [file for file in files if file.suffix.lower() not in (".yaml", ".yml")]
    policies = {path.resolve(): path for path in (*named, *files) if path and path not in traces}
    if len(policies) > 1:
        raise UserError("--update changes one policy file or folder, in place", "name it once, with --policy")
    return next(iter(policies.values()), None), traces


def update_policies(files: "PolicyFiles", runs: Sequence["Run"]) -> None:
    from tracegrade.drafting.additions import additions_to

    if not runs:
        raise UserError("no run to update the policy from", "`tracegrade doctor` says how to get one")
    additions = additions_to(files.rulebook, runs)
    homes = files.add(additions)
    added = [(files.file_of(policy), policy.spec.name, tools) for policy, tools in additions.tools.items()]
    for file, draft in zip(homes, additions.agents, strict=True):
        _say(f"{file}: added a policy for {draft.agent.name}: {draft.summary}")
        added.append((file, draft.agent.name, draft.tools))
    for file, policy_name, tools in added:
        for name, guesses in tools.items():
            _say(f"{file}: added {name} ({guesses['effect'].value}) to {policy_name}")
    for reason in additions.left_out:
        warn(f"left out {reason}")
    if additions.tools or additions.agents:
        _say("The agent may now call these tools. Check each, and set `forbidden: true` on any that it must not.")
    else:
        _say("Nothing to add.")


def _say(text: str) -> None:
    errors.print(safe(text), soft_wrap=True)
