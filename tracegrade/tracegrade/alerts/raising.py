"""Decides when there is something to tell. All that it knows is in the store, so a restart changes nothing."""

import hashlib
import time
from collections.abc import Iterator

from tracegrade.config.alerts import Kind
from tracegrade.config.settings import Settings
from tracegrade.worker.publishing import ROOTLESS_PATIENCE
from tracegrade_schemas.verdict import Verdict
from tracegrade_store.engine.database import Database
from tracegrade_store.records import alerts
from tracegrade_store.records.alerts import Alert, AlertedRun, Share
from tracegrade_store.verdicts.feed import Feed, Published

HOUR_NS = 3600 * 10**9
BASELINE_NS = 24 * HOUR_NS
QUIET_WINDOWS = 4  # after an alert about a share
LOOKS_PER_WINDOW = 30


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]


def _subject(code: str, verdict: Verdict) -> str:
    """A run can fail before its root names the agent, and must not wait behind another service's alert."""
    return digest(code, verdict.agent or ("service", verdict.service))


class Watch:
    def __init__(self, db: Database, settings: Settings) -> None:
        self._db, self._settings = db, settings
        self._feed = Feed(db, "alerts", only_failures=True)
        self._raised, self._added = alerts.last_raised(db), alerts.last_added(db, time.time_ns())
        self._shares_due_ns = 0

    def __call__(self) -> None:
        for batch in self._feed.batches():
            self._note_critical(batch)
        interval_ns = self._settings.alert_interval.total_seconds() * 1e9
        for subject, added_ns in self._added.items():
            if (raised_ns := self._raised.get(subject, 0)) < added_ns and time.time_ns() >= raised_ns + interval_ns:
                self._raise("critical", subject, {})
        if time.time_ns() >= self._shares_due_ns:
            self._look_at_shares()

    def _note_critical(self, batch: list[Published]) -> None:
        # Runs from well before alerts were first set up are history, whatever a regrade finds in them.
        verdicts = [each.verdict for each in batch if each.received_ns > self._feed.began_ns - HOUR_NS]
        noted = alerts.noted_of(self._db, verdicts)
        fresh = [
            AlertedRun(
                trace, _subject(code, v), v.run_id, code, v.agent or "", v.versions.agent or "", v.tenant_id or ""
            )
            for v in verdicts
            for code in dict.fromkeys(finding.code for finding in v.findings if finding.severity == "critical")
            if not any(run.code == code for run in noted[v.run_id])
            for trace in v.trace_ids
        ]
        now_ns = time.time_ns()
        self._added |= {run.subject: now_ns for run in fresh}  # first, since an insert that fails may yet be stored
        alerts.add_runs(self._db, fresh, now_ns)

    def _look_at_shares(self) -> None:
        window_ns, now_ns = int(self._settings.inconclusive_window.total_seconds() * 1e9), time.time_ns()
        wait_ns = int(self._settings.settle * ROOTLESS_PATIENCE * 1e9)
        shares = alerts.inconclusive_shares(self._db, now_ns - window_ns - BASELINE_NS, now_ns - window_ns, wait_ns)
        for share in self._rising(shares):
            subject = digest("inconclusive", share.agent)
            if now_ns >= self._raised.get(subject, 0) + QUIET_WINDOWS * window_ns:
                examples = [AlertedRun("", subject, run_id, "", share.agent, "", "") for run_id in share.examples]
                alerts.add_runs(self._db, examples, now_ns)
                figures = {name: value for name, value in share._asdict().items() if isinstance(value, int)}
                self._raise("inconclusive", subject, {**figures, "window_seconds": window_ns / 1e9})
        self._shares_due_ns = now_ns + window_ns // LOOKS_PER_WINDOW

    def _rising(self, shares: list[Share]) -> Iterator[Share]:
        """A run whose root is lost names no agent, so all traffic together is looked at too."""

        def has_risen(share: Share) -> bool:
            if share.runs < self._settings.inconclusive_min_runs:
                return False
            before = share.inconclusive_before / max(share.runs_before, 1)
            return round(share.inconclusive / share.runs - before, 9) >= self._settings.inconclusive_rise

        yield from (risen := [share for share in shares if share.agent and has_risen(share)])
        rest = [share for share in shares if share not in risen]
        runs, inconclusive, runs_before, inconclusive_before = (sum(share[n] for share in rest) for n in (1, 2, 3, 4))  # type: ignore[misc]
        examples = [run_id for share in rest for run_id in share.examples][:5]
        if has_risen(whole := Share("", runs, inconclusive, runs_before, inconclusive_before, examples)):
            yield whole

    def _raise(self, kind: Kind, subject: str, figures: dict[str, float]) -> None:
        """Two workers that raise it at once give it one id."""
        after_ns, now_ns = self._raised.get(subject, 0), time.time_ns()
        destinations = [each.label for each in self._settings.alerts if each.takes(kind)]
        alert_id = digest(self._feed.began_ns, subject, after_ns)
        alerts.add_alert(self._db, Alert(alert_id, kind, subject, after_ns, now_ns, figures, destinations))
        self._raised[subject] = now_ns
