"""Spans and settings in, verdicts out."""

import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from rich.progress import Progress

import tracegrade_graders as graders
from tracegrade.common.errors import UserError
from tracegrade.common.terminal import counted
from tracegrade.config.settings import load_settings
from tracegrade.library.results import Graded
from tracegrade.library.sources import AnyPath, Source, read_sources
from tracegrade.rules import load_rulebook
from tracegrade.rules.slips import doubts_about
from tracegrade_graders.facts.waivers import EARLIEST_NS
from tracegrade_schemas.span import Span

Aliases = Mapping[str, str | Sequence[str]]


def grade(
    *sources: Source,
    policy: AnyPath | None = None,
    tasks: AnyPath | None = None,
    attributes: Aliases | None = None,
    config: AnyPath | None = None,
) -> Graded:
    """Grades the runs in all the sources together, as `tracegrade grade` does.

    Args:
        sources: Each is a trace file or a folder, or several; spans of the OpenTelemetry SDK, or the
            InMemorySpanExporter that holds them; a list of messages; or the parsed JSON of any trace file.
        policy: A policy file, or a folder of them. Without one, nothing can pass.
        tasks: A file of task contracts.
        attributes: For each of tracegrade's attribute names, your own.
        config: The settings file. It, and `TRACEGRADE_*` variables, fill in the arguments that are left out.

    Raises:
        UserError: A source, a policy or a setting cannot be read, or there is no run to grade.
    """
    grader = Grader(policy=policy, tasks=tasks, attributes=attributes, config=config)
    return grader.grade(*read_sources(sources))


class Grader:
    """The settings and rules, read before any span is."""

    def __init__(
        self,
        *,
        policy: AnyPath | None = None,
        tasks: AnyPath | None = None,
        attributes: Aliases | None = None,
        config: AnyPath | None = None,
    ) -> None:
        settings = load_settings(Path(config) if config else None, policy=policy, tasks=tasks, attributes=attributes)
        self.rulebook, self._aliases = load_rulebook(settings.policy, settings.tasks), settings.attributes
        self.doubts = doubts_about(self.rulebook)

    def assemble(self, spans: Sequence[Span]) -> list[graders.Run]:
        if any(policy.spec.waivers for policy in self.rulebook.policies):
            _note_arrival_of_undated(spans)
        return graders.assemble(spans, aliases=self._aliases)

    def grade(self, spans: Sequence[Span], rejections: list[str], bars: Progress | None = None) -> Graded:
        runs = self.assemble(spans)
        if not runs:
            raise no_run(len(spans), rejections)
        grades = graders.grade(runs, self.rulebook)
        verdicts = (each.verdict for each in (bars.track(grades, len(runs), description="Grading") if bars else grades))
        return Graded(
            sorted(verdicts, key=lambda verdict: (verdict.started_ns, verdict.run_id)), rejections, self.doubts
        )


def _note_arrival_of_undated(spans: Sequence[Span]) -> None:
    """A transcript has no times to hold a waiver's expiry to, so it counts from now, as if it were imported."""
    now_ns = time.time_ns()
    for span in spans:
        if span.start_ns < EARLIEST_NS and not span.arrived_ns:
            span.arrived_ns = now_ns


def no_run(spans: int, rejections: Sequence[str]) -> UserError:
    rejected = f"; {counted(len(rejections), 'span')} rejected, first {rejections[0]}" if rejections else ""
    hint = "a run needs an agent, model or tool span, marked by gen_ai.operation.name" if spans else ""
    return UserError(f"nothing was graded: no run among {counted(spans, 'span')}{rejected}", hint)
