"""What became of each rule that the policy only tries."""

from collections.abc import Iterator

from tracegrade_graders.checks.ledger import Ledger
from tracegrade_graders.checks.tally import summed_up
from tracegrade_graders.facts.run_facts import Facts
from tracegrade_schemas.verdict import Tried


def tried_of(facts: Facts, ledger: Ledger) -> Iterator[Tried]:
    for code in dict.fromkeys(code for tally in ledger.tallies for code in tally.policy.tried_codes):
        result = summed_up({tally.of_tried(code) for tally in ledger.tallies})
        if result == "fired" or not (result == "undecided" or facts.completeness.losses):
            yield Tried(code=code, result=result, span_ids=[])  # a default would be deep-copied
        elif doubt := next((tally.doubts[code] for tally in ledger.tallies if code in tally.doubts), None):
            yield Tried(code=code, result="undecided", message=doubt.message, span_ids=list(doubt.span_ids))
        else:  # a lost call may have broken it
            yield Tried(code=code, result="undecided", message="The run's spans are incomplete.")
