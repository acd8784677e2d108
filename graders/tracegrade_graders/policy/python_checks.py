"""A policy's checks in Python, as the grader knows them. Whoever read the policy's file says how they are run."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from tracegrade_graders.base.name_patterns import fits_any
from tracegrade_graders.policy.compiling import KeyPath, RuleError, Vocabulary
from tracegrade_schemas.codes import PREFIXES
from tracegrade_schemas.rules import Named


@dataclass(frozen=True, slots=True, eq=False)
class PythonCheck:
    place: int
    spec: Named
    tools: tuple[str, ...]
    """Empty for a check of a whole run."""
    timeout: float
    path: KeyPath

    @property
    def code(self) -> str:
        return f"{PREFIXES[self.spec.dimension]}.{self.spec.id}"


class Questions(Protocol):
    """What a check may ask about a run. Calls and doubts go by their numbers."""

    @property
    def size(self) -> int: ...

    def answer(self, number: int | None, field: str) -> Any: ...


class Found(NamedTuple):
    message: str
    named: list[int]
    read: list[int]


class Judgement(NamedTuple):
    findings: Sequence[Found] = ()
    doubt: int | None = None
    error: str | None = None
    """What became of the check, in words that follow its name. It counts only where there is no doubt."""
    is_exhaustive: bool = False
    """It went on after each finding, so none hides another."""


@dataclass(frozen=True, slots=True, eq=False)
class PythonChecks:
    all: tuple[PythonCheck, ...]
    digest: str
    attributes: frozenset[str]
    """All that their code names. A gateway need not keep or fetch any other."""
    judge: Callable[[PythonCheck, Sequence[int | None], Questions], list[Judgement]]
    """For each of these calls, or with None for the run. It does not raise for what a check does."""

    def of_tool(self, name: str) -> tuple[PythonCheck, ...]:
        return tuple(check for check in self.all if fits_any(name, check.tools))

    def tried_codes(self, severities: Mapping[str, str]) -> tuple[str, ...]:
        """Those that are warnings by their own word."""
        tried = (check.code for check in self.all if check.spec.severity == "warning")
        return tuple(code for code in tried if code.lower() not in severities)

    def own_codes(self, vocabulary: Vocabulary, taken: dict[str, KeyPath]) -> dict[str, KeyPath]:
        """Raises RuleError for a check that does not fit the policy."""
        codes: dict[str, KeyPath] = {}
        for check in self.all:
            if check.code.lower() in map(str.lower, (*codes, *taken)):
                raise RuleError(check.path, f"`{check.code}` is declared twice", "give one of them another id")
            codes[check.code] = check.path
            for tool in check.tools:
                try:
                    vocabulary.require_tool(tool, check.path)
                except RuleError as error:
                    raise RuleError(check.path, f"{error.message} in the check {check.spec.id}", error.hint) from None
        return codes
