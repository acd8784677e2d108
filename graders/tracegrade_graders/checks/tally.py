"""How each check of one run came out under one policy, passes included."""

from collections import defaultdict
from typing import Literal, NamedTuple

from tracegrade_graders.base.logic import Reason, Truth, Unknown
from tracegrade_graders.facts.call import Call
from tracegrade_graders.history.timeline import Placed
from tracegrade_graders.policy.rulebook import CompiledPolicy
from tracegrade_graders.policy.stated import StatedRule
from tracegrade_schemas.codes import Severity
from tracegrade_schemas.waivers import Waiver
from tracegrade_schemas.walking import KeyPath

Outcome = Literal["fired", "undecided", "held", "not_applied"]
_FIRST_TO_TELL: tuple[Outcome, ...] = ("fired", "undecided", "held")


class _Entry(NamedTuple):
    tool: KeyPath
    """The path of the accused call's tool or case; empty for the run."""
    is_warning: bool
    outcome: Outcome


class Tally:
    def __init__(self, policy: CompiledPolicy) -> None:
        self.policy = policy
        self.waivers: set[int] = set()
        """The places in the policy of those that waived something."""
        self.doubts: dict[str, Reason] = {}
        """By code, the first reason why a check that only warns was undecided."""
        self._entries: dict[str, set[_Entry]] = defaultdict(set)

    def note(
        self,
        code: str,
        severity: Severity,
        subject: Placed,
        broken: Truth,
        is_decidable: bool,
        waiver: Waiver | None = None,
    ) -> None:
        outcome: Outcome = "undecided"
        if not isinstance(broken, Unknown):
            outcome = outcome if not is_decidable else "fired" if broken else "held"
        elif severity == "warning" and broken.reasons:
            self.doubts.setdefault(code, broken.reasons[0])
        tool = subject.tool.path if type(subject) is Call else ()
        self._entries[code].add(_Entry(tool, severity == "warning", outcome))
        if waiver:
            self.waivers.add(self.policy.spec.waivers.index(waiver))

    def of_tried(self, code: str) -> Outcome:
        """An entry that is enforced may share the code, and does not count."""
        return summed_up({entry.outcome for entry in self._entries.get(code, ()) if entry.is_warning})

    def of_rule(self, rule: StatedRule) -> Outcome:
        holder = rule.holder
        entries = (entry for code in rule.codes for entry in self._entries.get(code, ()))
        own = (entry for entry in entries if not entry.tool or entry.tool[: len(holder)] == holder)
        only_warnings = rule.severity == "warning" and not rule.is_named
        return summed_up({entry.outcome for entry in own if entry.is_warning or not only_warnings})


def summed_up(outcomes: set[Outcome]) -> Outcome:
    return next((each for each in _FIRST_TO_TELL if each in outcomes), "not_applied")
