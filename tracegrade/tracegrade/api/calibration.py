"""Routes that set the graders' results against people's labels."""

from collections import Counter
from collections.abc import Collection, Iterator
from typing import Annotated, Literal

from fastapi import APIRouter, HTTPException, Query, Request
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel, Field

from tracegrade.access.authenticator import Caller
from tracegrade.access.callers import Reader
from tracegrade.api.bodies import described, read_body
from tracegrade.api.filters import LARGEST_PAGE, RunFilters, all_pages
from tracegrade.config.settings import Settings
from tracegrade.review.calibration import Calibration, Example, Graded, Pair, Spelled, calibrations, graded
from tracegrade.review.run_lookup import may_see
from tracegrade_schemas.fields import Strict
from tracegrade_store.engine.database import Database
from tracegrade_store.queries.tenants import find_runs
from tracegrade_store.records.model_grades import grades_of
from tracegrade_store.records.past_verdicts import verdicts_ever
from tracegrade_store.records.review_queue import LABELLED, narrowed
from tracegrade_store.records.reviews import VERDICT, Label, trail_of
from tracegrade_store.verdicts.reading import RunSummary, count_runs, summaries_of

MOST_LABELLED = 20_000
VERDICTS_AT_ONCE = 250


class Runs(Strict):
    run_ids: list[str] = Field(max_length=100)


class CalibrationQuery(RunFilters):
    """The filters choose the runs that are counted. The rest choose those that are listed."""

    grader: str | None = None
    show: Literal["disagreements", "contested", "all"] = "disagreements"
    risk: str | None = None
    label: Spelled | None = None
    result: Spelled | None = None
    offset: int = Field(0, ge=0)
    limit: int = Field(50, ge=1, le=LARGEST_PAGE)

    def among(self, calibration: Calibration) -> list[Pair]:
        shown = {"disagreements": calibration.disagreements, "contested": calibration.contested}
        return [
            pair
            for pair in shown.get(self.show, calibration.pairs)
            if self.risk in (None, pair.risk)
            and self.label in (None, pair.label)
            and self.result in (None, pair.result)
        ]


class Compared(Pair):
    run: RunSummary
    labels: list[Label]


class CalibrationPage(BaseModel):
    labelled: int
    """Runs."""
    calibrations: list[Calibration]
    grader: str | None
    """Whose runs are listed. None if the one that was asked for graded no labelled run."""
    total: int = 0
    runs: list[Compared] = []


def _usual_grader(found: list[Calibration], grades: list[Graded]) -> str | None:
    """The one that gave the most of these runs their present verdict."""
    uses = Counter({grade.run_id: grade.grader for grade in grades if grade.about == VERDICT}.values())
    return max((each.grader for each in found), key=uses.__getitem__, default=None)


def router(db: Database, settings: Settings) -> APIRouter:
    routes = APIRouter()

    def grades_for(caller: Caller, run_ids: list[str]) -> Iterator[Graded]:
        for start in range(0, len(run_ids), VERDICTS_AT_ONCE):
            for run_id, verdict in verdicts_ever(db, run_ids[start : start + VERDICTS_AT_ONCE]):
                if may_see(caller, verdict):
                    yield graded(verdict, settings.high_risk_tools).model_copy(update={"run_id": run_id})
        yield from (graded(grade, settings.high_risk_tools) for grade in grades_of(db, run_ids))

    def grades_by_name(caller: Caller, asked: Collection[str]) -> list[Graded]:
        names: dict[str, list[str]] = {}
        for name, found in find_runs(db, asked, caller.tenant).items():
            for run_id in found:
                names.setdefault(run_id, []).extend([name] if len(found) == 1 else [])
        return [each.model_copy(update={"asked_as": names[each.run_id]}) for each in grades_for(caller, list(names))]

    @routes.post("/grades", openapi_extra=described(Runs))
    async def grades(caller: Reader, request: Request) -> list[Graded]:
        """Each result that any version of a grader gave these runs, oldest first."""
        asked = await read_body(request, Runs, '{"run_ids": ["..."]}')
        return await run_in_threadpool(grades_by_name, caller, asked.run_ids)

    @routes.get("/calibration")
    def calibration(caller: Reader, query: Annotated[CalibrationQuery, Query()]) -> CalibrationPage:
        """What `tracegrade calibrate` gives, and a page of the runs behind one of its figures."""
        wanted = narrowed(query.wanted(caller), LABELLED)
        if (count := count_runs(db, wanted)) > MOST_LABELLED:
            raise HTTPException(
                400,
                f"there are {count:,} labelled runs, and calibration here takes {MOST_LABELLED:,};"
                " choose a shorter time, or run `tracegrade calibrate`",
            )
        labels: list[Label] = []
        given: list[Graded] = []
        for runs in all_pages(db, wanted):
            run_ids = [run.run_id for run in runs]
            labels += trail_of(db, run_ids).standing
            given += grades_for(caller, run_ids)
        found = calibrations((Example.model_validate(dict(label)) for label in labels), given)
        name = query.grader or _usual_grader(found, given)
        if not (chosen := next((each for each in found if each.grader == name), None)):
            return CalibrationPage(labelled=count, calibrations=found, grader=None)
        pairs = query.among(chosen)
        page = {pair.run_id: pair for pair in pairs[query.offset : query.offset + query.limit]}
        summaries = {run.run_id: run for run in summaries_of(db, page)}
        listed = {run: Compared(**dict(page[run]), run=summaries[run], labels=[]) for run in page if run in summaries}
        for label in labels:
            if label.run_id in listed and label.about == chosen.about:
                listed[label.run_id].labels.append(label)
        return CalibrationPage(
            labelled=count, calibrations=found, grader=name, total=len(pairs), runs=[*listed.values()]
        )

    return routes
