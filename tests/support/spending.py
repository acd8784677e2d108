"""Runs that refund and mail, and policies that limit that."""

import yaml

from support.runs import OMIT, RunBuilder, in_short, rulebook, verdicts

HOUR_MS = 3_600_000
DAILY = {"id": "daily", "sum": "args.amount", "at_most": 500, "per": "user", "within": "24h"}


def policy_text(*limits, refund=None, **keys):
    tools = {"refund": {"effect": "write", "repeatable": True, "limits": list(limits)} | (refund or {})}
    tools |= {"look": {"effect": "read", "repeatable": True}} | keys.pop("tools", {})
    evidence = {"authorization": "none", "receipt": "optional"}
    return yaml.safe_dump({"evidence": evidence, "tools": tools} | keys)


def limited(*limits, **keys):
    return rulebook(policy_text(*limits, **keys))


def refunding(*amounts, hour=0, user="U-1", tenant="north", chat=OMIT, attributes=None, service="agent", **call):
    """An amount may be all the arguments, or OMIT for arguments that were not captured."""
    own = {"user.id": user, "trajectory.tenant.id": tenant, "gen_ai.conversation.id": chat} | (attributes or {})
    run = RunBuilder(at=round(hour * HOUR_MS), attributes=own, service=service)
    for amount in amounts:
        arguments = amount if amount is OMIT or isinstance(amount, dict) else {"amount": amount}
        run.call("refund", arguments, grant=OMIT, **call)
    run.end()
    return run


def spans_of(runs):
    return [span for run in runs for span in run.spans]


def graded_together(rules, *runs):
    """The verdicts, in the order of the runs."""
    found = {verdict.trace_ids[0]: verdict for verdict in verdicts(spans_of(reversed(runs)), rules)}
    return [found[run.trace_id] for run in runs]


def outcomes(rules, *runs):
    return [in_short(verdict) for verdict in graded_together(rules, *runs)]
