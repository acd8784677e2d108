"""Gives, corrects and withdraws labels. A reviewer has one for each thing that a run was graded on."""

import threading
from datetime import UTC, datetime
from typing import Annotated, Literal

from fastapi import HTTPException
from pydantic import Field

from tracegrade.acceptance.prices import Money
from tracegrade.access.authenticator import Caller
from tracegrade.access.callers import signature
from tracegrade.config.review import RubricName
from tracegrade.review.calibration import Spelled, grader_of
from tracegrade.review.run_lookup import history_for, stored_run
from tracegrade_schemas.codes import Cause
from tracegrade_schemas.fields import AnyCase, Strict
from tracegrade_schemas.verdict import Verdict
from tracegrade_store.engine.database import Database
from tracegrade_store.records.model_grades import grades_of
from tracegrade_store.records.reviews import VERDICT, Label, add_label, trail_of, withdraw_label
from tracegrade_store.verdicts.reading import Status

# Keeps a double click from writing two rows. Two services still can, and those rows are read as one label.
_WRITING = threading.Lock()


class Seen(Strict):
    """A result that the run has or had. What is left out matches any."""

    result: Status
    grader_version: str | None = None
    """Of a model's grade, its `grader`."""
    policy_digest: str | None = None
    """Empty for no policy."""

    def matches(self, result: str, grader_version: str, policy_digest: str = "") -> bool:
        return (
            self.result == result
            and self.grader_version in (None, grader_version)
            and self.policy_digest in (None, policy_digest)
        )


class Whose(Strict):
    run_id: str
    about: Literal["verdict"] | RubricName = "verdict"
    by: str = Field("", max_length=200)
    """Where there are no keys."""


class Labelling(Whose):
    label: Spelled
    cause: Annotated[Cause, AnyCase] | None = None
    note: str = Field("", max_length=2000)
    cost: Money = 0
    seen: Seen | None = None
    """Without it, the label is of the present result."""


def give(db: Database, caller: Caller, word: Labelling) -> Label:
    stored = stored_run(db, caller, word.run_id)
    verdict = Verdict.model_validate_json(stored.body)
    if word.about == VERDICT:
        graded, grader = _verdict_seen(db, caller, stored.status, verdict, word.seen)
    else:
        graded, grader = _grade_seen(db, verdict.run_id, word)
    label = Label(
        **word.model_dump(include={"about", "label", "cause", "note", "cost"}),
        run_id=verdict.run_id,
        reviewer=signature(caller, word.by),
        graded=graded,
        grader=grader,
        at=datetime.now(UTC),
    )
    with _WRITING:
        standing = [each for each in trail_of(db, [verdict.run_id]).standing if each.about == word.about]
        own = [each for each in standing if each.reviewer == label.reviewer]
        _keep_what_is_left_out(label, word.model_fields_set, own)
        if len(own) == 1 and label.model_copy(update={"at": own[0].at}) == standing[-1]:
            return own[0]
        add_label(db, label, verdict.trace_ids[0])
    return label


def withdraw(db: Database, caller: Caller, whose: Whose) -> bool:
    verdict = Verdict.model_validate_json(stored_run(db, caller, whose.run_id).body)
    with _WRITING:
        for label in trail_of(db, [verdict.run_id]).standing:
            if (label.about, label.reviewer) == (whose.about, signature(caller, whose.by)):
                withdraw_label(db, label, verdict.trace_ids[0])
                return True
    return False


def _keep_what_is_left_out(label: Label, given: set[str], own: list[Label]) -> None:
    if "cause" not in given:
        label.cause = next((each.cause for each in reversed(own) if each.cause), None)
    if "cost" not in given:
        label.cost = sum((each.cost for each in own), 0.0)
    if "note" not in given and own and own[-1].label == label.label:  # the reason for another label would mislead
        label.note = own[-1].note


def _verdict_seen(db: Database, caller: Caller, status: Status, now: Verdict, seen: Seen | None) -> tuple[str, str]:
    if not seen or seen.result == "PENDING":  # the history has only what was published
        return seen.result if seen else status, grader_of(now)
    for entry in reversed(history_for(db, caller, now.run_id)):
        past = entry.verdict
        if seen.matches(past.verdict, past.grader_version, past.policy.digest if past.policy else ""):
            return past.verdict, grader_of(past)
    raise HTTPException(409, "the run has not had the verdict that this label is of; open the run again")


def _grade_seen(db: Database, run_id: str, word: Labelling) -> tuple[str, str]:
    for grade in reversed(grades_of(db, [run_id])):
        if grade.about == word.about and (not word.seen or word.seen.matches(grade.result, grade.grader)):
            return grade.result, grade.grader
    if word.seen:
        raise HTTPException(409, "the model has not given the grade that this label is of; open the run again")
    return "", ""
