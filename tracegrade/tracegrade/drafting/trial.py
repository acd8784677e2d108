"""Grades a draft's own runs, and switches off the guesses that they often contradict."""

from collections import Counter, defaultdict

from tracegrade.common.terminal import counted
from tracegrade.drafting.draft import Draft
from tracegrade_graders import grade
from tracegrade_graders.checks.guesses import GAP
from tracegrade_schemas.verdict import Verdict

MOST_BROKEN = 0.25
"""Of the runs that call a tool. The few that break a guess may be the very ones that went wrong."""
# A blind retry, a loop and a leak are absent: that a run shows one does not make it right.
_GUESSES_BEHIND = {
    "tool.invalid_arguments": ("arguments",),
    "authority.untrusted_argument": ("trusted_arguments", "trusted_links"),
    "authority.approval_missing": ("approval",),
    "state.duplicate_effect": ("identity",),
    "recovery.unresolved_write": ("reconcile_with", "uncertain_errors"),
}


def try_out(draft: Draft) -> Draft:
    verdicts = _verdicts(draft)
    if contradictions := _contradictions(draft, verdicts):
        for (tool, key), runs in contradictions.items():
            guess = draft.tools[tool][key]
            guess.is_on = False
            guess.reason += f" Off, because it would fail {counted(len(runs), 'run')}; if rightly, switch it on."
        verdicts = _verdicts(draft)
    draft.verdicts = Counter(verdict.verdict for verdict in verdicts)
    failures = Counter(
        code for verdict in verdicts for code in {each.code for each in verdict.findings if each.severity != "warning"}
    )
    draft.notes += [f"{code} fails {counted(number, 'run')} of these." for code, number in failures.most_common()]
    if draft.verdicts["INCONCLUSIVE"]:
        draft.notes.append("`tracegrade doctor` says what the INCONCLUSIVE runs lack.")
    return draft


def _verdicts(draft: Draft) -> list[Verdict]:
    return [graded.verdict for graded in grade(draft.agent.runs, draft.rulebook())]


def _contradictions(draft: Draft, verdicts: list[Verdict]) -> dict[tuple[str, str], set[str]]:
    found = defaultdict(set)
    for verdict in verdicts:
        if verdict.outcome == "failed":  # it is no example of what should pass
            continue
        tools = {step.span_id: step.name for step in verdict.steps if step.kind == "tool"}
        guessed = {span_id for gap in verdict.gaps if gap.code == f"evidence.{GAP}" for span_id in gap.span_ids}
        for finding in verdict.findings + [each for each in verdict.suspected if guessed.intersection(each.span_ids)]:
            tool = tools.get(finding.span_ids[0], "") if finding.span_ids and finding.severity != "warning" else ""
            for key in _GUESSES_BEHIND.get(finding.code, ()):
                guess = draft.tools.get(tool, {}).get(key)
                if guess and guess.is_on and guess.value is not None and not guess.is_firm:
                    found[tool, key].add(verdict.run_id)
    callers = Counter(name for each in verdicts for name in {step.name for step in each.steps if step.kind == "tool"})
    return {(tool, key): runs for (tool, key), runs in found.items() if len(runs) > callers[tool] * MOST_BROKEN}
