"""Whether a call's `grounded` arguments came from somewhere."""

from tracegrade_graders.base.logic import negate, witnessed
from tracegrade_graders.checks import Code, Facts, Ledger, check
from tracegrade_graders.facts.argument_names import argument_named

UNGROUNDED_ARGUMENT = Code("tool.ungrounded_argument", "critical", needs=("arguments",))


@check(UNGROUNDED_ARGUMENT, for_tools=lambda tool: tool.spec.grounded)
def grounded_arguments(facts: Facts, ledger: Ledger) -> None:
    for call in facts.calls.ruled:
        for name in call.spec.grounded:
            if not (values := argument_named(name, call.arguments).scalars()):
                continue
            is_invented, value = witnessed((each, negate(facts.provenance.grounds(each, call))) for each in values)
            if finding := ledger.check(UNGROUNDED_ARGUMENT, is_invented, call):
                finding.explain(
                    f"{call.name} was given {name}={facts.quote(value)}, which stands in no earlier user or system "
                    "message, observation or successful result. The agent may have made it up."
                )
