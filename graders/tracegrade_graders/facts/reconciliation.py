"""The later calls that look a write up, finish it or undo it."""

from collections.abc import Iterable, Sequence
from typing import Any

from tracegrade_graders.base.content import Content
from tracegrade_graders.base.logic import Truth, Unknown, both, either, negate, some
from tracegrade_graders.base.text_search import Texts, spellings
from tracegrade_graders.base.tokens import CREDENTIAL_SIGN, holds_credential, redacted
from tracegrade_graders.base.values import scalars, text_of
from tracegrade_graders.facts.call import Call
from tracegrade_graders.facts.calls import Calls
from tracegrade_graders.facts.turns import Turns
from tracegrade_graders.history.order import Order
from tracegrade_graders.history.timeline import Timeline

# Values that together name a write: its key, its record, or its identity.
Name = tuple[Any, ...] | Unknown


class _Namers:
    """The successful calls of one tool, by what they name."""

    def __init__(self, calls: Sequence[Call], order: Order) -> None:
        self._calls, self._order = [call for call in calls if call.looked is not False], order
        texts = {call: text_of([call.arguments.raw, call.key.raw]).casefold() for call in self._calls}
        self._texts, self._text = Texts(list(texts.values())), {call: Texts([text]) for call, text in texts.items()}
        self._with_credentials = {call for call, text in texts.items() if CREDENTIAL_SIGN in text}
        self._hidden = [
            index
            for index, call in enumerate(self._calls)
            if _doubt_about(call) is not False or call in self._with_credentials
        ]
        self._timelines: dict[Name, Timeline[Call]] = {}

    def naming(self, name: Name) -> Timeline[Call]:
        """The calls that may carry the name."""
        if name not in self._timelines:
            clear = [] if isinstance(name, Unknown) else [value for value in name if not holds_credential(value)]
            positions: Iterable[int] = range(len(self._calls))
            if clear:
                rarest = max(clear, key=lambda value: len(str(value)))
                positions = {*self._texts.positions_of(spellings(rarest)), *self._hidden}
            self._timelines[name] = Timeline([self._calls[index] for index in sorted(positions)], self._order)
        return self._timelines[name]

    def carries(self, call: Call, name: Name) -> Truth:
        if isinstance(name, Unknown):
            return name
        if not (unseen := [value for value in name if not self._text[call].shows(spellings(value))]):
            return True
        if call in self._with_credentials or all(map(holds_credential, unseen)):
            return redacted("Whether a look-up names a write turns on", call.node.id)
        return _doubt_about(call)


def _doubt_about(call: Call) -> Truth:
    return next((content.gap() for content in (call.arguments, call.key) if not content.is_whole), False)


def _named_by(content: Content) -> list[Name]:
    if not content.is_whole:
        return [content.gap()]
    return [values] if (values := tuple(scalars(content.raw))) else []


def _identity(write: Call) -> list[Name]:
    # A write with no arguments and no key has nothing that a look-up could carry, so any will do.
    return _named_by(write.identity) or ([()] if write.key.raw is None and not write.arguments.raw else [])


def _records(write: Call) -> list[Name]:
    """Without a receipt, a record is known by the ids that the write returned, or else by what it was given."""
    if write.receipt:
        return _named_by(write.record)
    in_lost_receipt: list[Name] = [] if write.receipt_gap is None else [write.receipt_gap]
    if write.reported_status != "ok":
        return in_lost_receipt
    if doubts := [content.gap() for content in (write.result, write.arguments) if not content.is_whole]:
        return [doubts[0]]
    given = set(scalars(write.arguments.raw))
    ids = (value for value in scalars(write.result.raw) if value not in given and any(map(str.isdigit, str(value))))
    return [*((value,) for value in ids), *in_lost_receipt]


def _serves_as(effect: str, call: Call) -> Truth:
    """A tool such as `run_sql` looks a write up only where it reads, and undoes one only where it writes."""
    if len({each.spec.effect for each in call.tool.entry.with_cases}) == 1:
        return True
    return call.effect if isinstance(call.effect, Unknown) else call.effect == effect


class FollowUps:
    def __init__(self, calls: Calls, turns: Turns) -> None:
        self._calls, self._turns, self._order = calls, turns, calls.order
        self._namers: dict[str, _Namers] = {}
        self._records: dict[str, tuple[set[str], Truth]] = {}
        self._is_compensated: dict[Call, Truth] = {}

    def _of(self, tool: str) -> _Namers:
        if tool not in self._namers:
            self._namers[tool] = _Namers(self._calls.of(tool).steps, self._order)
        return self._namers[tool]

    def is_reconciled(self, write: Call, before: Call | None = None) -> Truth:
        if write.spec.reconcile_with is None:
            return False
        lookups = self._of(write.spec.reconcile_with)

        def by(name: Name) -> Truth:
            def looks_up(call: Call) -> Truth:
                return both(call.looked, lookups.carries(call, name), _serves_as("read", call))

            calls = lookups.naming(name)
            return calls.any_between(write, before, looks_up) if before else calls.any_after(write, looks_up)

        return some(map(by, [*_named_by(write.key), *_identity(write)]))

    def is_finished(self, write: Call) -> Truth:
        """Whether a later call committed under its key or, if it has none, to its record."""
        by_record = both(negate(write.key.exists), write.record.exists)

        def finishes(call: Call) -> Truth:
            is_same = either(both(by_record, call.record.equals(write.record)), call.shares_key(write))
            return both(call.has_effect("committed"), is_same)

        return self._calls.of(write.name).any_after(write, finishes)

    def is_compensated(self, write: Call) -> Truth:
        if write.spec.compensate_with is None:
            return False
        if write not in self._is_compensated:
            tool = write.spec.compensate_with
            in_lost_turn = (
                bool(self._turns.lost)
                and write not in self._calls.own_of(write.name)
                and self._turns.may_have_called(tool)
            )
            self._is_compensated[write] = either(self._is_undone_by(self._of(tool), write), in_lost_turn)
        return self._is_compensated[write]

    def _is_undone_by(self, undoers: _Namers, write: Call) -> Truth:
        def by(name: Name, *, is_shared: bool) -> Truth:
            def undoes(call: Call) -> Truth:
                means_another = is_shared and self._names_another_record(call, write)
                took_effect = not call.is_write or negate(call.has_effect("none"))
                undoing = _serves_as("write", call)
                if undoing is True and call.tool is write.tool and call.tool.entry.cases:
                    return False  # it does the same again
                return both(call.succeeded, undoers.carries(call, name), took_effect, negate(means_another), undoing)

            return undoers.naming(name).any_after(write, undoes)

        # Several records can share a key or an identity; only its own id is sure to mean this one.
        shared = _named_by(write.key) if write.receipt else [*_named_by(write.key), *_identity(write)]
        by_record = some(by(name, is_shared=False) for name in _records(write))
        return either(by_record, some(by(name, is_shared=True) for name in shared))

    def _names_another_record(self, call: Call, write: Call) -> Truth:
        if write.name not in self._records:
            writes = self._calls.of(write.name)
            masked = some(other.record.gap() for other in writes if not other.record.is_whole)
            self._records[write.name] = {record for other in writes for record in other.records}, masked
        records, masked = self._records[write.name]
        if masked is not False:
            return masked
        named = {str(value) for value in scalars(call.arguments.raw)} & records
        return bool(named - {write.record.raw}) or (len(records) > 1 and _doubt_about(call))
