"""Puts one agent's guesses together."""

from collections import defaultdict
from collections.abc import Container, Sequence

from tracegrade.common.terminal import counted
from tracegrade.drafting.agents import Agent, holds_secret
from tracegrade.drafting.draft import Draft, Guess, Guesses
from tracegrade.drafting.effects import effect_of
from tracegrade.drafting.general_tools import general_guesses
from tracegrade.drafting.retries import polling_guesses, retry_guesses
from tracegrade.drafting.schemas import arguments_of
from tracegrade.drafting.sources import (
    confirmation_guesses,
    data_source_guesses,
    grounding_guesses,
    order_guesses,
    steering_guesses,
    untrusted_guesses,
)
from tracegrade.drafting.tools import UNLISTABLE, SeenTool, can_be_listed, seen_tools
from tracegrade_graders import Rulebook
from tracegrade_graders.base.name_patterns import is_pattern
from tracegrade_graders.facts.call import Call
from tracegrade_graders.facts.run_facts import Facts
from tracegrade_graders.history.order import TooTangled
from tracegrade_schemas import attributes as names

_CONTEXT = (names.USER_ID, names.TENANT_ID, names.TASK_ID)


def guess(agent: Agent, *, is_alone: bool, is_exposed: bool = False, allowed: Container[str] = ()) -> Draft:
    """`is_exposed` says that the agent reads untrusted content, and `allowed` what it may call, beyond these runs."""
    no_rules = Rulebook([])
    seen = seen_tools([Facts(run, no_rules).history for run in agent.runs])
    tools = [tool for tool in seen.values() if can_be_listed(tool.name) and not is_pattern(tool.name)]
    draft = Draft(agent, {}, {tool.name: {"effect": effect_of(tool)} | general_guesses(tool) for tool in tools})
    if unlisted := len(seen) - len(tools):
        draft.notes.append(f"{counted(unlisted, 'tool')} left out: {UNLISTABLE}.")
    for tool in tools:  # a write that was only offered or denied may be one that the agent must not make
        may_run = tool.pauses or tool.name in allowed or any(call.status != "denied" for call in tool.calls)
        if not may_run and draft.tools[tool.name]["effect"].value == "write":
            draft.never_run.append(tool.name)
            del draft.tools[tool.name]
    tools = [tool for tool in tools if tool.name in draft.tools]
    rulebook = draft.rulebook()
    runs = [Facts(run, rulebook) for run in agent.runs]
    whole = [facts for facts in runs if not facts.completeness.losses]
    calls = [call for facts in runs for call in facts.calls]
    if not is_alone:
        draft.sections["match"] = {key: Guess(name, "the runs to grade.") for key, name in agent.match.items()}
    draft.sections["evidence"] = _evidence(whole or runs)
    draft.sections["data_sources"] = data_source_guesses(runs)
    if calls and all(call.arguments.is_hidden for call in calls):
        draft.notes.append("no arguments were captured, so no run can pass. Switch content on, then draft again.")
    _add_tool_rules(draft, tools, whole, is_exposed)
    return draft


def _add_tool_rules(draft: Draft, tools: Sequence[SeenTool], runs: Sequence[Facts], is_exposed: bool) -> None:
    reads = [tool for tool in tools if draft.tools[tool.name]["effect"].value == "read"]
    writes = [tool for tool in tools if draft.tools[tool.name]["effect"].value == "write"]
    made: dict[str, list[tuple[Facts, Call]]] = defaultdict(list)
    for facts in runs:
        for call in facts.calls:
            made[call.name].append((facts, call))
    for tool in tools:
        if schema := arguments_of(tool):
            draft.tools[tool.name]["arguments"] = schema
        if tool.pauses:  # a tool that only reads may pause to ask the user a question
            reason = f"the framework paused for a person before it, {counted(tool.pauses, 'time')}."
            draft.tools[tool.name]["approval"] = Guess(True, reason, is_on=tool in writes)
    for tool in reads:
        draft.tools[tool.name] |= untrusted_guesses(tool) | polling_guesses(tool)
    is_exposed |= bool(draft.sections["data_sources"]) or any(
        "untrusted" in guesses for guesses in draft.tools.values()
    )
    for tool in writes:
        guesses = draft.tools[tool.name]
        is_general = bool(general_guesses(tool))  # its name does not say which tools look it up or undo it
        retries = retry_guesses(tool, [] if is_general else reads, [] if is_general else writes)
        guesses |= {key: each for key, each in retries.items() if key not in guesses}
        key = guesses["key_argument"].value if "key_argument" in guesses else None
        try:
            guesses |= order_guesses(tool, made[tool.name], reads) | grounding_guesses(tool, made[tool.name], key)
            guesses |= confirmation_guesses(made[tool.name])
        except TooTangled:
            draft.notes.append(f"a run was too tangled to tell what comes before {tool.name}.")
        if is_exposed:
            guesses |= steering_guesses(tool)


def _evidence(runs: Sequence[Facts]) -> Guesses:
    """Evidence that any write has is required of all: a gateway that misses some is a gap worth seeing."""
    calls = [call for facts in runs for call in facts.calls]
    reads = [call for call in calls if not call.is_write]
    guesses = {
        "authorization": Guess("none", "no write has an authorization span, so who may do what goes unchecked."),
        "receipt": Guess("optional", "no call has a receipt, so a write is judged by the status that the agent saw."),
    }
    if any(call.step.authorizations for call in calls if call.is_write):
        guesses["authorization"] = Guess("writes", "writes have authorization spans.")
        if reads and all(call.step.authorizations for call in reads):
            guesses["authorization"] = Guess("all", "reads and writes have authorization spans.")
    if any(call.step.receipts for call in calls):
        guesses["receipt"] = Guess("required", "writes have receipts.")
    kinds = ("authorization", "receipt", "approval", "state")
    services = {node.span.service for facts in runs for kind in kinds for node in facts.history.of_kind(kind)}
    if services and all(services) and not holds_secret(list(services)):
        reason = "the services that emitted evidence. The agent's own should not be one."
        guesses["trusted_services"] = Guess(sorted(services), reason)
    if all(facts.completeness.assurance == "sealed" for facts in runs):
        guesses["sealed"] = Guess("required", "every run counts its steps.")
    elif any(facts.completeness.is_unverified for facts in runs):
        reason = "some runs are neither, and cannot pass until they are sealed. `optional` accepts lost spans instead."
        guesses["sealed"] = Guess("or_cross_checked", reason)
    if context := [name for name in _CONTEXT if all(facts.run.text(name) for facts in runs)]:
        guesses["context"] = Guess(context, "every run carries these.")
    return guesses
