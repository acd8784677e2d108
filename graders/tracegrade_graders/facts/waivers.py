"""Which of a policy's waivers covers a finding."""

from collections.abc import Sequence

from tracegrade_graders.base.logic import Truth, both, either, some, unknown, witnessed
from tracegrade_graders.base.name_patterns import fits_any
from tracegrade_graders.base.tokens import kinds_in
from tracegrade_graders.base.values import identifier, is_mask
from tracegrade_graders.facts.call import Call
from tracegrade_graders.history.timeline import Placed
from tracegrade_graders.runs.assembly import Run
from tracegrade_graders.runs.tree import Node
from tracegrade_schemas import attributes as names
from tracegrade_schemas.waivers import Waiver

EARLIEST_NS = 946_684_800 * 10**9  # the year 2000: a clock that says less only counts, as a transcript's does
_NO_TIME = "A waiver may cover this, but the span's time does not show whether the waiver had expired."
_NO_AGENT = f"A waiver may cover this, but the span that gives its agent's {names.AGENT_NAME} is missing or masked."


class Waivers:
    def __init__(self, waivers: Sequence[Waiver], run: Run, skew_ns: int) -> None:
        self._waivers, self._run, self._skew_ns = waivers, run, skew_ns

    def covering(self, code: str, subject: Placed) -> tuple[Truth, Waiver | None]:
        """Whether one does, and the first that surely does."""
        tool = subject.name if type(subject) is Call else None
        if tool == "":  # it may be any tool, and owe any other check an answer
            return False, None
        fitting = (
            waiver
            for waiver in self._waivers
            if (not waiver.code or fits_any(code.lower(), waiver.code))
            and (not waiver.tool or (tool is not None and fits_any(tool, waiver.tool)))
        )
        node = subject.node
        return witnessed((each, both(self._is_in_force(each, node), self._is_under(each, node))) for each in fitting)

    def _is_in_force(self, waiver: Waiver, node: Node) -> Truth:
        """A span's arrival is stamped by the collector, so no sender can set it back. A file has only its own times."""
        end_ns = (int(waiver.expires.timestamp()) + 1) * 10**9
        if node.span.arrived_ns:
            return node.span.arrived_ns < end_ns
        at_ns = node.start if node.kind == "tool" else node.end
        if at_ns < EARLIEST_NS or abs(at_ns - end_ns) < self._skew_ns:
            return unknown("value_missing", _NO_TIME, node.id)
        return at_ns < end_ns

    def _is_under(self, waiver: Waiver, node: Node) -> Truth:
        if not waiver.agent:
            return True
        doubt = unknown("value_missing", _NO_AGENT, node.id)
        agents = [self._run.text(names.AGENT_NAME)]
        above: Node | None = node
        while above:
            agents.append(identifier(above.attributes.get(names.AGENT_NAME)))
            above = above.agent
        is_named = some(
            fits_any(name, waiver.agent) or (bool(is_mask(name) or kinds_in(name)) and doubt)
            for name in filter(None, agents)
        )
        is_rooted = self._run.root_is_certain and any(root.top is node.top for root in self._run.roots)
        return either(is_named, not is_rooted and doubt)
