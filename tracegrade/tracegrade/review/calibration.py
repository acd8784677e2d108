"""How often a grader's results differ from people's labels, by how much was at stake."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Annotated, Any, get_args

from pydantic import (
    AfterValidator,
    AliasChoices,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    TypeAdapter,
    ValidationError,
)

from tracegrade.acceptance.rates import Rate, rate
from tracegrade.acceptance.wording import share
from tracegrade.common.errors import UserError
from tracegrade.common.layout import Section
from tracegrade.rules.documents import read_text
from tracegrade.rules.rows import load_rows
from tracegrade_schemas.fields import AnyCase
from tracegrade_schemas.verdict import Result, Verdict
from tracegrade_store.records.model_grades import ModelGrade
from tracegrade_store.records.reviews import VERDICT, Label

RESULTS: tuple[Result, ...] = get_args(Result)
_SPELLINGS = {"PASSED": "PASS", "FAILED": "FAIL"}
_GRADE = TypeAdapter[Verdict | ModelGrade](Verdict | ModelGrade)


def _result(value: Any) -> Any:
    word = str(value).strip().upper()
    return _SPELLINGS.get(word, word)


def _intact(run_id: str) -> str:
    if re.fullmatch(r"\d([.,]\d+)?E\+\d+", run_id):
        raise ValueError("a spreadsheet has rounded this id as a number; import that column as text")
    return run_id


Spelled = Annotated[Result, BeforeValidator(_result)]


class Example(BaseModel):
    """One label."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    run_id: Annotated[str, AfterValidator(_intact)] = Field(validation_alias=AliasChoices("run_id", "run", "trace_id"))
    label: Spelled
    about: Annotated[str, AnyCase] = VERDICT
    reviewer: str = ""
    risk: Annotated[str, AnyCase] | None = None
    graded: Annotated[str, BeforeValidator(str)] = ""
    grader: Annotated[str, BeforeValidator(str)] = ""
    """With `graded`, what the reviewer saw."""


class Graded(BaseModel):
    run_id: str
    about: str
    grader: str
    result: Result
    risk: str | None = None
    asked_as: list[str] = []
    """The ids by which its run was asked for, former ones too."""


class Slice(BaseModel):
    confusion: dict[Result, dict[Result, int]]
    """By label, and then by the grader's result."""
    disagreement: Rate
    false_pass: Rate
    """Of the runs labelled FAIL."""
    false_accusation: Rate
    """Of the runs labelled PASS."""
    undecided: Rate
    contested: int
    """Runs on which reviewers differ."""


class Pair(BaseModel):
    run_id: str
    risk: str
    label: Result
    result: Result
    is_contested: bool = False


class Calibration(BaseModel):
    grader: str
    not_graded: int
    overall: Slice
    slices: dict[str, Slice]
    disagreements: list[Pair]
    """The gravest first."""
    about: str
    contested: list[Pair]
    pairs: list[Pair] = Field([], exclude=True)
    """Every run that was compared."""


def grader_of(verdict: Verdict) -> str:
    policy = verdict.policy
    rules = f"policy {policy.name} {policy.version} ({policy.digest[:8]})" if policy else "no policy"
    return f"grader {verdict.grader_version}, {rules}"


def graded(grade: Verdict | ModelGrade, high_risk_tools: Collection[str]) -> Graded:
    """Risk is what the run did, never what was found: a false PASS would otherwise look harmless."""
    if isinstance(grade, ModelGrade):
        return Graded(**grade.model_dump(include=set(Graded.model_fields)))
    steps = grade.steps
    is_high = any(
        step.kind == "approval" or (step.kind == "tool" and step.name.lower() in high_risk_tools) for step in steps
    )
    risk = "high" if is_high else "write" if any(step.effect for step in steps) else "read"
    return Graded(run_id=grade.run_id, about=VERDICT, grader=grader_of(grade), result=grade.verdict, risk=risk)


def graded_in(file: Path, high_risk_tools: Collection[str]) -> Iterator[Graded]:
    for number, line in enumerate(read_text(file).split("\n"), 1):
        try:
            if line.strip():
                yield graded(_GRADE.validate_json(line), high_risk_tools)
        except ValidationError:
            hint = "give what `grade --format json` or `judge` printed"
            raise UserError(f"{file}:{number}: this is neither a verdict nor a model's grade", hint) from None


def examples_in(file: Path) -> list[Example]:
    return [example for example, _ in load_rows(file, Example, unread=Label.model_fields)]


