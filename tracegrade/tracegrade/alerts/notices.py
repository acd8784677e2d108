"""What an alert says, as JSON and for Slack. It names runs, and quotes nothing that was said or passed in them."""

import html
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any
from urllib.parse import urlencode

from pydantic import BaseModel

from tracegrade.alerts.raising import digest
from tracegrade.common.terminal import counted, safe
from tracegrade_graders.base.durations import in_words
from tracegrade_store.engine.database import Database
from tracegrade_store.records.alerts import Alert, Coverage, coverage_of
from tracegrade_store.records.stops import Stop, all_stops

MOST_NAMED, LONGEST_NAME = 20, 100


class Notice(BaseModel):
    id: str
    kind: str
    raised_at: datetime
    title: str
    code: str | None
    agent: str | None
    runs: int
    cleared_runs: int
    """Those whose verdict no longer has the finding."""
    run_ids: list[str]
    agents: list[str]
    versions: list[str]
    tenants: list[str]
    figures: dict[str, float]
    url: str
    """The console's page for all of it; only a path where `public_url` is not set."""
    run_url: str
    is_correction: bool = False
    """It replaces the message with the same id."""

    @property
    def gist(self) -> str:
        """A digest of what is worth a correction. It is empty where nothing is."""
        return "" if self.kind == "inconclusive" else digest(self.agent, self.agents, self.cleared_runs == self.runs)


def notices_of(db: Database, alerts: Sequence[Alert], public_url: str | None) -> dict[str, Notice]:
    covered = coverage_of(db, alerts, MOST_NAMED)
    stops = {stop.id: stop for stop in all_stops(db)} if any(alert.kind == "stop" for alert in alerts) else {}
    return {a.id: _notice(a, covered[a.id], stops.get(a.id), public_url or "") for a in alerts if a.id in covered}


def _notice(alert: Alert, covered: Coverage, stop: Stop | None, base: str) -> Notice:
    if alert.kind == "inconclusive" and alert.subject != digest("inconclusive", covered.agent):
        covered = covered._replace(agent="")  # its figures are of all traffic, whoever's its examples are
    agent = {"agent": covered.agent} if covered.agent else {}
    whose = f" of {_name(covered.agent)}" if agent else ""
    if stop:
        runs, title, page = covered.runs, f"Stopped until a person resumes `{stop.condition}`: {stop.text}", "/alerts"
    elif alert.kind == "critical":
        runs, title = covered.runs, f"{covered.code} in {counted(covered.runs, 'run')}{whose}"
        if covered.cleared_runs == runs:
            title = f"No longer found: {title}"
        page = f"/blast-radius?{urlencode({'code': covered.code} | agent)}"
    else:
        figures = alert.figures
        runs, before = int(figures["inconclusive"]), figures["inconclusive_before"] / max(figures["runs_before"], 1)
        title = (
            f"{runs:,} of {counted(int(figures['runs']), 'run')}{whose} in {in_words(figures['window_seconds'] * 1e9)} "
            f"are INCONCLUSIVE, up from {before:.0%}"
        )
        page = f"/runs?{urlencode({'status': 'INCONCLUSIVE'} | agent)}"
    return Notice(
        **covered._asdict() | {"code": covered.code or None, "agent": covered.agent or None, "runs": runs},
        id=alert.id,
        kind=alert.kind,
        raised_at=datetime.fromtimestamp(alert.raised_ns / 1e9, UTC),
        title=title,
        figures=alert.figures,
        url=base + page,
        run_url=f"{base}/run?{urlencode({'id': covered.run_ids[0]})}",
    )


def _name(text: str) -> str:
    return safe(text)[:LONGEST_NAME]


def for_slack(notice: Notice) -> dict[str, Any]:
    """Senders choose the names in it, so they stand only where Slack reads no markup, links or mentions."""
    lists = {"Agents": [] if notice.agent else notice.agents}
    lists |= {"Versions": notice.versions, "Tenants": notice.tenants, "Runs": notice.run_ids}
    lines = [f"{label}: {', '.join(map(_name, names[:5]))}" for label, names in lists.items() if names]
    texts = [html.escape(text, quote=False) for text in (notice.title, "\n".join(lines))]
    blocks = [
        {"type": "section", "text": {"type": "plain_text", "text": text[:3000], "emoji": False}} for text in texts
    ]
    links = f"<{notice.run_url}|Open a run> · <{notice.url}|Everything affected>".replace("&", "&amp;")
    if notice.url.startswith("http") and len(links) <= 3000:
        blocks.append({"type": "section", "text": {"type": "mrkdwn", "text": links, "verbatim": True}})
    return {"text": texts[0], "mrkdwn": False, "unfurl_links": False, "blocks": blocks}
