"""What an example expects, and whether its verdicts are that."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import get_args

from tracegrade_graders.policy.compiling import KeyPath, RuleError, nearest_name
from tracegrade_schemas.verdict import Result, Verdict

_VERDICTS: tuple[Result, ...] = get_args(Result)
_GAP = "evidence."
GAP_CODES = tuple(
    _GAP + name
    for name in (
        *("root_missing", "parent_missing", "steps_missing", "span_unknown", "turn_missing", "unsealed"),
        *("conflicting_spans", "run_suspended", "authorization_missing", "receipt_missing", "state_missing"),
        *("context_missing", "outcome_missing", "value_missing", "untrusted_source", "trust_unstated"),
        "confirmation_unclear",
        *("clock_uncertain", "policy_missing", "contract_missing", "too_complex", "run_too_large", "grader_error"),
        *("check_failed", "guess_unchecked", "tool_unlisted", "confirmation_unclear", "run_missing"),
    )
)


@dataclass(frozen=True, slots=True)
class Outcome:
    """Of all the runs of an example, or of one of its calls."""

    verdict: Result
    findings: frozenset[str]
    gaps: frozenset[str]

    def is_met_by(self, got: "Outcome") -> bool:
        return (self.verdict, self.findings) == (got.verdict, got.findings) and self.gaps <= got.gaps

    def __str__(self) -> str:
        return f"{self.verdict} {', '.join([*sorted(self.findings), *sorted(self.gaps)])}".rstrip()


def expected(words: Sequence[str], codes: Collection[str], path: KeyPath) -> Outcome:
    """Codes with no verdict beside them mean FAIL, and gaps alone mean INCONCLUSIVE."""
    verdicts: set[Result] = set()
    named: set[str] = set()
    for index, text in enumerate(words):
        for word in text.split():
            if verdict := next((each for each in _VERDICTS if each == word.upper()), None):
                verdicts.add(verdict)
            else:
                named.add(_code(word, [*codes, *GAP_CODES], (*path, index)))
    gaps = frozenset(code for code in named if code.startswith(_GAP))
    findings = frozenset(named - gaps)
    if len(verdicts) > 1 or not (verdicts or named):
        raise RuleError(path, "`expect` takes one verdict, or the codes of findings")
    verdict = verdicts.pop() if verdicts else "FAIL" if findings else "INCONCLUSIVE"
    if verdict == "FAIL" and not findings:
        hint = "name its findings, as in `expect: planning.required_step_missing`; `expect: PASS` shows them"
        raise RuleError(path, "`FAIL` alone would hold for a run that fails for the wrong reason", hint)
    return Outcome(verdict, findings, gaps)


def _code(word: str, codes: Collection[str], path: KeyPath) -> str:
    """A code may go without its dimension."""
    matching = sorted({code for code in codes if word.lower() in (code.lower(), code.lower().partition(".")[2])})
    if len(matching) > 1 and word not in matching:
        raise RuleError(path, f"`{word}` could be {' or '.join(matching)}", "write the whole code")
    if not matching:
        known = codes if "." in word else [code.partition(".")[2] for code in codes]
        verdicts = [verdict.lower() for verdict in _VERDICTS]
        raise RuleError(path, f"unknown finding `{word}`", nearest_name(word, [*known, *verdicts]))
    return word if word in matching else matching[0]


def outcome_of(verdicts: Sequence[Verdict], span_id: str | None = None) -> Outcome:
    """The worst of the runs; with `span_id`, of only what they say about that call."""
    findings = [each for verdict in verdicts for each in verdict.findings if span_id in (None, *each.span_ids[:1])]
    gaps = [each for verdict in verdicts for each in verdict.gaps if span_id in (None, *each.span_ids)]
    results: Iterable[Result] = [verdict.verdict for verdict in verdicts]
    if span_id:
        results = ["FAIL" if any(f.severity != "warning" for f in findings) else "INCONCLUSIVE" if gaps else "PASS"]
    worst = max(results, key=("PASS", "INCONCLUSIVE", "FAIL").index)
    return Outcome(worst, frozenset(each.code for each in findings), frozenset(each.code for each in gaps))
