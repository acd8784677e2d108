"""The rules that never fired in a backtest, and the waivers that waived nothing."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from tracegrade.common.terminal import console, counted, safe
from tracegrade.rules.documents import Document
from tracegrade_graders.checks.tally import Outcome, Tally
from tracegrade_graders.policy.rulebook import CompiledPolicy
from tracegrade_graders.policy.stated import StatedRule, rules_in

MOST_LISTED = 20
_HEADINGS = {
    "never_applied": "Never applied",
    "always_undecided": "Always undecided",
    "held_or_undecided": "Held or undecided",
    "always_held": "Always held",
}


class RuleUse:
    def __init__(self, documents: Mapping[CompiledPolicy, Document]) -> None:
        self._documents = documents
        self._rules = {policy: _rules_of(policy) for policy in documents}
        self._outcomes: dict[tuple[CompiledPolicy, StatedRule], Counter[Outcome]] = defaultdict(Counter)
        self._waivers: set[tuple[CompiledPolicy, int]] = set()
        for policy in documents:
            policy.is_tallied = True

    def add(self, tallies: Iterable[Tally]) -> None:
        """Those of one run."""
        for tally in tallies:
            self._waivers.update((tally.policy, index) for index in tally.waivers)
            for rule in self._rules.get(tally.policy, ()):
                self._outcomes[tally.policy, rule][tally.of_rule(rule)] += 1

    def as_json(self) -> dict[str, Any]:
        return {"rules": list(self._rows()), "unused_waivers": list(self._unused_waivers())}

    def _rows(self) -> Iterator[dict[str, Any]]:
        for policy, rules in self._rules.items():
            for rule in rules:
                runs = self._outcomes[policy, rule]
                about = {"policy": policy.spec.name, "place": self._documents[policy].place(rule.path)}
                counts = {"fired": runs["fired"], "held": runs["held"], "undecided": runs["undecided"]}
                yield about | {"rule": rule.name, "codes": list(rule.codes), "state": _state(runs)} | counts

    def _unused_waivers(self) -> Iterator[dict[str, Any]]:
        """One in an included file is used if any policy used it."""
        used = {self._place_of_waiver(policy, index) for policy, index in self._waivers}
        for policy in self._documents:
            for index, waiver in enumerate(policy.spec.waivers):
                if (place := self._place_of_waiver(policy, index)) not in used:
                    used.add(place)
                    yield {"policy": policy.spec.name, "place": place[0], "covers": waiver.scope, "owner": waiver.owner}

    def _place_of_waiver(self, policy: CompiledPolicy, index: int) -> tuple[str, str]:
        return self._documents[policy].place(("waivers", index)), policy.spec.waivers[index].model_dump_json()


def _rules_of(policy: CompiledPolicy) -> list[StatedRule]:
    """With any other that has a code of its own, such as a check in Python."""
    rules = list(rules_in(policy.spec))
    others = policy.own_codes.keys() - {code for rule in rules for code in rule.codes}
    return [*rules, *(StatedRule(policy.own_codes[code], (code,), is_named=True) for code in sorted(others))]


def _state(runs: Counter[Outcome]) -> str:
    if runs["fired"]:
        return "fired"
    if runs["undecided"]:
        return "held_or_undecided" if runs["held"] else "always_undecided"
    return "always_held" if runs["held"] else "never_applied"


def print_rule_use(use: RuleUse) -> None:
    found = use.as_json()
    if quiet := [row for row in found["rules"] if row["state"] != "fired"]:
        console.print(f"{len(quiet):,} of {counted(len(found['rules']), 'rule')} never fired", style="bold")
    has_several = len({row["policy"] for row in found["rules"]}) > 1
    for state, heading in _HEADINGS.items():
        _print_list(heading, [_line(row, has_several) for row in quiet if row["state"] == state])
    waivers = [f"{row['place']}  {row['covers']}, owned by {row['owner']}" for row in found["unused_waivers"]]
    _print_list("Waivers that waived nothing", waivers)
    if quiet or waivers:
        console.print()


def _line(row: dict[str, Any], names_policy: bool) -> str:
    counts = ", ".join(f"{key} in {counted(row[key], 'run')}" for key in ("held", "undecided") if row[key])
    return f"{row['place']}  {row['rule']}" + f" in {row['policy']}" * names_policy + f": {counts}" * bool(counts)


def _print_list(heading: str, lines: list[str]) -> None:
    if lines:
        console.print(f"{heading}:")
    for line in lines[:MOST_LISTED]:
        console.print(safe(f"  {line}"), soft_wrap=True)
    if len(lines) > MOST_LISTED:
        console.print(f"  and {len(lines) - MOST_LISTED:,} more; --format json lists them all", style="dim")
