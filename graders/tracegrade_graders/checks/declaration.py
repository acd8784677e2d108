"""A check: a function of the facts, with the codes that it can find and where it runs."""

from collections.abc import Callable
from dataclasses import dataclass

from tracegrade_graders.checks.codes import Code
from tracegrade_graders.checks.ledger import Ledger
from tracegrade_graders.checks.lookback import Lookback
from tracegrade_graders.facts.run_facts import Facts
from tracegrade_graders.policy.tools import ToolTest

Judge = Callable[[Facts, Ledger], None]


@dataclass(frozen=True, slots=True, eq=False)
class Check:
    judge: Judge
    codes: tuple[Code, ...]
    needs_policy: bool
    gateway: bool
    history: Lookback | None
    for_tools: ToolTest | None = None


def check(
    *codes: Code,
    needs_policy: bool = True,
    gateway: bool = False,
    history: Lookback | None = None,
    for_tools: ToolTest | None = None,
) -> Callable[[Judge], Check]:
    """Declares a check.

    `needs_policy=False` runs it where no policy matches, too. With `gateway`, an enforcing gateway runs it before each
    call; it then sees that call and the earlier ones that `history` picks, and no messages, answer or outcome.
    With `for_tools`, it runs only under a policy that has a tool or a case which passes this test.
    """
    return lambda judge: Check(judge, codes, needs_policy, gateway, history, for_tools)
