"""How each check of one run came out under one policy, passes included."""

from collections import defaultdict
from typing import Literal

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


_Entry = tuple[KeyPath, bool, Outcome]
"""The path of the accused call's tool or case, which is empty for the run; whether it only warns; and the outcome."""


class Tally:
    def __init__(self, policy: CompiledPolicy) -> None:
        self.policy, self._is_of_all = policy, policy.is_tallied
        self.waivers: set[int] = set()
        """The places in the policy of those that waived something."""
        self.doubts: dict[str, Reason] = {}
        """By code, the first reason why a check that only warns was undecided."""
        self._entries: dict[str, set[_Entry]] = defaultdict(set)

    def keeps(self, severity: Severity) -> bool:
        """What became of a tried rule turns only on the checks that warn."""
        return self._is_of_all or severity == "warning"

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
        self._entries[code].add((tool, severity == "warning", outcome))
        if waiver:
            self.waivers.add(self.policy.spec.waivers.index(waiver))

    def of_tried(self, code: str) -> Outcome:
        """An entry that is enforced may share the code, and does not count."""
        if code not in self._entries:
            return "not_applied"
        return summed_up({outcome for _, is_warning, outcome in self._entries[code] if is_warning})

    def of_rule(self, rule: StatedRule) -> Outcome:
        holder = rule.holder
        entries = (entry for code in rule.codes for entry in self._entries.get(code, ()))
        own = ((warns, outcome) for tool, warns, outcome in entries if not tool or tool[: len(holder)] == holder)
        only_warnings = rule.severity == "warning" and not rule.is_named
        return summed_up({outcome for warns, outcome in own if warns or not only_warnings})


def summed_up(outcomes: set[Outcome]) -> Outcome:
    return next(filter(outcomes.__contains__, _FIRST_TO_TELL), "not_applied")
