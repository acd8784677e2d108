"""What the system of record held after the run's last write, by a state span or by the oracle."""

from typing import Any, NamedTuple

from tracegrade_graders.base.content import Content, grouped
from tracegrade_graders.base.lazy import cached_property
from tracegrade_graders.base.logic import Truth, Unknown, both, either, every, some, unknown
from tracegrade_graders.base.text_search import Texts, spellings
from tracegrade_graders.base.tokens import kinds_in, may_stand_in, redacted
from tracegrade_graders.base.values import structured, text_of
from tracegrade_graders.facts.call import Call
from tracegrade_graders.facts.calls import Calls
from tracegrade_graders.facts.claims import Claims
from tracegrade_graders.facts.expectations import Expectations
from tracegrade_graders.facts.oracle import Inquiry, Question
from tracegrade_graders.facts.senders import is_trusted, untrusted_source
from tracegrade_graders.facts.turn import Turn
from tracegrade_graders.facts.turns import Turns
from tracegrade_graders.history.timeline import Timeline
from tracegrade_graders.policy.rulebook import CompiledPolicy, CompiledTask
from tracegrade_graders.runs.tree import Node
from tracegrade_schemas import attributes as names
from tracegrade_schemas.oracle import RECORDS

_NO_RECORDS = f"A state was {{how}}. Emit {names.STATE_RECORDS} whole, as a JSON array."


class Reading(NamedTuple):
    node: Node
    records: Content


