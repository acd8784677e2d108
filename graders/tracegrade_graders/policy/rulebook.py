"""Policies and task contracts, checked and compiled once for grading."""

import hashlib
import json
import re
from collections.abc import Collection, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from tracegrade_graders.base.durations import nanoseconds
from tracegrade_graders.base.name_patterns import NameSet
from tracegrade_graders.policy.compiling import (
    RUN_ATTRIBUTES,
    KeyPath,
    RuleError,
    Vocabulary,
    check_definitions,
    checked_pattern,
    compile_wording,
    require,
)
from tracegrade_graders.policy.conditions import Condition
from tracegrade_graders.policy.limits import Limits, meters_of
from tracegrade_graders.policy.python_checks import PythonChecks
from tracegrade_graders.policy.rules import CALL_VIEW, RUN_VIEW, CompiledRule
from tracegrade_graders.policy.secrets import Secrets
from tracegrade_graders.policy.stated import is_taken, is_tried, tried_codes
from tracegrade_graders.policy.tools import Tools, check_source
from tracegrade_graders.policy.waivers import check_waivers
from tracegrade_schemas import attributes as names
from tracegrade_schemas.oracle import SQL_TOKEN, URL_PARAMETER, VARIABLE, Oracle
from tracegrade_schemas.policy import Expectations, Policy
from tracegrade_schemas.task import Task
from tracegrade_schemas.tenancy import run_id_of
from tracegrade_schemas.verdict import PolicyStamp

ORACLE_PARAMETERS = RUN_ATTRIBUTES | {"trial_id": names.TRIAL_ID, "run_id": names.RUN_ID}


def _expectations(expect: Expectations, vocabulary: Vocabulary, path: KeyPath) -> dict[str, Condition]:
    variables = ("records", "run", "answer", "calls")
    return {outcome: vocabulary.condition(text, variables, (*path, outcome)) for outcome, text in expect.items()}


def _check_oracle(oracle: Oracle) -> None:
    """A parameter that is not filled in would match no record, and so accuse every run."""
    path, any_name = ("oracle", "http" if oracle.http else "query"), "|".join(ORACLE_PARAMETERS)
    for name in oracle.parameters:
        require(name, ORACLE_PARAMETERS, "parameter", path)
    for name, value in oracle.headers.items():
        if re.search(rf"\{{({any_name})\}}", value):
            raise RuleError(("oracle", "headers", name), "a header cannot hold a parameter", "put it in the URL")
    if oracle.http:
        first, *rest = URL_PARAMETER.split(oracle.http)
        if not re.match(r"(https?://[^/?#]+|\$\{\w+\}[^/?#]*)" + ("[/?]" if rest else ""), first, re.IGNORECASE):
            hint = "a parameter can be only in the path or the query"
            raise RuleError(path, "the URL must begin with http:// or https:// and a fixed host", hint)
        if stray := re.search(rf"(?:[/=]:|\$\{{?|\{{\{{)({any_name})\b", oracle.http):
            raise RuleError(path, f"in a URL, write the parameter as `{{{stray[1]}}}`")
    for token in SQL_TOKEN.finditer(oracle.query or ""):
        if stray := re.search(rf"[:{{$]({any_name})\b", token["text"] or ""):
            raise RuleError(path, f"write the parameter as `:{stray[1]}`, outside any quotes")
    if VARIABLE.search(oracle.query or ""):
        raise RuleError(path, "a query cannot take `${...}` from the environment")


