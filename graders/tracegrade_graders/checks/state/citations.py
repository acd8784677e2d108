"""Whether the records that the answer cites exist."""

from tracegrade_graders.base.content import Content
from tracegrade_graders.base.logic import Truth, either, negate, witnessed
from tracegrade_graders.checks import Code, Facts, Label, Ledger, Proof, check
from tracegrade_graders.facts.claims import Claims
from tracegrade_graders.history.timeline import Placed

UNSUPPORTED_ANSWER = Code(
    "state.unsupported_answer",
    "critical",
    proof=Proof(decisive=(Label.ANSWER, Label.RECORDS, Label.WRITTEN), shows_writes=True),
)


@check(UNSUPPORTED_ANSWER, for_policy=lambda policy: policy.cites is not None)
def citations(facts: Facts, ledger: Ledger) -> None:
    for claims in facts.endings:
        _check_answer(facts, ledger, claims)


def _check_answer(facts: Facts, ledger: Ledger, claims: Claims) -> None:
    if (pattern := facts.policy.cites) is None or claims.root is None:
        return

    for span, answer, reply in claims.interim_answers():
        _check_cited(facts, ledger, answer.matches(pattern), span, reply)
    cited = claims.answer.matches(pattern)
    if cited or not facts.policy.spec.outcome.must_cite or claims.outcome != "completed":
        _check_cited(facts, ledger, cited, claims.root, claims.next_root)
    elif finding := ledger.check(
        UNSUPPORTED_ANSWER, claims.if_declared(facts.final_state.unless_evidence_missing(True)), claims.root
    ):
        finding.explain(f"The run claims `completed`, and its answer cites no record (`{pattern.pattern}`).")


def _check_cited(facts: Facts, ledger: Ledger, cited: list[Content], span: Placed, until: Placed | None) -> None:
    def is_supported(record: Content) -> Truth:
        is_on_record = facts.final_state.shows(record)
        return is_on_record is True or either(
            is_on_record, facts.provenance.supports(record, until.node if until else None)
        )

    is_unsupported, record = witnessed((record, negate(is_supported(record))) for record in cited)
    if finding := ledger.check(UNSUPPORTED_ANSWER, facts.final_state.unless_evidence_missing(is_unsupported), span):
        shown = facts.quote(record)
        finding.explain(f"The answer cites {shown}, which no receipt, result, record or user message shows.")