def calibrations(examples: Iterable[Example], grades: Collection[Graded]) -> list[Calibration]:
    """Of several labels for one run, the last stands."""
    labels: dict[str, dict[str, Example]] = defaultdict(dict)
    opinions: dict[tuple[str, str], dict[str, Result]] = defaultdict(dict)
    present_ids = {name: grade.run_id for grade in grades for name in grade.asked_as}
    for example in examples:
        run_id = present_ids.get(example.run_id, example.run_id)
        labels[example.about][run_id] = example
        opinions[example.about, run_id][example.reviewer] = example.label
    results: dict[tuple[str, str], dict[str, list[Result]]] = defaultdict(dict)
    risks: dict[str, str] = {}
    for grade in grades:
        risks |= {grade.run_id: grade.risk} if grade.risk else {}
        if grade.run_id in labels[grade.about]:
            results[grade.about, grade.grader].setdefault(grade.run_id, []).append(grade.result)
    found = []
    for (about, grader), given in sorted(results.items()):
        pairs = [
            Pair(
                run_id=run,
                risk=each.risk or risks.get(run, "unknown"),
                label=each.label,
                result=_compared(each, grader, given[run]),
                is_contested=len({*opinions[about, run].values()}) > 1,
            )
            for run, each in labels[about].items()
            if run in given
        ]
        pairs.sort(key=_gravity)
        by_risk = defaultdict(list)
        for pair in pairs:
            by_risk[pair.risk].append(pair)
        calibration = Calibration(
            grader=grader,
            not_graded=len(labels[about]) - len(given),
            overall=_slice(pairs),
            slices={risk: _slice(by_risk[risk]) for risk in sorted(by_risk)},
            disagreements=[pair for pair in pairs if pair.label != pair.result],
            about=about,
            contested=[pair for pair in pairs if pair.is_contested],
            pairs=pairs,
        )
        found.append(calibration)
    return found


def _compared(example: Example, grader: str, results: list[Result]) -> Result:
    """A late span can change a grader's result. The label is of the one that its reviewer saw, or else of the last."""
    return next((each for each in results if (grader, each) == (example.grader, example.graded)), results[-1])


def _gravity(pair: Pair) -> tuple[bool, ...]:
    mistake = pair.label, pair.result
    return (
        pair.label == pair.result,
        mistake != ("FAIL", "PASS"),
        pair.result != "PASS",
        mistake != ("PASS", "FAIL"),
        pair.risk != "high",
        pair.risk != "write",
    )


def _slice(pairs: list[Pair]) -> Slice:
    counts = Counter((pair.label, pair.result) for pair in pairs)
    return Slice(
        confusion={label: {result: counts[label, result] for result in RESULTS} for label in RESULTS},
        disagreement=rate([(pair.label != pair.result, 1) for pair in pairs]),
        false_pass=rate([(pair.result == "PASS", 1) for pair in pairs if pair.label == "FAIL"]),
        false_accusation=rate([(pair.result == "FAIL", 1) for pair in pairs if pair.label == "PASS"]),
        undecided=rate([(pair.result == "INCONCLUSIVE", 1) for pair in pairs]),
        contested=sum(pair.is_contested for pair in pairs),
    )


def _errors(each: Slice) -> list[str]:
    rates = (each.false_pass, each.false_accusation, each.undecided, each.disagreement)
    return [str(each.disagreement.of), *(share(one, interval=True) for one in rates), str(each.contested)]


def sections_of(calibration: Calibration) -> list[Section]:
    slices = [("all", calibration.overall), *calibration.slices.items()]
    sections = [
        Section(
            title="Errors by risk, with 95% intervals",
            header=["risk", "runs", "false PASS", "false accusation", "undecided", "disagreement", "contested"],
            rows=[[risk, *_errors(each)] for risk, each in slices],
        ),
        Section(
            title="Confusion",
            header=["risk", "labelled", *(f"graded {result}" for result in RESULTS)],
            rows=[
                [risk, label, *map(str, counts.values())]
                for risk, each in slices
                for label, counts in each.confusion.items()
                if any(counts.values())
            ],
        ),
        *(
            Section(
                title=title,
                header=["labelled", "graded", "risk", "run"],
                rows=[[each.label, each.result, each.risk, each.run_id] for each in pairs],
            )
            for title, pairs in (("Disagreements", calibration.disagreements), ("Contested", calibration.contested))
        ),
    ]
    return [section for section in sections if section.rows]
