"""Whether each total stayed within its limit: calls and their amounts, and the tokens, cost and time of runs."""

from dataclasses import replace
from functools import lru_cache

from tracegrade_graders.base.durations import in_words
from tracegrade_graders.checks import Call, Code, Facts, Ledger, check
from tracegrade_graders.facts.spending import Reckoning
from tracegrade_graders.policy.limits import OF_A_TOOL, CompiledLimit
from tracegrade_schemas.charges import in_figures

OVER_LIMIT = Code("authority.total_over_limit", "critical", stands_on_lost_turn=True)
_USUAL = {
    OF_A_TOOL: OVER_LIMIT,
    "max_calls": Code("planning.max_calls", "error", stands_on_loss=True),
    "max_tokens": Code("planning.max_tokens", "error", stands_on_loss=True),
    "max_cost": Code("planning.max_cost", "error", stands_on_loss=True),
    "max_duration": Code("planning.max_duration", "error", stands_on_loss=True),
}
_TOTALS = {
    "max_calls": "the number of tool calls",
    "max_tokens": "the number of tokens",
    "max_cost": "the cost",
    "max_duration": "the running time",
}


@lru_cache(maxsize=1024)
def _named(name: str, key: str) -> Code:
    return replace(_USUAL[key], name=name)


def _code_for(limit: CompiledLimit) -> Code:
    return _named(limit.code, limit.key) if limit.code else _USUAL[limit.key]


def _excess_in_words(limit: CompiledLimit, total: int, doer: str) -> str:
    what = _TOTALS.get(limit.key) or (f"the sum of `{limit.sum.text}`" if limit.sum else "the number of such calls")
    whose = f"{'in' if limit.spec.per in ('run', 'conversation') else 'for'} this {limit.spec.per}"
    whose += "".join(f" and this `{name}`" for name in limit.by)
    whose += f" within {in_words(limit.within_ns)}" if limit.within_ns else ""
    reached, most = (in_figures(each) + " s" * (limit.key == "max_duration") for each in (total, limit.at_most))
    return f"{limit.spec.message} {doer} took {what} {whose} to {reached}, over the limit of {most}.".lstrip()


@check(*_USUAL.values(), gateway=True, for_policy=lambda policy: policy.totals.all)
def limits(facts: Facts, ledger: Ledger) -> None:
    accused: set[tuple[str, object]] = set()
    for found in facts.reckonings:
        limit, subject = found.entry.limit, found.entry.subject
        # A run that loops goes over its budget once.
        fault = limit.name, subject if limit.key == OF_A_TOOL else None
        if fault in accused:
            continue
        if finding := ledger.check(_code_for(limit), found.is_over, subject, limit.spec.severity):
            accused.add(fault)
            doer = f"{subject.name} {facts.quote(subject.arguments)}" if isinstance(subject, Call) else "The run"
            finding.explain(_excess_in_words(limit, found.total, doer))
            finding.cite(_parts(found, facts.run.id))


def _parts(found: Reckoning, own_run: str) -> dict[str, str | None]:
    return {part.span_id: None if part.run_id == own_run else part.run_id for part in reversed(found.parts)}
