"""Puts a sample of the published verdicts' runs to the model grader."""

import time
from collections.abc import Callable, Iterator
from functools import partial

from tracegrade.acceptance.results import digest
from tracegrade.config.review import ModelGrader
from tracegrade.config.settings import Settings
from tracegrade.review.judge import answered, questions_about
from tracegrade.review.run_lookup import assembled
from tracegrade_graders import Rulebook
from tracegrade_schemas.verdict import Verdict
from tracegrade_store.engine.database import Database
from tracegrade_store.records import model_grades
from tracegrade_store.verdicts.feed import Feed

ROUND_SECONDS = 5


def is_sampled(trace_id: str, share: float) -> bool:
    return int(digest(trace_id), 16) < share * 2**64


class Sampler:
    def __init__(self, db: Database, settings: Settings, grader: ModelGrader, rulebook: Callable[[], Rulebook]) -> None:
        self._db, self._settings, self._grader, self._rulebook = db, settings, grader, rulebook
        self._feed = Feed(db, "model grader")
        self._work: Iterator[None] | None = None

    def __call__(self) -> None:
        """Returns between two questions, so that the service can stop."""
        work, self._work = self._work or self._questions(), None
        ends = time.monotonic() + ROUND_SECONDS
        for _ in work:
            if time.monotonic() > ends:
                self._work = work
                return

    def _questions(self) -> Iterator[None]:
        for batch in self._feed.batches():
            for published in batch:
                if self._is_chosen(published.verdict):
                    yield from self._grade(published.verdict)

    def _is_chosen(self, verdict: Verdict) -> bool:
        """By its first trace, which a late root does not change. A run stays chosen when it is joined to another."""
        first, *later = verdict.trace_ids
        return is_sampled(first, self._grader.sample) or bool(
            later and model_grades.grades_of(self._db, [verdict.run_id])
        )

    def _grade(self, verdict: Verdict) -> Iterator[None]:
        db, grader = self._db, self._grader
        run = next((run for run in assembled(db, verdict, self._settings)[0] if run.id == verdict.run_id), None)
        latest = {grade.about: grade.question for grade in model_grades.grades_of(db, [verdict.run_id])}
        for question in questions_about(verdict, run, self._rulebook(), grader, self._settings.personal):
            if latest.get(question.unanswered.about) != question.unanswered.question:
                cached = partial(model_grades.answer_to, db)
                grade = answered(question, grader, cached, model_grades.tokens_today(db))
                model_grades.add_grade(db, grade, verdict.trace_ids[0])
                yield
