"""What differs between two gradings of the same runs."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from rich.text import Text

from tracegrade.acceptance.verdict_text import STYLES
from tracegrade.cli.rule_use import RuleUse, print_rule_use
from tracegrade.common.terminal import console, counted, safe

EXAMPLES = 3
_KINDS = {"findings": "finding", "gaps": "gap"}

VerdictJson = Mapping[str, Any]


@dataclass
class Changes:
    runs: int = 0
    transitions: Counter[tuple[str, str]] = field(default_factory=Counter)
    codes: Counter[tuple[str, str, str]] = field(default_factory=Counter)
    """Runs by kind, code, and `gained` or `lost`."""
    changed: list[dict[str, Any]] = field(default_factory=list)
    use: RuleUse | None = None

    def add(self, before: VerdictJson, after: VerdictJson) -> None:
        self.runs += 1
        self.transitions[before["verdict"], after["verdict"]] += 1
        remarks = {"gained": list(_only_in(after, before)), "lost": list(_only_in(before, after))}
        self.codes.update({(each["kind"], each["code"], way) for way, own in remarks.items() for each in own})
        if before["verdict"] != after["verdict"] or any(remarks.values()):
            self.changed.append(
                {"run_id": after["run_id"], "from": before["verdict"], "to": after["verdict"]} | remarks
            )

    @property
    def verdicts_changed(self) -> int:
        return sum(runs for (before, after), runs in self.transitions.items() if before != after)

    def as_json(self) -> dict[str, Any]:
        return {
            "runs": self.runs,
            "verdicts_changed": self.verdicts_changed,
            "transitions": [{"from": a, "to": b, "runs": runs} for (a, b), runs in self.transitions.most_common()],
            "codes": [
                {"kind": kind, "code": code} | {way: self.codes[kind, code, way] for way in ("gained", "lost")}
                for kind, code in sorted({key[:2] for key in self.codes})
            ],
            "changed": self.changed,
        } | (self.use.as_json() if self.use else {})


def _only_in(verdict: VerdictJson, other: VerdictJson) -> Iterator[dict[str, Any]]:
    """Leaves messages out of the comparison, since they quote the policy."""

    def identity(remark: Mapping[str, Any]) -> tuple[Any, ...]:
        return remark["code"], remark.get("severity"), bool(remark.get("waiver")), *remark["span_ids"]

    for name, kind in _KINDS.items():
        known = set(map(identity, other[name]))
        for remark in verdict[name]:
            if identity(remark) not in known:
                yield {"kind": "waived" if remark.get("waiver") else kind, **remark}


def print_changes(changes: Changes, verb: str) -> None:
    from tracegrade.common.tables import print_table

    for (before, after), runs in changes.transitions.most_common():
        if own := [run for run in changes.changed if (run["from"], run["to"]) == (before, after)]:
            _print_transition(before, after, own, runs)
    if codes := changes.as_json()["codes"]:
        rows = [[Text(safe(str(value))) for value in code.values()] for code in codes]
        print_table(["kind", "code", "runs that gain it", "runs that lose it"], rows)
        console.print()
    if changes.use:
        print_rule_use(changes.use)
    summary = f"{counted(changes.runs, 'run')}: {counted(changes.verdicts_changed, 'verdict')} {verb}"
    if reasons_only := len(changes.changed) - changes.verdicts_changed:
        summary += f", and the findings or gaps of {reasons_only:,} more"
    console.print(summary, style="bold", soft_wrap=True)


def _print_transition(before: str, after: str, changed: list[dict[str, Any]], runs: int) -> None:
    if before == after:
        rest = f" for other reasons: {len(changed):,} of {counted(runs, 'run')}"
        console.print(Text.assemble("still ", (after, STYLES[after]), rest))
    else:
        console.print(
            Text.assemble((before, STYLES[before]), " → ", (after, STYLES[after]), ": ", counted(runs, "run"))
        )
    for run in changed[:EXAMPLES]:
        console.print(f"  {safe(run['run_id'])}", soft_wrap=True)
        for sign, way in (("+", "gained"), ("-", "lost")):
            for remark in {each["code"]: each for each in run[way]}.values():
                label = "waived" if remark.get("waiver") else remark.get("severity", remark["kind"])
                console.print(safe(f"    {sign} {label} {remark['code']}: {remark['message']}"), soft_wrap=True)
    if len(changed) > EXAMPLES:
        console.print(f"  and {len(changed) - EXAMPLES:,} more; --format json lists them all", style="dim")
    console.print()
