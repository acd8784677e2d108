"""Drafts a policy from runs: guess, try the guesses on those runs, and write them out with their reasons."""

from collections.abc import Sequence

from tracegrade.drafting.additions import add_delegated_tools
from tracegrade.drafting.agents import by_agent
from tracegrade.drafting.draft import Draft
from tracegrade.drafting.guesses import guess
from tracegrade.drafting.trial import try_out
from tracegrade_graders import Run


def draft_policies(runs: Sequence[Run], *, always_match: bool = False) -> list[Draft]:
    """One draft an agent. A lone agent's matches every run, so that a renamed agent is still graded."""
    agents = by_agent(runs)
    drafts = [try_out(guess(agent, is_alone=len(agents) == 1 and not always_match)) for agent in agents]
    if len(drafts) > 1:
        add_delegated_tools(drafts, runs)
    return drafts
