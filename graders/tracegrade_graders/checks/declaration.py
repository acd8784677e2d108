"""A check: a function of the facts, with the codes that it can find and where it runs."""

from collections.abc import Callable
from dataclasses import dataclass

from tracegrade_graders.checks.codes import Code
from tracegrade_graders.checks.ledger import Ledger
from tracegrade_graders.checks.lookback import Lookback
from tracegrade_graders.facts.run_facts import Facts
from tracegrade_graders.policy.rulebook import CompiledPolicy
from tracegrade_graders.policy.tools import CompiledTool

Judge = Callable[[Facts, Ledger], None]
ToolTest = Callable[[CompiledTool], object]
PolicyTest = Callable[[CompiledPolicy], object]


def any_tool(tool: CompiledTool) -> bool:
    return True


def may_write(tool: CompiledTool) -> bool:
    """A receipt makes a write of a tool whose effect is not stated."""
    return tool.spec.effect == "write" or tool.has_no_stated_effect


@dataclass(frozen=True, slots=True, eq=False)
class Check:
    judge: Judge
    codes: tuple[Code, ...]
    needs_policy: bool
    gateway: bool
    history: Lookback | None
    for_tools: ToolTest | None = None
    for_policy: PolicyTest | None = None


def check(
    *codes: Code,
    needs_policy: bool = True,
    gateway: bool = False,
    history: Lookback | None = None,
    for_tools: ToolTest | None = None,
    for_policy: PolicyTest | None = None,
) -> Callable[[Judge], Check]:
    """Declares a check.

    `needs_policy=False` runs it where no policy matches, too. With `gateway`, an enforcing gateway runs it before each
    call; it then sees that call and the earlier ones that `history` picks, and no messages, answer or outcome.
    With `for_tools`, it runs only where the run itself calls a tool whose entry, or one of its cases, passes this test.
    With `for_policy`, it runs only under a policy that passes that one.
    """
    return lambda judge: Check(judge, codes, needs_policy, gateway, history, for_tools, for_policy)
