"""Grades each example, and says how it differs from what was expected."""

from collections.abc import Iterator
from dataclasses import dataclass

from tracegrade.policy_tests.evidence import spans_with_evidence
from tracegrade.policy_tests.expectations import Outcome, expected, outcome_of
from tracegrade.policy_tests.files import ExampleFile, placed_in
from tracegrade.policy_tests.spec import Context, Example
from tracegrade.policy_tests.story import Story
from tracegrade.rules.documents import Document
from tracegrade_graders import assemble, grade
from tracegrade_graders.checks.registry import CODES
from tracegrade_graders.policy.compiling import RuleError, require
from tracegrade_graders.policy.rulebook import CompiledPolicy
from tracegrade_schemas.verdict import Finding, Gap, Verdict


@dataclass(frozen=True, slots=True)
class Difference:
    place: str
    """Of the `expect` that does not hold."""
    expected: Outcome
    got: Outcome


@dataclass(frozen=True, slots=True)
class Tested:
    name: str
    differences: list[Difference]
    remarks: list[tuple[str, Finding | Gap]]
    """All that its verdicts say, each with the place of the step that it is about."""
    fired: frozenset[str]


class Trial:
    """One example, ready to grade. Raises UserError for a mistake in it."""

    def __init__(self, example: Example, document: Document, file: ExampleFile) -> None:
        self._name, self._document, self._rulebook = example.name, document, file.rulebook
        codes = {*CODES, *(code for policy in file.rulebook.policies for code in policy.own_codes)}
        with placed_in(document):
            self._story = story = Story(
                example.steps, _context_for(_policy_of(example, file)).with_changes(example.run)
            )
            self._expected: dict[str | None, Outcome] = {None: expected(example.expect, codes, ("expect",))}
            for span_id, step in story.calls.items():
                if step.expect is not None:
                    self._expected[span_id] = expected(step.expect, codes, (*story.paths[span_id], "expect"))

    def run(self) -> Tested:
        runs = assemble(spans_with_evidence(self._story, self._rulebook))
        graded = (each.verdict for each in grade(runs, self._rulebook))
        verdicts = sorted(graded, key=lambda verdict: verdict.started_ns)
        differences = [
            Difference(self._document.place((*self._story.paths.get(span_id or "", ()), "expect")), wanted, got)
            for span_id, wanted in self._expected.items()
            if not wanted.is_met_by(got := outcome_of(verdicts, span_id))
        ]
        return Tested(self._name, differences, list(self._remarks(verdicts)), outcome_of(verdicts).findings)

    def _remarks(self, verdicts: list[Verdict]) -> Iterator[tuple[str, Finding | Gap]]:
        for verdict in verdicts:
            remarks: list[Finding | Gap] = [*verdict.findings, *verdict.gaps]
            for remark in remarks:
                paths = (self._story.paths.get(span_id or "") for span_id in (*remark.span_ids, verdict.root_span_id))
                yield self._document.place(next(filter(None, paths), ())), remark


def _policy_of(example: Example, file: ExampleFile) -> CompiledPolicy:
    by_name = {policy.spec.name: policy for policy in file.policies}
    if example.policy is not None:
        require(example.policy, by_name, "policy", ("policy",))
        return by_name[example.policy]
    if len(file.policies) == 1 or example.run.agent or example.run.service or example.run.task_type:
        stated = example.run.model_dump(include={"agent", "service", "task_type"}, exclude_none=True)
        return next(iter(file.rulebook.candidates(**stated) if stated else ()), file.policies[0])
    hint = f"say whose run this is, as in `run: {{agent: NAME}}`, or add `policy:` with one of {', '.join(by_name)}"
    raise RuleError(("name",), "the policy's file holds several policies", hint)


def _context_for(policy: CompiledPolicy) -> Context:
    """A run that the policy matches."""
    matched = {key: values[0] for key, values in policy.spec.match if values}
    return Context(**{"agent": "agent", "service": "service", "user_id": "user-1", "tenant_id": "tenant-1"} | matched)


def never_fired(file: ExampleFile, tested: list[Tested]) -> list[str]:
    """The policy's own codes that no example got."""
    fired = {code for each in tested for code in each.fired}
    return sorted({code for policy in file.policies for code in policy.own_codes} - fired)