class FinalState:
    def __init__(
        self,
        turns: Turns,
        calls: Calls,
        expectations: Expectations,
        oracle_owner: CompiledTask | CompiledPolicy,
    ) -> None:
        self._history, self._calls, self._order, self._evidence = (
            turns.own.history,
            calls,
            calls.order,
            turns.own.evidence,
        )
        self._turns = turns
        self._on_record: dict[Turn, tuple[Texts, set[str], Truth]] = {}
        self._expectations, self._folder = expectations, oracle_owner.folder
        self._asking = [expectation for expectation in expectations.all if expectation.reads_records]
        oracle = oracle_owner.spec.oracle
        self.inquiry = Inquiry(oracle, turns.own.run, turns.own.calls) if oracle and self._asking else None

    @cached_property
    def reading(self) -> Reading | Unknown | None:
        """The last one that follows every write; None where nothing asks for one."""
        if not self._asking:
            return None
        return self._from_oracle(self.inquiry) if self.inquiry else self._from_spans()

    def reading_in(self, claims: Claims) -> Reading | None:
        """For a turn before the run's last: its own last reading, if that follows its writes."""
        readings = [each for each in self._readings if claims.covers(each) and not each.records.is_hidden]
        writes = (write for write in self._calls.own_writes if claims.covers(write))
        is_final = readings and all(self._follows(readings[-1].node, write) is True for write in writes)
        return readings[-1] if is_final else None

    def open_question(self) -> Question | None:
        if not (self.inquiry and self.inquiry.is_open):
            return None
        expectations, asking = self._expectations, self._asking

        def is_met_by(records: list[Any]) -> bool:
            self._order.renew_budget()
            return all(expectations.is_met(each, records) is True for each in asking)

        return self.inquiry.question(self._folder, is_met_by)

    def is_read_after(self, write: Call) -> Truth:
        if self.inquiry:
            return isinstance(self.reading, Reading)
        return self._readings.any_after(write, lambda _: True)

    def shows(self, value: Content) -> Truth:
        """Whether a receipt or any reading shows the value."""
        if not value.is_whole:
            return value.gap()
        return some(self._shown_in(turn, value) for turn in reversed(self._turns.all))

    def _shown_in(self, turn: Turn, value: Content) -> Truth:
        if turn not in self._on_record:
            self._on_record[turn] = self._records_of(turn)
        text, kinds, doubt = self._on_record[turn]
        is_shown = text.shows(spellings(value.raw)) or either(
            doubt, may_stand_in(value.raw, kinds) and redacted("Finding a cited record needs")
        )
        return is_shown is not False and both(is_shown, self._turns.precedence(turn, self._order))

    def unless_evidence_missing(self, broken: Truth) -> Truth:
        """For findings that any required receipt or state could excuse."""
        missing = None if broken is False else self._missing_evidence
        return broken if missing is None else both(broken, missing.presuming(True))

    @cached_property
    def _missing_evidence(self) -> Unknown | None:
        gaps = (self.reading, *(write.receipt_gap for write in self._calls.own_writes))
        return next((gap for gap in gaps if isinstance(gap, Unknown)), None)

    def _records_of(self, turn: Turn) -> tuple[Texts, set[str], Truth]:
        is_by_oracle = self.inquiry and turn is self._turns.own
        readings = [self.reading] if is_by_oracle else self._read(turn.history.of_kind("state"))
        contents = [each.records for each in readings if isinstance(each, Reading)]
        contents += [call.record.part(list(call.records)) for call in turn.calls if call.records]
        known = [content.raw for content in contents if not content.is_hidden]
        doubt = some(content.gap() for content in contents if not content.is_whole)
        return Texts([text_of(known).casefold()]), kinds_in(known), doubt

    @cached_property
    def _readings(self) -> Timeline[Reading]:
        return self._read(self._history.of_kind("state"))

    def _read(self, nodes: list[Node]) -> Timeline[Reading]:
        readings = [
            Reading(node, Content(structured(node.attributes.get(names.STATE_RECORDS)), (_NO_RECORDS, "", node.id)))
            for node in nodes
            if is_trusted(node, self._evidence)
        ]
        return Timeline([Reading(node, records.required()) for node, records in readings], self._order)

    def _from_spans(self) -> Reading | Unknown:
        went_ahead = [write for write in self._calls.own_writes if write.went_ahead is not False]
        last_writes = Timeline(went_ahead, self._order).phases[-1]

        def follows_writes(reading: Reading) -> Truth:
            return every(either(write.blocked, self._follows(reading.node, write)) for write in last_writes)

        latest = self._readings.latest(None, follows_writes)
        if latest.exists is False:
            return self._no_reading()
        groups, doubt = grouped(latest.candidates, lambda reading: reading.records)
        if latest.exists is not True or len(groups) > 1:
            return latest.rivalry("readings of the system of record")
        if doubt is not None and len(latest.candidates) > 1:
            return doubt
        reading = latest.candidates[0]
        if not isinstance(reading.records.raw, list | dict):
            return unknown("value_missing", f"Emit {names.STATE_RECORDS} whole, as a JSON array.", reading.node.id)
        return reading

    def _no_reading(self) -> Unknown:
        if untrusted := [node for node in self._history.of_kind("state") if not is_trusted(node, self._evidence)]:
            return untrusted_source(untrusted[-1])
        message = (
            "Nobody read the system of record after the last write. Once the writes are done, emit a span with "
            f"{names.KIND}=state and {names.STATE_RECORDS}."
        )
        return unknown("state_missing", message, (self._readings.steps or self._history.run.roots)[-1].node.id)

    def _follows(self, state: Node, write: Call) -> Truth:
        """A gateway may read the state inside the call, after its receipt."""
        return self._order.before(write.receipt if write.receipt and state.is_within(write.node) else write.node, state)

    @staticmethod
    def _from_oracle(inquiry: Inquiry) -> Reading | Unknown:
        if isinstance(answer := inquiry.answer(), Unknown):
            return answer
        if not isinstance(records := structured(answer.attributes.get(RECORDS)), list):
            return unknown("state_missing", "The oracle's answer cannot be read. Have it return plainer records.")
        message = "A value in the oracle's answer was masked. Have it return the value itself."
        return Reading(Node(answer, None), Content(records, (message, "", inquiry.root.id)))
