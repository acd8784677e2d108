"""A run among the other turns of its conversation."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from copy import copy

from tracegrade_graders.base.lazy import cached_property
from tracegrade_graders.base.logic import Truth, Unknown, unknown
from tracegrade_graders.base.name_patterns import fitting
from tracegrade_graders.base.stages import Stages, at_once
from tracegrade_graders.facts.call import Call
from tracegrade_graders.facts.turn import Turn
from tracegrade_graders.history.order import Order, clocks_leave_open
from tracegrade_graders.history.recollection import Loss
from tracegrade_graders.policy.rulebook import Rulebook
from tracegrade_graders.runs.assembly import Run
from tracegrade_graders.runs.conversations import GoneTurn
from tracegrade_graders.runs.tree import Node


def _read_thread(run: Run, rulebook: Rulebook) -> Iterator[Turn | None]:
    """A turn is read again only if what stands before it has changed. None ends a stage of that."""
    earlier: list[Turn] = []
    gone: list[GoneTurn] = []
    for each in run.thread:
        if isinstance(each, GoneTurn):
            gone.append(each)
            continue
        turn: Turn | None = each.reading
        previous = earlier[-1] if earlier else None
        if turn is None or turn.rulebook is not rulebook or turn.previous is not previous or turn.gone != gone:
            try:
                yield from (turn := Turn(each, rulebook, gone)).read(earlier)
                each.reading = turn
            except Exception:
                if each is run:
                    raise
                assert each.header
                gone.append(GoneTurn(each.header, None))  # its own verdict says why
                continue
        yield turn
        earlier.append(turn)
        gone = []


def _read_alone(run: Run, rulebook: Rulebook) -> Turn | None:
    """What `read_ahead` has left of a run without a thread."""
    turn: Turn | None = run.reading
    is_current = turn and turn.rulebook is rulebook and turn.apart is run.apart and not (turn.previous or turn.gone)
    return turn if is_current else None


def read_ahead(run: Run, rulebook: Rulebook) -> Stages:
    """Works out what `Turns` and the checks are sure to ask for. What fails here fails again there, and is reported."""
    with suppress(Exception):
        own = None if run.thread else _read_alone(run, rulebook)
        for turn in _read_thread(run, rulebook) if run.thread else ():
            if turn is None:
                yield
            elif own:
                break
            elif turn.run is run:
                own = turn
        if own is None:
            yield from (own := Turn(run, rulebook, [])).read(())
            run.reading = own
        yield
        if not own.history.pause:
            own.completeness(None)
        yield
        _ = own.history.requests, own.history.answer


class Turns:
    """A run among the turns that may have come before it."""

    def __init__(self, run: Run, rulebook: Rulebook, is_first_hand: bool) -> None:
        self.earlier: list[Turn] = []
        self._later: list[Turn] = []
        self._unread = filter(None, _read_thread(run, rulebook)) if run.thread else iter(())
        for turn in self._unread:
            if turn.run is run:
                self.own = turn
                break
            self.earlier.append(turn)
        else:
            if is_first_hand or (own := _read_alone(run, rulebook)) is None:
                at_once((own := Turn(run, rulebook, [])).read((), is_first_hand))
            self.own, run.reading = own, None  # the two refer to each other, and no later turn needs it
        if self.earlier and not rulebook.sole_policy:
            self.earlier = [turn.under(self.own.policy) for turn in self.earlier]
        beside = []
        for turn in self._unread:
            self._later.append(turn)
            if not self._may_overlap(turn):
                break
            beside.append(turn.under(self.own.policy))
        self.following = self._later[0] if self._later else None
        self.all = [*self.earlier, self.own, *beside]
        """Those that ran beside it, or that the clocks may have misplaced, are among them."""
        self.lost = self.own.lost_before

    def may_have(self, attribute: str) -> bool:
        """False where no span of any turn has it."""
        return any(attribute in turn.run.names for turn in self.all)

    def other_run_of(self, node: Node) -> str | None:
        """The id of the turn that holds it, unless that is the run's own."""
        trace_id = node.span.trace_id
        return None if trace_id == self.own.run.traces[0].id else self._other_runs.get(trace_id)

    @cached_property
    def _other_runs(self) -> dict[str, str]:
        return {trace.id: turn.run.id for turn in self.all if turn is not self.own for trace in turn.run.traces}

    def seen_from(self, view: Turn) -> "Turns":
        """Takes the run's own turn under another policy."""
        turns = copy(self)
        turns.own, turns.earlier = view, [turn.under(view.policy) for turn in self.earlier]
        turns.all = [view if turn is self.own else turn.under(view.policy) for turn in self.all]
        return turns

    @property
    def resumed(self) -> list[Turn]:
        """The paused turns that this one goes on with, earliest first."""
        runs, turn = set(), self.own
        while turn.paused and turn.history.resumption.is_resumed:
            turn = turn.paused
            runs.add(turn.run)
        return [each for each in self.earlier if each.run in runs] if runs else []

    @property
    def next_is_gone(self) -> Unknown | None:
        """Then nobody knows whether it went on with this one's task."""
        if (after := self.own.next_if_gone) is None:
            return None
        message = f"The task may go on in the conversation's run {after.header.run_id}, which cannot be read."
        return unknown("turn_missing", message, self.own.history.nodes[0].id)

    def resuming(self) -> Turn | None:
        """The last turn that found this one paused."""
        later = self.to_date()[len(self.earlier) + 1 :] if self.own.history.pause else []
        return next((turn for turn in reversed(later) if turn.paused is self.own), None)

    def may_be_second_record(self, call: Call) -> Truth:
        """A trace without a root may be no turn, but another service's record of calls that we already have."""
        run = next((turn.run for turn in self.all if not turn.run.roots and call in turn.calls), self.own.run)
        message = f"A check turns on the conversation's run {run.id}, which has no root."
        return run is not self.own.run and unknown(
            "turn_missing", message, self.own.history.nodes[0].id, presumed=False
        )

    def to_date(self) -> list[Turn]:
        """The whole conversation, as far as it has arrived."""
        self._later += self._unread
        return [*self.earlier, self.own, *self._later]

    def precedence(self, turn: Turn, order: Order) -> Truth:
        """Whether the run could know what that turn did."""
        if turn is self.own:
            return True
        theirs, ours = ((each.run.roots or each.history.nodes)[0] for each in (turn, self.own))
        return order.began_first(theirs, ours) or clocks_leave_open("which of two turns came first", ours)

    def of_kind(self, kind: str) -> list[Node]:
        return [node for turn in self.all for node in turn.history.of_kind(kind)]

    def may_have_called(self, tool: str) -> Truth:
        """Whether an earlier turn may hold a call of the tool, or pattern, that we do not have."""
        loss = next((loss for loss in self.lost if loss.tools is None or fitting(loss.tools, tool)), None)
        return False if loss is None else self.doubt_from(loss)

    def doubt_from(self, loss: Loss) -> Unknown:
        root = (self.own.run.roots or self.own.history.nodes)[0]
        return Unknown((loss.reason._replace(span_ids=(root.id,)),))

    def _may_overlap(self, later: Turn) -> bool:
        if all(turn.follows_previous for turn in self._later):
            return False
        nodes = self.own.history.nodes
        first = min(later.history.nodes, key=lambda node: node.start)
        skew = 0 if all(node.clock == first.clock for node in nodes) else self.own.policy.clock_skew_ns
        return first.start < max(node.end for node in nodes) + skew


class OrderOfTurns(Order):
    def __init__(self, turns: Sequence[Turn], own: Turn, with_later: bool = False) -> None:
        """Unless `with_later`, nothing in a later turn counts as following: it excuses nothing in this one."""
        super().__init__(own.history.nodes, own.policy.clock_skew_ns)
        self._turns, self._own = turns, own
        self._last = len(turns) if with_later else [turn.run for turn in turns].index(own.run)

    @cached_property
    def _places(self) -> dict[str, int]:
        return {trace.id: place for place, turn in enumerate(self._turns) for trace in turn.run.traces}

    def before(self, a: Node, b: Node) -> Truth:
        first, second = self._places[a.span.trace_id], self._places[b.span.trace_id]
        if first <= self._last < second:
            return False
        if first == second and self._turns[first] is not self._own:
            self.spend(1)
            (order := self._turns[first].order).renew_budget()
            return order.before(a, b)
        if first != second and self._turns[max(first, second)].follows_previous:
            self.spend(1)
            return first < second
        return super().before(a, b)
