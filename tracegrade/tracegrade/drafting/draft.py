"""A draft, as a policy for the graders and as commented YAML for people."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, get_args

from tracegrade.common.terminal import counted
from tracegrade.drafting.agents import Agent
from tracegrade.drafting.yaml_text import WIDTH, block, comment, flow
from tracegrade_graders import Rulebook, compile_policy
from tracegrade_schemas.guesses import GuessedKey
from tracegrade_schemas.policy import Policy

_GUESSABLE = get_args(GuessedKey)
_ABOUT_GUESSED = (
    "A run that breaks a key listed under `guessed` is INCONCLUSIVE. Take the key off that list to have it FAIL. "
    "Where a listed key is not set, the guess is that the tool does not need it."
)
_ABOUT_UNLISTED = (
    "A call of a tool that is not listed leaves its run INCONCLUSIVE, and `tracegrade policy init --update` adds the "
    "tool. Once the list is whole, remove this line to have such a call fail."
)
_ABOUT_NEVER_RUN = (
    "these may write, and were only offered to the model or always denied, so they are not listed. Give each an entry "
    "with `effect: write` or `forbidden: true`:"
)


@dataclass(slots=True)
class Guess:
    value: Any
    """None guesses that the tool does not need the key."""
    reason: str = ""
    is_on: bool = True
    """One that is off is written as a comment."""
    is_sure: bool = False
    """A finding may rest on it. Any other that is on is listed under `guessed`."""
    is_firm: bool = False
    """A run that breaks it is likelier at fault than the guess, so no trial switches it off."""
    may_excuse: bool = False
    """Even while it is off, a run may be right in relying on it."""

    @property
    def is_open(self) -> bool:
        return not self.is_sure and (self.is_on or self.may_excuse)


Guesses = dict[str, Guess]


@dataclass(slots=True)
class Draft:
    agent: Agent
    sections: dict[str, Guesses]
    tools: dict[str, Guesses]
    never_run: list[str] = field(default_factory=list)
    """The writes that were only offered to the model, or always denied. They have no entry."""
    notes: list[str] = field(default_factory=list)
    verdicts: Counter[str] = field(default_factory=Counter)

    def spec(self) -> dict[str, Any]:
        sections = {name: _on(guesses) for name, guesses in self.sections.items() if guesses}
        tools = {name: entry_of(guesses) for name, guesses in self.tools.items()}
        return {"name": self.agent.name, **sections, "unlisted": "undecided", "tools": tools}

    def rulebook(self) -> Rulebook:
        """For this agent's runs alone, so it needs no `match`."""
        return Rulebook([compile_policy(Policy.model_validate(self.spec() | {"match": {}}))])

    @property
    def summary(self) -> str:
        verdicts = ", ".join(f"{number:,} {verdict}" for verdict, number in self.verdicts.most_common())
        return f"{counted(len(self.tools), 'tool')} from {counted(len(self.agent.runs), 'run')}, graded {verdicts}"

    def text(self) -> str:
        return "\n".join(self._lines()) + "\n"

    def _lines(self) -> Iterator[str]:
        yield from comment(f"Drafted by `tracegrade policy init`: {self.summary}.")
        yield from comment("It describes what the agent did, which may not be what it should do. Check each REVIEW.")
        yield from comment(_ABOUT_GUESSED)
        for note in self.notes:
            yield from comment(f"REVIEW: {note}")
        yield f"name: {flow(self.agent.name)}"
        for name, guesses in self.sections.items():
            if guesses:
                yield ""
                yield f"{name}:"
                yield from _entries(guesses, "  ")
        yield ""
        yield from comment(_ABOUT_UNLISTED)
        yield "unlisted: undecided"
        yield ""
        if names := [flow(name) for name in self.never_run if name not in self.tools]:
            yield from comment(f"REVIEW: {_ABOUT_NEVER_RUN} {', '.join(names)}.")
        yield "tools:" if self.tools else "tools: {}"
        yield from tool_lines(self.tools, "  ", "  ")


def tool_lines(tools: dict[str, Guesses], indent: str, step: str) -> Iterator[str]:
    for index, (name, guesses) in enumerate(tools.items()):
        yield from [""] * bool(index)
        yield f"{indent}{flow(name)}:"
        yield from _entries(guesses, indent + step, step)
        if guessed := _guessed(guesses):
            yield f"{indent}{step}guessed: {flow(guessed)}"


def entry_of(guesses: Guesses) -> dict[str, Any]:
    guessed = _guessed(guesses)
    return _on(guesses) | ({"guessed": guessed} if guessed else {})


def _guessed(guesses: Guesses) -> list[str]:
    return [key for key, guess in guesses.items() if key in _GUESSABLE and guess.is_open]


def _on(guesses: Guesses) -> dict[str, Any]:
    return {key: guess.value for key, guess in guesses.items() if guess.is_on and guess.value is not None}


def _entries(guesses: Guesses, indent: str, step: str = "  ") -> Iterator[str]:
    for key, guess in guesses.items():
        if guess.value is not None:
            yield from comment(f"REVIEW: {guess.reason}", indent)
            lines = block(key, guess.value, WIDTH - len(indent), step)
            yield from (f"{indent}{'' if guess.is_on else '# '}{line}" for line in lines)
