"""What became of each rule that the policy only tries."""

from typing import Any

from tracegrade_graders.checks.ledger import Ledger
from tracegrade_graders.checks.tally import Outcome, summed_up
from tracegrade_graders.facts.run_facts import Facts


def tried_of(facts: Facts, ledger: Ledger) -> list[dict[str, Any]]:
    """As fields of `Tried`."""
    outcomes: dict[str, set[Outcome]] = {code: set() for tally in ledger.tallies for code in tally.policy.tried_codes}
    tried: list[dict[str, Any]] = []
    for code, found in outcomes.items():
        for tally in ledger.tallies:
            found.add(tally.of_tried(code))
        result = summed_up(found)
        if result == "fired" or not (result == "undecided" or facts.completeness.losses):
            tried.append({"code": code, "result": result, "span_ids": []})  # a default would be deep-copied
        elif doubt := next((tally.doubts[code] for tally in ledger.tallies if code in tally.doubts), None):
            message = facts.secrets.mask(doubt.message)
            tried.append({"code": code, "result": "undecided", "message": message, "span_ids": list(doubt.span_ids)})
        else:  # a lost call may have broken it
            message = facts.secrets.mask("The run's spans are incomplete.")
            tried.append({"code": code, "result": "undecided", "message": message})
    return tried
