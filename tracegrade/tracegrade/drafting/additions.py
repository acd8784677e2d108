"""What runs show that a set of policies does not cover yet: tools, and agents."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

from tracegrade.common.terminal import counted
from tracegrade.drafting.agents import Agent, by_agent
from tracegrade.drafting.draft import Draft, Guess, Guesses
from tracegrade.drafting.guesses import guess
from tracegrade.drafting.tools import UNLISTABLE
from tracegrade.drafting.trial import try_out
from tracegrade_graders import Rulebook, Run, compile_policy
from tracegrade_graders.base.name_patterns import NameSet
from tracegrade_graders.facts.call import Call
from tracegrade_graders.facts.run_facts import Facts
from tracegrade_graders.policy.rulebook import CompiledPolicy
from tracegrade_schemas.policy import Policy


@dataclass(slots=True)
class Additions:
    tools: dict[CompiledPolicy, dict[str, Guesses]] = field(default_factory=dict)
    agents: list[Draft] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)
    """What was seen and is not added, and why."""


def additions_to(rulebook: Rulebook, runs: Sequence[Run]) -> Additions:
    additions, everything = Additions(), [Facts(run, rulebook) for run in runs if run.traces]
    certain = [facts for facts in everything if facts.policy_is_certain]
    if unsure := len(everything) - len(certain):
        reason = "without its root, or with a name redacted, a run's policy is not known"
        additions.left_out.append(f"{counted(unsure, 'run')}: {reason}")
    for agent in by_agent([facts.run for facts in certain if not facts.has_policy]):
        if agent.match:
            additions.agents.append(try_out(guess(agent, is_alone=False)))
        else:
            additions.left_out.append(f"{counted(len(agent.runs), 'run')}: no agent or service is named to match")
    _add_tools(additions, rulebook.policies, [facts.run for facts in certain])
    return additions


def add_delegated_tools(drafts: list[Draft], runs: Sequence[Run]) -> None:
    """An agent is held to its policy also where another calls it, and may use other tools there."""
    _add_tools(Additions(agents=drafts), [], [run for run in runs if run.traces])


def _add_tools(additions: Additions, policies: Sequence[CompiledPolicy], runs: Sequence[Run]) -> None:
    drafts = {compile_policy(Policy.model_validate(draft.spec())): draft for draft in additions.agents}
    rulebook = Rulebook([*policies, *drafts])
    graded: dict[CompiledPolicy, dict[Run, None]] = defaultdict(dict)
    unlisted: dict[CompiledPolicy, list[Call]] = defaultdict(list)
    for run in runs:
        for policy, call in _held_to(Facts(run, rulebook)):
            graded[policy][run] = None
            if not call.step.is_transfer and policy.tools.listed(call.name) is None:
                unlisted[policy].append(call)
    for policy, calls in unlisted.items():
        tools = _entries_for(calls, policy, list(graded[policy]), additions.left_out)
        if policy in drafts:
            drafts[policy].tools |= tools
        elif tools:
            additions.tools[policy] = tools


def _held_to(facts: Facts) -> Iterator[tuple[CompiledPolicy, Call]]:
    if facts.has_policy:
        yield from ((facts.policy, call) for call in facts.calls)
    for agent in facts.sub_agents or ():
        yield from ((agent.policy, call) for call in facts.calls if call.node in agent.calls)


def _entries_for(calls: list[Call], policy: CompiledPolicy, runs: list[Run], left_out: list[str]) -> dict[str, Guesses]:
    """Only a tool that ran: one that was just offered, or always denied, may have been left off on purpose."""
    is_exposed = bool(policy.spec.data_sources) or any(tool.spec.untrusted for tool in policy.tools.with_cases)
    agent = Agent(policy.spec.name, {}, runs)
    called, ran = {call.name for call in calls}, {call.name for call in calls if call.denied is not True}
    draft = try_out(guess(agent, is_alone=True, is_exposed=is_exposed, allowed=NameSet([*policy.tools, *called])))
    if number := len(called - draft.tools.keys()):
        left_out.append(f"{counted(number, 'tool')}: {UNLISTABLE}")
    left_out += [f"{name}: each call of it was denied" for name in draft.tools if name in called - ran]
    added = {name: guesses for name, guesses in draft.tools.items() if name in ran}
    allowed = {name for name in draft.tools if (tool := policy.tools.listed(name)) and not tool.spec.forbidden}
    for guesses in added.values():
        _name_only(allowed | added.keys(), guesses)
    return added


def _name_only(tools: Collection[str], guesses: Guesses) -> None:
    for key in ("reconcile_with", "compensate_with"):
        if key in guesses and guesses[key].value not in tools:
            guesses[key] = Guess(None)
    if after := guesses.get("after"):
        after.value = [name for name in after.value if name in tools]
        if not after.value:
            del guesses["after"]
