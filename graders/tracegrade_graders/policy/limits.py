"""A policy's limits on totals, compiled, and the meters that the policies of a rulebook share."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import timedelta

from tracegrade_graders.base.durations import nanoseconds
from tracegrade_graders.policy.compiling import KeyPath, RuleError, Vocabulary
from tracegrade_graders.policy.conditions import Condition, Quantity
from tracegrade_graders.policy.rules import code_of
from tracegrade_schemas.charges import UNBOUNDED, Meter, billionths
from tracegrade_schemas.limits import Budget, Limit, Total, Usage
from tracegrade_schemas.policy import Policy, Tool

VIEW = ("args", "result", "run", "tool", "agent")
OF_A_TOOL = "at_most"


def digest_of(*values: object) -> str:
    return hashlib.blake2b(ascii(values).encode(), digest_size=10).hexdigest()


@dataclass(frozen=True, slots=True, eq=False)
class CompiledLimit:
    spec: Total
    key: str
    """The one that holds its figure: `at_most`, or one such as `max_cost`."""
    at_most: int
    name: str
    """Equal for limits that share their total."""
    recipe: str
    """A digest of what it counts."""
    when: Condition | None = None
    sum: Quantity | None = None
    by: tuple[str, ...] = ()
    cases: tuple[Condition, ...] = ()
    """For the limit of a case: the `when` of each case up to that one."""

    @property
    def code(self) -> str | None:
        return code_of(self.spec)

    @property
    def within_ns(self) -> int:
        return nanoseconds(self.spec.within or timedelta(0))

    @property
    def spans_conversations(self) -> bool:
        return self.spec.per in ("user", "tenant")

    @property
    def is_of_calls(self) -> bool:
        return self.key in (OF_A_TOOL, "max_calls")

    @property
    def is_known_beforehand(self) -> bool:
        return self.is_of_calls and not any(each and "result" in each.variables for each in (self.when, self.sum))


class Limits:
    """All of one policy."""

    def __init__(self, policy: Policy, vocabulary: Vocabulary) -> None:
        self.codes: dict[str, KeyPath] = {}
        """Those that the policy names itself, and where."""
        self._vocabulary, self._definitions = vocabulary, policy.define
        self._first_with_id: dict[str, Limit] = {}
        self._alike: Counter[tuple[object, ...]] = Counter()
        self.of_tool = {name: own for name, tool in policy.tools.items() if (own := [*self._of_entry(name, tool)])}
        """By the name of the tool's entry."""
        self.budgets = [*self._of_usage(policy.limits, Total(), ("limits",))]
        for index, budget in enumerate(policy.limits.budgets):
            self.budgets += self._of_usage(budget, budget, ("limits", "budgets", index))
        self.all = [*(limit for limits in self.of_tool.values() for limit in limits), *self.budgets]

    def _of_entry(self, name: str, tool: Tool) -> Iterator[CompiledLimit]:
        for index, limit in enumerate(tool.limits):
            yield self._of_tool(name, limit, ("tools", name, "limits", index))
        cases: tuple[Condition, ...] = ()
        for place, case in enumerate(tool.cases if any(each.limits for each in tool.cases) else ()):
            path: KeyPath = ("tools", name, "cases", place)
            cases += (self._vocabulary.condition(case.when, ("args",), (*path, "when")),)
            for index, limit in enumerate(case.limits):
                if limit.id and any(limit.id == each.id for each in tool.limits):
                    message = f"the tool's limit `{limit.id}` counts the calls of this case already"
                    raise RuleError((*path, "limits", index, "id"), message, "give this one another id")
                yield self._of_tool(name, limit, (*path, "limits", index), cases)

    def _of_tool(self, tool: str, spec: Limit, path: KeyPath, cases: tuple[Condition, ...] = ()) -> CompiledLimit:
        when = None if spec.when is None else self._vocabulary.condition(spec.when, VIEW, (*path, "when"))
        amount = None if spec.sum is None else self._vocabulary.quantity(spec.sum, VIEW, (*path, "sum"))
        if amount is None and not spec.at_most.is_integer():
            raise RuleError((*path, "at_most"), "calls are counted in whole numbers", "to add up amounts, give `sum`")
        by = tuple(name.removeprefix("args.") for name in spec.by)
        if odd := next((name for name in by if name.startswith(("run.", "result.")) or "(" in name), None):
            raise RuleError((*path, "by"), f"`by` takes the names of arguments, and `{odd}` is none")
        texts = [
            each and (each.text, [self._definitions[n] for n in sorted(each.definitions)])
            for each in (when, amount, *cases)
        ]
        recipe = digest_of(tool, texts, by)
        self._note_id(spec, "authority", path)
        if spec.id:
            self._require_agreement(spec, self._first_with_id.setdefault(spec.id, spec), path)
        name = self._name(spec, (spec.id, len(by)) if spec.id else recipe, f"{len(cases)} {tool}", path)
        return CompiledLimit(spec, OF_A_TOOL, billionths(spec.at_most), name, recipe, when, amount, by, cases)

    def _of_usage(self, usage: Usage, spec: Total, path: KeyPath) -> Iterator[CompiledLimit]:
        if isinstance(spec, Budget):
            self._note_id(spec, "planning", path)
        for key in Usage.model_fields:
            if (most := getattr(usage, key)) is not None:
                at_most = min(nanoseconds(most), UNBOUNDED - 1) if isinstance(most, timedelta) else billionths(most)
                yield CompiledLimit(spec, key, at_most, self._name(spec, (spec.id, key), None, path), key)

    def _name(self, spec: Total, what: object, tool: str | None, path: KeyPath) -> str:
        """A lower limit that only warns may stand beside a higher one, and each is judged by a total of its own."""
        alike = what, spec.per, spec.within and spec.within.total_seconds()
        self._alike[tool, *alike] += 1
        if spec.id and self._alike[tool, *alike] > 1:
            raise RuleError((*path, "id"), f"two limits here have the id `{spec.id}`", "give each its own")
        return digest_of(alike, self._alike[tool, *alike])

    def _note_id(self, spec: Total, usual_dimension: str, path: KeyPath) -> None:
        if code := code_of(spec):
            self.codes.setdefault(code, (*path, "id"))
        elif spec.dimension != usual_dimension:
            raise RuleError((*path, "dimension"), "`dimension` is for a finding of your own, so it needs an `id`")

    @staticmethod
    def _require_agreement(spec: Limit, first: Limit, path: KeyPath) -> None:
        differing = [key for key in ("at_most", "per", "within") if getattr(spec, key) != getattr(first, key)]
        differing += ["sum"] if (spec.sum is None) != (first.sum is None) else []
        differing += ["by"] if len(spec.by) != len(first.by) else []
        if differing:
            message = f"the limits with the id `{spec.id}` share one total, but differ in `{differing[0]}`"
            raise RuleError((*path, "id"), message, "state the same in each, or give this one another id")


def meters_of(policies: Iterable[tuple[Policy, Limits]]) -> dict[str, Meter]:
    """By the limits' name, for those that span conversations."""
    sharing: dict[str, list[tuple[Policy, CompiledLimit]]] = defaultdict(list)
    for policy, limits in policies:
        for limit in (each for each in limits.all if each.spans_conversations):
            sharing[limit.name].append((policy, limit))
    meters = {}
    for name, stated in sharing.items():
        recipes = sorted((policy.match.model_dump_json(), limit.recipe) for policy, limit in stated)
        skew_ns = max(nanoseconds(policy.limits.clock_skew) for policy, _ in stated)
        meters[name] = Meter(digest_of(name, recipes, skew_ns), stated[0][1].within_ns, skew_ns)
    return meters
