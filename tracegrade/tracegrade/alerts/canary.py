"""Holds live verdicts to a release's stop conditions. All that it knows is in the store."""

import time
from collections.abc import Iterator
from pathlib import Path

from pydantic import BaseModel

from tracegrade.acceptance.criteria import StopCondition, StopConditions, check_against
from tracegrade.alerts.raising import digest
from tracegrade.common.errors import UserError
from tracegrade.config.settings import Settings
from tracegrade.rules.records import load_one
from tracegrade_graders import Rulebook
from tracegrade_schemas.verdict import Verdict
from tracegrade_store.engine.database import Database
from tracegrade_store.records import alerts, stops
from tracegrade_store.records.alerts import Alert, AlertedRun
from tracegrade_store.records.stops import Breacher, Stop
from tracegrade_store.verdicts.feed import Feed, Published

LIVE_NS = 24 * 3600 * 10**9  # what a regrade finds in an older run is history


class _Release(BaseModel):
    """Criteria, or a decision record."""

    decision: str = "PROMOTE"
    stop_conditions: StopConditions


def conditions_in(file: Path, rulebook: Rulebook) -> list[StopCondition]:
    release = load_one(file, _Release)
    if release.decision != "PROMOTE":
        raise UserError(f"{file}: this release was not promoted", "to watch it all the same, give its criteria instead")
    check_against(rulebook.policies, release.stop_conditions, file)
    return release.stop_conditions


def _is_watched(run: Breacher, condition: StopCondition) -> bool:
    """A run that lost its root may be the canary's, so what it does not say of itself counts against it.

    A trial is a suite's run, which may be imported to be looked at.
    """
    pairs = ((condition.agent, run.agent), (condition.version, run.agent_version))
    return not run.trial_id and all(wanted in (None, stated) or not (stated or run.outcome) for wanted, stated in pairs)


def breaches(verdict: Verdict, condition: StopCondition) -> bool:
    stated = (verdict.agent, verdict.versions.agent, verdict.outcome, verdict.trial_id)
    if not _is_watched(Breacher(verdict.run_id, *(each or "" for each in stated)), condition):
        return False
    if condition.codes:  # tried or waived too, or an edit of the policy could disarm what a release was granted on
        return any(each.code in condition.codes for each in verdict.findings) or any(
            gap.code in condition.codes for gap in verdict.gaps
        )
    if condition.when == "critical":
        return any(finding.severity == "critical" for finding in verdict.findings)
    return verdict.verdict == condition.when.upper()


class Canary:
    def __init__(self, db: Database, settings: Settings, conditions: list[StopCondition]) -> None:
        self._db, self._feed = db, Feed(db, stops.FEED)
        self._conditions = {digest("stop", condition.id): condition for condition in conditions}
        self._destinations = [each.label for each in settings.alerts if each.takes("stop")]
        self._unchecked = set(self._conditions)

    def __call__(self) -> None:
        self._check()
        for batch in self._feed.batches():
            fresh = list(self._breaching(batch))
            self._unchecked |= {run.subject for run in fresh}
            alerts.add_runs(self._db, fresh, time.time_ns())
            self._check()

    def _breaching(self, batch: list[Published]) -> Iterator[AlertedRun]:
        live = [each.verdict for each in batch if each.received_ns > time.time_ns() - LIVE_NS]
        found = [
            (subject, verdict)
            for verdict in live
            for subject, condition in self._conditions.items()
            if breaches(verdict, condition)
        ]
        noted = alerts.noted_of(self._db, [verdict for _, verdict in found])
        for subject, v in found:
            if not any(run.subject == subject for run in noted[v.run_id]):
                names = (v.agent or "", v.versions.agent or "", v.tenant_id or "")
                yield from (AlertedRun(trace, subject, v.run_id, "", *names) for trace in v.trace_ids)

    def _check(self) -> None:
        for subject in [*self._unchecked]:
            own = [stop for stop in stops.all_stops(self._db) if stop.subject == subject]
            stop = next((each for each in own if not each.resumed_ns), None) or self._new_stop(subject, own)
            if stop:  # again after a restart, in case that came between the two; it has one id
                alert = Alert(stop.id, "stop", subject, stop.after_ns, stop.stopped_ns, {}, self._destinations)
                alerts.add_alert(self._db, alert)
            self._unchecked.remove(subject)

    def _new_stop(self, subject: str, earlier: list[Stop]) -> Stop | None:
        condition, now_ns = self._conditions[subject], time.time_ns()
        resumed_ns = max((stop.resumed_ns for stop in earlier), default=0)
        after_ns = max(resumed_ns, now_ns - int(condition.within.total_seconds() * 1e9))
        if (
            sum(_is_watched(run, condition) for run in stops.breaching_runs(self._db, subject, after_ns))
            < condition.runs
        ):
            return None
        stop_id = digest(self._feed.began_ns, subject, resumed_ns)
        stop = Stop(
            stop_id, subject, condition.id, condition.text, condition.agent or "", condition.stops, after_ns, now_ns
        )
        stops.save_stop(self._db, stop)
        return stop
