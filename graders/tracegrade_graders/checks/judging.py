"""Runs checks on a run's facts. One that crashes leaves a gap, and what the others prove still stands."""

import logging
from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import partial

from tracegrade_graders.base.logic import Reason
from tracegrade_graders.checks.declaration import Check
from tracegrade_graders.checks.guesses import stands
from tracegrade_graders.checks.ledger import Decidable, Ledger
from tracegrade_graders.checks.plan import checks_due
from tracegrade_graders.checks.tally import Tally
from tracegrade_graders.facts.run_facts import Facts
from tracegrade_graders.facts.waivers import Waivers
from tracegrade_graders.history.order import TooTangled
from tracegrade_schemas.verdict import Finding

log = logging.getLogger(__name__)


def judge(facts: Facts, checks: Collection[Check], only: str | None = None) -> Ledger:
    """With `only`, the one span that has this id is judged, and the others are its history."""
    run_checks(checks, [(facts, ledger := ledger_for(facts, only))])
    if only is None:
        judge_sub_agents(facts, checks, ledger)
    return ledger


def ledger_for(facts: Facts, only: str | None = None) -> Ledger:
    decidable: Decidable = "all"
    if facts.completeness.losses and only is None:
        decidable = "those that stand on loss" if facts.policy_is_certain else "none"
    spec, skew_ns = facts.policy.spec, 0 if facts.is_first_hand else facts.policy.clock_skew_ns
    waivers = Waivers(spec.waivers, facts.run, skew_ns) if spec.waivers else None
    tally = Tally(facts.policy) if facts.policy.is_tallied or facts.policy.tried_codes else None
    return Ledger(spec.severity, decidable, only, facts.turns, waivers, partial(stands, facts), tally)


def run_checks(checks: Collection[Check], runs: Iterable[tuple[Facts, Ledger]]) -> None:
    """Each check takes all the runs before the next one starts, while its code is in the processor's caches."""
    due: dict[Check, list[tuple[Facts, Ledger]]] = defaultdict(list)
    for run in runs:
        for check in checks_due(checks, run[0]):
            due[check].append(run)
    for check in checks:
        for facts, ledger in due.get(check, ()):
            facts.order.renew_budget()
            try:
                check.judge(facts, ledger)
            except Exception as error:
                ledger.leave_open([gap_for(error, facts.run.id)])


def judge_sub_agents(facts: Facts, checks: Collection[Check], ledger: Ledger) -> None:
    """Adds what is found under their own policies."""
    if not facts.sub_agents:
        return
    ledger.leave_open(facts.sub_agents.doubts)
    for agent in facts.sub_agents:
        names = {node.id: name for node, name in (agent.spans | agent.calls).items()}
        view = facts.for_sub_agent(agent)
        run_checks(checks, [(view, theirs := ledger_for(view))])
        ledger.add(theirs, partial(_whose, agent.policy.spec.name, names))


def _whose(policy: str, names: dict[str, str], finding: Finding) -> str:
    return f"Under `{policy}`, the policy of the sub-agent {names[finding.span_ids[0]]}:"


def gap_for(error: Exception, run_id: str) -> Reason:
    if isinstance(error, TooTangled):
        message = "The run's steps overlap or link too much to be ordered in bounded time. Split it into smaller runs."
        return Reason("evidence.too_complex", message)
    log.error("grading run %r failed", run_id[:100], exc_info=error)
    return crash(type(error).__name__)


def crash(kind: str) -> Reason:
    message = f"The grader failed on this run ({kind}). Please report it, with the run's spans."
    return Reason("evidence.grader_error", message)