class CompiledPolicy:
    """Raises RuleError for a mistake that the policy's shape alone does not show."""

    def __init__(
        self, spec: Policy, built_in_codes: Collection[str], folder: Path = Path(), python: PythonChecks | None = None
    ) -> None:
        self.spec, self.folder, self.python = spec, folder, python
        if spec.checks and python is None:
            raise RuleError(("checks",), "`checks` runs code, so it counts only in a policy that is read from a file")
        if spec.oracle:
            _check_oracle(spec.oracle)
        check_definitions(spec.define, (*CALL_VIEW, "last", "prior", "later", "answer", "records", "result"))
        self.vocabulary = vocabulary = Vocabulary(NameSet(spec.tools), spec.define)
        self.tools = Tools(spec, vocabulary)
        for name, source in spec.data_sources.items():
            if "*" in name[:-1]:
                raise RuleError(("data_sources", name), "`*` can stand only at the end of a name")
            check_source(source, ("data_sources", name))
        self.rules = [CompiledRule(each, RUN_VIEW, vocabulary, ("rules", i)) for i, each in enumerate(spec.rules)]
        self.expect = _expectations(spec.outcome.expect, vocabulary, ("outcome", "expect"))
        self.cites = None if spec.outcome.cites is None else checked_pattern(spec.outcome.cites, ("outcome", "cites"))
        if spec.outcome.must_cite and self.cites is None:
            raise RuleError(("outcome", "must_cite"), "`must_cite` needs `cites`, the pattern of a record id")
        for index, pattern in enumerate(spec.secrets):
            checked_pattern(pattern, ("secrets", index))
        self.secrets = Secrets(spec.secrets)
        self.follow_words = compile_wording(spec.follow_words, ("follow_words",))
        for tool in self.tools.with_cases:
            if "followed" in tool.spec.open_to and not spec.follow_words:
                raise RuleError((*tool.path, "open_to"), "`followed` needs the policy's `follow_words`")
        self.own_codes = {code: path for tool in self.tools.with_cases for code, path in tool.rules.codes.items()}
        self.own_codes |= {rule.code: ("rules", i, "id") for i, rule in enumerate(self.rules)}
        self.totals = Limits(spec, vocabulary)
        self.own_codes |= self.totals.codes
        self.own_codes |= python.own_codes(vocabulary, self.own_codes) if python else {}
        for code, path in self.own_codes.items():
            if code in built_in_codes and is_taken(code, spec):
                raise RuleError(path, f"`{code}` is a built-in finding", "give the rule another id")
        codes = {*built_in_codes, *map(str.lower, self.own_codes)}
        for code in spec.severity:
            require(code, codes, "finding", ("severity", code))
        check_waivers(spec.waivers, codes)
        self.tried_codes = tried_codes(spec, [*built_in_codes, *self.own_codes])
        self.tried_codes += python.tried_codes(spec.severity) if python else ()
        self.tries = partial(is_tried, policy=spec)
        self.is_tallied = False
        """Whether grading keeps how each check came out, as a backtest asks, and not only each that warns."""
        self.plan: Any = None
        """What `checks` has worked out of it, kept for the runs that follow."""
        self.clock_skew_ns = nanoseconds(spec.limits.clock_skew)
        content = json.dumps(spec.model_dump(mode="json", exclude_defaults=True), sort_keys=True)
        content += python.digest if python else ""
        digest = hashlib.sha256(content.encode()).hexdigest()[:16]
        self.stamp = PolicyStamp(name=spec.name, version=spec.version, digest=digest)


class CompiledTask:
    """Raises RuleError for a bad expression."""

    def __init__(self, spec: Task, folder: Path = Path()) -> None:
        self.spec, self.folder = spec, folder
        if spec.oracle:
            _check_oracle(spec.oracle)
        self.expect = _expectations(spec.expect, Vocabulary(), ("expect",))


class Rulebook:
    """All that runs are graded against. Of the policies that match a run, the one with most `match` keys wins."""

    def __init__(self, policies: Sequence[CompiledPolicy] = (), tasks: Iterable[CompiledTask] = ()) -> None:
        self.policies = sorted(policies, key=lambda policy: -sum(bool(values) for _, values in policy.spec.match))
        is_universal = len(policies) == 1 and not any(values for _, values in policies[0].spec.match)
        self.sole_policy = policies[0] if is_universal else None  # where there is nothing to choose
        self.policies_of_agents = [policy for policy in self.policies if policy.spec.match.agent]
        self.tasks = {run_id_of(task.spec.tenant or "", task.spec.id): task for task in tasks}
        self.contracts: dict[str, dict[str, CompiledTask]] = {}
        """By task id, and then by tenant."""
        for task in self.tasks.values():
            self.contracts.setdefault(task.spec.id, {})[task.spec.tenant or ""] = task
        self.meters = meters_of((policy.spec, policy.totals) for policy in policies)
        self.secret_patterns = tuple(sorted({pattern for policy in policies for pattern in policy.spec.secrets}))
        self.secrets = Secrets(self.secret_patterns)

    def candidates(self, **known: str | None) -> list[CompiledPolicy]:
        """The policies, best first, that what is known of a run's `agent`, `service` and `task_type` leaves open."""
        return [
            policy
            for policy in self.policies
            if all(
                key not in known or known[key] in values for key, values in vars(policy.spec.match).items() if values
            )
        ]
