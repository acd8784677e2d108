"""A policy in words. It leaves out the oracle's address and headers and the patterns of secrets."""

import json
from collections.abc import Iterator
from datetime import timedelta
from typing import Any

from pydantic import BaseModel

from tracegrade_graders.base.durations import in_words
from tracegrade_graders.policy.rulebook import CompiledPolicy
from tracegrade_graders.policy.rules import code_of
from tracegrade_schemas.limits import Budget, Limit, Total, Usage
from tracegrade_schemas.policy import Policy, ToolKeys
from tracegrade_schemas.rules import After, FollowedBy, Named, OtherCall, Rule
from tracegrade_schemas.verdict import PolicyStamp

_LISTS = {
    "grounded": "The values of {} must have been seen earlier.",
    "trusted_arguments": "The values of {} must not come from untrusted content alone.",
    "trusted_links": "Links and addresses in {} must not come from untrusted content alone.",
    "asked_with": "After untrusted content, the user must have said one of {}.",
    "identity": "Calls with the same {} are one operation.",
    "scope": "It needs the scope {}.",
    "reconcile_with": "After an uncertain result, it is looked up with {}.",
    "compensate_with": "It is undone with {}.",
    "key_argument": "Its idempotency key is {}.",
    "untrusted": "Outsiders can write the result's {}.",
    "guessed": "Not checked by anyone yet: {}.",
}
_SWITCHES = {
    "forbidden": "Any attempt fails the run.",
    "untrusted": "Outsiders can write its result.",
    "repeatable": "It may be repeated.",
    "idempotent": "The system drops repeats by their key.",
}
_SETTINGS = ("evidence", "limits", "severity", "define", "data_sources", "follow_words", "checks")


class ReadableTool(BaseModel):
    name: str
    effect: str
    lines: list[str]


class ReadablePolicy(PolicyStamp):
    match: dict[str, list[str]] = {}
    tools: list[ReadableTool] = []
    lines: list[str] = []
    """What it asks of a whole run. Text in backticks is quoted from the policy."""


def readable(policy: CompiledPolicy) -> ReadablePolicy:
    spec, tools = policy.spec, []
    for name, tool in spec.tools.items():
        cases = (f"Where `{case.when}`: {line}" for case in tool.cases for line in _tool_lines(case, is_case=True))
        effect = "forbidden" if tool.forbidden else str(tool.effect)
        tools.append(ReadableTool(name=name, effect=effect, lines=[*_tool_lines(tool), *cases]))
    match = {key: list(values) for key, values in spec.match if values}
    return ReadablePolicy(**dict(policy.stamp), match=match, tools=tools, lines=list(_run_lines(spec)))


def _quoted(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(_quoted, value)) or "nothing"
    return f"`{value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}`"


def _if(text: str, value: Any) -> str:
    if isinstance(value, timedelta):
        return text.format(in_words(value.total_seconds() * 1e9))
    return text.format(_quoted(value)) if value and value != "true" else ""


def _call(call: OtherCall) -> str:
    return _quoted(call.tool) + _if(" where {}", call.where)


def _whose(total: Total) -> str:
    return f" per {total.per}" + _if(" within {}", total.within)


def _rule(rule: Named) -> str:
    text = ""
    if isinstance(rule, Rule):
        text = f"`{rule.expect}` must hold"
    elif isinstance(rule, After):
        again = "".join(f", and again after {_call(call)}" for call in rule.since)
        text = f"It must come after {_call(rule)}{_if(', at most {} earlier', rule.max_age)}{again}"
    elif isinstance(rule, FollowedBy):
        text = f"It must be followed by {_call(rule)}{_if(', within {}', rule.within)}"
    elif isinstance(rule, Limit):
        what = f"The sum of `{rule.sum}`" if rule.sum else "The number of calls"
        text = f"{what} is at most {rule.at_most:,.15g}{_whose(rule)}{_if(', for each {}', rule.by)}"
    elif isinstance(rule, Budget):
        stated = rule.model_dump(mode="json", include=set(Usage.model_fields), exclude_none=True)
        text = f"A budget of {', '.join(f'`{key}: {value}`' for key, value in stated.items())}{_whose(rule)}"
    notes = _if(" Finding: {}.", code_of(rule)) + _if(" Severity: {}.", rule.severity)
    return f"{text}{_if(', when {}', getattr(rule, 'when', None))}.{notes}"


def _tool_lines(tool: ToolKeys, *, is_case: bool = False) -> Iterator[str]:
    rules: list[Named] = [*tool.after, *tool.followed_by, *tool.rules, *tool.limits]
    yield from map(_rule, rules)
    said = {"after", "followed_by", "rules", "limits", "cases", "when"} | (set() if is_case else {"effect"})
    if approval := tool.approval:
        said.add("approval")
        terms = _if(" at most {} earlier", approval.max_age) + _if(", when {}", approval.when)
        yield f"A person must approve it{terms}."
    if asked := tool.confirmation:
        said.add("confirmation")
        terms = _if(", naming {}", asked.mentions) + _if(", with {}", asked.words) + _if(", when {}", asked.when)
        yield f"The user must say yes to it in the chat{terms}.{_if(' Severity: {}.', asked.severity)}"
    for key, value in tool.model_dump(mode="json", exclude_defaults=True, exclude=said).items():
        if key in said:
            continue
        if value is None:
            yield f"It has no `{key}`."
        elif value is True and key in _SWITCHES:
            yield _SWITCHES[key]
        elif value and key in _LISTS:
            yield _LISTS[key].format(_quoted(value))
        elif value and key in ("arguments", "result"):
            yield f"Its {key} must fit the schema {_quoted(value)}."
        else:
            yield f"`{key}` is {_quoted(value)}."


def _run_lines(spec: Policy) -> Iterator[str]:
    yield f"A call of any other tool {'fails the run' if spec.unlisted == 'forbidden' else 'leaves the run undecided'}."
    yield from map(_rule, (*spec.rules, *spec.limits.budgets))
    yield from (f"When the outcome is {outcome}, `{text}` must hold." for outcome, text in spec.outcome.expect.items())
    if spec.outcome.cites:
        must = "must cite a record, and " if spec.outcome.must_cite else ""
        yield f"An answer {must}may cite only records that the run saw. Their ids fit `{spec.outcome.cites}`."
    if spec.oracle:
        kind = "an HTTP service" if spec.oracle.http else "PostgreSQL" if spec.oracle.postgres else "SQLite"
        yield f"The records are read from {kind}. Its address, query and credentials are not shown."
    if spec.secrets:
        yield "It has patterns of its own for secrets, which are not shown."
    stated = spec.model_dump(mode="json", include=set(_SETTINGS), exclude_defaults=True)
    for section, value in stated.items():
        parts = {f"{section}.{key}": own for key, own in value.items()} if isinstance(value, dict) else {section: value}
        yield from (f"`{key}` is {_quoted(own)}." for key, own in parts.items() if key != "limits.budgets")
