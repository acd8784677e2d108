"""What a check is given. Each read goes through `Reading`, which remembers one that could not be answered."""

import sys
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, Generic, NoReturn, TypeVar

from tracegrade.python_checks.host.orders import Orders, Phase, Stretch, Way
from tracegrade.python_checks.host.values import NotCaptured, known, refuse_change, value_from, watch_compiled_code

T = TypeVar("T")
_NOTED = ("args", "result")  # a finding names the calls of which these were read
_OF_ITS_KIND = ("name", "ok", "status", "effect", "agent", "this_turn")
Ask = Callable[[int | None, str], Any]
"""Asks the grader for a field of the call with this number, or of the run."""


class Reading:
    """One run, as one check reads it."""

    def __init__(self, ask: Ask) -> None:
        self._ask = ask
        self._values: dict[tuple[int | None, str], Any] = {}
        self._calls: dict[int, Call] = {}
        self.run = Run(self, None)
        self.begin(())

    def begin(self, choices: Sequence[int], offsets: dict[int, float] | None = None) -> None:
        """Before each time that the check is called.

        `choices` say which way to show each stretch that it meets, and `offsets` by how many seconds to move clocks.
        """
        sys.setprofile(None)
        self._choices, self._offsets = choices, offsets or {}
        self.met: dict[Stretch, Way] = {}
        self.told_apart: set[int | None] = set()
        """The calls of which it has read more than their kind."""
        self.clocks: set[int] = set()
        """Those whose times it has read."""
        self.doubt: int | None = None
        self.looked_at: dict[int | None, None] = {}

    def stop(self, doubt: int) -> NoReturn:
        if self.doubt is None:
            self.doubt = doubt
        raise NotCaptured("this was not captured, so the check is undecided")

    def value(self, number: int | None, field: str) -> Any:
        if (key := (number, field)) not in self._values:
            plain, holes = self._ask(number, field)
            self._values[key] = value_from(plain, holes, self.stop)
        if field not in _OF_ITS_KIND:
            self.told_apart.add(number)
        if field in _NOTED:
            self.looked_at[number] = None
        watch_compiled_code(self._values[key])
        return known(self._values[key])

    def time_of(self, number: int | None) -> datetime:
        seconds, clock = self.value(number, "time")
        self.clocks.add(clock)
        return datetime.fromtimestamp(seconds + self._offsets.get(clock, 0), UTC)

    def call(self, number: int) -> "Call":
        return self._calls.get(number) or self._calls.setdefault(number, Call(self, number))

    @cached_property
    def orders(self) -> Orders:
        groups = self.value(None, "groups")
        return Orders([Phase(*each) for each in groups["phases"]], groups["calls"], groups["kinds"])

    @cached_property
    def _sequence(self) -> "list[Call]":
        return list(map(self.call, self.orders.sequence))

    def _choose(self, stretch: Stretch) -> Way:
        if stretch not in self.met:
            ways, place = self.orders.ways(stretch), len(self.met)
            self.met[stretch] = ways[self._choices[place] % len(ways) if place < len(self._choices) else 0]
        return self.met[stretch]

    def calls(self, before: int | None = None) -> "list[Call]":
        length, patches = self.orders.patches(before, self._choose)
        calls = self._sequence[:length]
        for place, way in patches:
            calls[place : place + len(way)] = map(self.call, way)
        if before is None:
            return calls
        around = self.value(before, "around")
        return [call for call in calls if call._number not in around] if around else calls


class _Field(Generic[T]):
    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, part: "_Part | None", owner: type) -> T:
        if part is None:
            return self  # type: ignore[return-value]
        value: T = part._reading.value(part._number, self._name)
        if self._name in _OF_ITS_KIND:
            vars(part)[self._name] = value  # later reads then cost next to nothing
        return value


class _Part:
    _reading: Reading
    _number: int | None

    user_message = _Field[str]()
    """The user's latest message."""
    agent_message = _Field[str]()
    """What the agent said before that; empty if the user spoke first."""
    messages = _Field[list[dict[str, str]]]()
    """The conversation up to the user's latest message, each with `role` and `text`."""
    agent = _Field[str]()

    def __init__(self, reading: Reading, number: int | None) -> None:
        vars(self).update(_reading=reading, _number=number)

    def __setattr__(self, name: str, value: object) -> NoReturn:
        refuse_change()


class Run(_Part):
    """One run, which in a conversation is one turn."""

    user_id = _Field[str]()
    tenant_id = _Field[str]()
    task_id = _Field[str]()
    task_type = _Field[str]()
    outcome = _Field[str]()
    answer = _Field[str]()

    @property
    def calls(self) -> "list[Call]":
        """As they began, with those of the conversation's earlier turns."""
        self._reading.value(None, "calls")  # a gateway cannot know them yet
        return self._reading.calls()

    def __repr__(self) -> str:
        return "<run>"


class Call(_Part):
    """One call of a tool."""

    name = _Field[str]()
    args = _Field[dict[str, Any]]()
    result = _Field[Any]()
    status = _Field[str]()
    ok = _Field[bool]()
    """Whether it succeeded."""
    effect = _Field[str | None]()
    """`read`, `write` or `handoff`, as the policy has it."""
    this_turn = _Field[bool]()
    """False for a call of an earlier turn of the conversation."""

    @property
    def time(self) -> datetime:
        """When it began, in UTC."""
        return self._reading.time_of(self._number)

    @property
    def earlier(self) -> "list[Call]":
        """The calls that ran before it, as they began, with those of the conversation's earlier turns."""
        return self._reading.calls(before=self._number)

    @property
    def run(self) -> Run:
        return self._reading.run

    def __repr__(self) -> str:
        return f"<call of {self.name}>"
