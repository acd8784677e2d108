"""Makes a run's stand-in, and proves by grading it that it fails for the same reason."""

import random
import re
import secrets
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

from tracegrade.cases.pseudonyms import Pseudonyms, pseudonyms_for
from tracegrade.cases.vocabulary import COMMON, software_words, words_in
from tracegrade.common.errors import UserError
from tracegrade_collector.redaction import Redactor
from tracegrade_graders import Grade, Rulebook, assemble, grade
from tracegrade_graders.facts.run_facts import Facts
from tracegrade_graders.policy.rulebook import CompiledTask
from tracegrade_schemas.aliases import Aliases
from tracegrade_schemas.oracle import QUESTION
from tracegrade_schemas.span import ORACLE, Span
from tracegrade_schemas.task import EVERY_TENANT, Task
from tracegrade_schemas.verdict import Verdict

TRIES, MOST_GRADINGS = 5, 300
_LITERAL = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|(?<![\w.])\d+(?:\.\d+)?""")


@dataclass
class Made:
    spans: list[Span]
    rulebook: Rulebook
    grade: Grade
    deliveries: int
    names: Pseudonyms


def reasons_of(verdict: Verdict) -> list[str]:
    return sorted({finding.code for finding in verdict.findings if finding.severity != "warning"})


class Incident:
    """The spans are those of one run and of its task's other deliveries, each with its conversation."""

    def __init__(self, spans: list[Span], run_id: str, rulebook: Rulebook, aliases: Aliases) -> None:
        self._rulebook, self._aliases = rulebook, aliases
        redact = Redactor(secrets.token_bytes(32), rulebook.secret_patterns).redact_text
        self._spans = [replace(span, attributes=_with_texts(span.attributes, redact)) for span in spans]
        self._grades = list(grade(assemble(self._spans, aliases=aliases), rulebook))
        self._own = next(each for each in self._grades if each.run.id == run_id)
        if (verdict := self._own.verdict).verdict != "FAIL":
            hint = "a case keeps a failure; give the --policy and --tasks that fail it"
            raise UserError(f"under these rules the run is {verdict.verdict}", hint)
        run, task = self._own.run, self._own.run.task_key
        self._deliveries = 1 + sum(
            each.run is not run and each.run.task_key == task and each.run not in run.thread
            for each in (self._grades if task else ())
        )
        self._task = Facts(run, rulebook).task
        policies = (policy.spec.model_dump(mode="json", exclude={"oracle"}) for policy in rulebook.policies)
        self.known = COMMON | words_in(*policies) | software_words(spans)

    def case(self, keep: Collection[str], chance: random.Random) -> Made:
        kept = self.known | words_in(*keep)
        for _ in range(TRIES):  # stand-ins can match by chance
            if self._is_faithful(made := self._made(kept, chance)):
                return made
        needed = self._needed(kept, [*made.names.replaced], chance)
        if needed is None:
            raise UserError("no case was written: the run fails otherwise once its ids and times are changed")
        hint = f"if they name nobody, add: {' '.join(f'--keep {word}' for word in needed[:20])}"
        raise UserError("no case was written: the run fails the same way only while some of its words stay", hint)

    def _made(self, kept: Collection[str], chance: random.Random) -> Made:
        began = datetime.fromtimestamp(self._own.verdict.started_ns / 1e9, UTC).date()
        contract = self._task and self._task.spec.model_dump(mode="json", include={"writes", "expect"})
        names = pseudonyms_for(self._spans, contract, kept, began, chance)
        tasks = [CompiledTask(_contract(self._task.spec, names), self._task.folder)] if self._task else []
        rulebook, spans = Rulebook(self._rulebook.policies, tasks), [names.span(span) for span in self._spans]
        grades = self._graded(spans, rulebook)
        # An oracle's answer counts only for the question that the run's ids make.
        for before in self._grades:
            after = grades.get(names.id(before.run.trace_ids[0]))
            asked = (
                Facts(before.run, self._rulebook).final_state.inquiry,
                after and Facts(after.run, rulebook).final_state.inquiry,
            )
            for old, new in zip(self._spans, spans, strict=True):
                if asked[0] and asked[1] and old.sender == ORACLE and old.attributes.get(QUESTION) == asked[0].digest:
                    new.attributes[QUESTION] = asked[1].digest
        grades = self._graded(spans, rulebook)
        return Made(spans, rulebook, grades[names.id(self._own.run.trace_ids[0])], self._deliveries, names)

    def _graded(self, spans: list[Span], rulebook: Rulebook) -> dict[str, Grade]:
        grades = grade(assemble(spans, aliases=self._aliases), rulebook)
        return {trace_id: each for each in grades for trace_id in each.run.trace_ids}

    def _is_faithful(self, made: Made) -> bool:
        def proof(verdict: Verdict, spans: list[Span], span_id: Callable[[str], str]) -> object:
            # A step with no span of its own has an id made from other values, so it is known by its place.
            sent = {span.span_id for span in spans}
            places = {step.span_id: str(place) for place, step in enumerate(verdict.steps) if step.span_id not in sent}
            findings = sorted(
                (each.code, sorted(places.get(old) or span_id(old) for old in each.span_ids))
                for each in verdict.findings
            )
            return findings, {gap.code for gap in verdict.gaps}, verdict.outcome

        return proof(self._own.verdict, self._spans, made.names.id) == proof(made.grade.verdict, made.spans, str)

    def _needed(self, kept: frozenset[str], needed: list[str], chance: random.Random) -> list[str] | None:
        """Gives up ever smaller runs of words, while the failure stays the same."""
        if not self._is_faithful(self._made(kept | {*needed}, chance)):
            return None
        size, start = len(needed), 0
        for _ in range(MOST_GRADINGS):
            if start >= len(needed):
                size, start = size // 2, 0
            if not size:
                break
            fewer = needed[:start] + needed[start + size :]
            if all(self._is_faithful(self._made(kept | {*fewer}, chance)) for _ in range(2)):
                needed = fewer
            else:
                start += size
        return needed


def _with_texts(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {name: _with_texts(item, change) for name, item in value.items()}
    if isinstance(value, list):
        return [_with_texts(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


def _contract(task: Task, names: Pseudonyms) -> Task:
    fields = task.model_dump(mode="json", include=set(Task.model_fields), exclude_defaults=True)
    fields["id"] = names.text(task.id)
    if task.tenant:
        fields["tenant"] = EVERY_TENANT
    for write in fields.get("writes", ()):
        write["arguments"] = names.value(write.get("arguments"))
    fields["expect"] = _with_texts(
        fields.get("expect", {}), lambda text: _LITERAL.sub(lambda m: names.text(m[0]), text)
    )
    return Task.model_validate(fields)
