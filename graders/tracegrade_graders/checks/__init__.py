"""Facts to findings. Each module in a folder below holds one check; docs/adding-a-check.md shows how to write one."""

from tracegrade_graders.base.content import Content
from tracegrade_graders.checks.codes import Code, Proof
from tracegrade_graders.checks.declaration import any_tool, check, may_write
from tracegrade_graders.checks.ledger import Ledger
from tracegrade_graders.checks.lookback import Lookback, Past
from tracegrade_graders.facts.call import Call
from tracegrade_graders.facts.run_facts import Facts
from tracegrade_schemas.proof import Label

__all__ = [
    "Call",
    "Code",
    "Content",
    "Facts",
    "Label",
    "Ledger",
    "Lookback",
    "Past",
    "Proof",
    "any_tool",
    "check",
    "may_write",
]
