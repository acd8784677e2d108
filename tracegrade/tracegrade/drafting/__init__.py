"""Drafts a policy from runs: guess, try the guesses on those runs, and write them out with their reasons."""

from collections.abc import Sequence

from tracegrade.drafting.agents import by_agent
from tracegrade.drafting.draft import Draft
from tracegrade.drafting.guesses import guess
from tracegrade.drafting.trial import try_out
from tracegrade_graders import Run


def draft_policies(runs: Sequence[Run], *, always_match: bool = False) -> list[Draft]:
    """One draft an agent. A lone agent's matches every run, so that a renamed agent is still graded."""
    agents = by_agent(runs)
    return [try_out(guess(agent, is_alone=len(agents) == 1 and not always_match)) for agent in agents]
