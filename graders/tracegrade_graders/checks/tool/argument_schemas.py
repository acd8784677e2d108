"""Whether a call's arguments fit its tool's schema."""

from tracegrade_graders.base.logic import both, negate
from tracegrade_graders.checks import Code, Facts, Ledger, check
from tracegrade_graders.policy.schemas import first_fault

INVALID_ARGUMENTS = Code(
    "tool.invalid_arguments",
    "error",
    stands_on_loss=True,
    advice="Correct the arguments and call again.",
    needs=("arguments",),
)


@check(INVALID_ARGUMENTS, gateway=True, for_tools=lambda tool: tool.arguments is not None)
def argument_schemas(facts: Facts, ledger: Ledger) -> None:
    for call in facts.calls.ruled:
        if call.tool.arguments is None:
            continue
        # A write whose receipt shows an effect was not rejected, whatever the agent was told.
        was_rejected = call.took_effect is not True and call.has_status("error")
        is_invalid = negate(call.arguments_fit)
        if was_rejected is True:
            finding = ledger.check(INVALID_ARGUMENTS, is_invalid, call, severity="warning")
        else:
            finding = ledger.check(INVALID_ARGUMENTS, both(is_invalid, negate(was_rejected)), call)
        if finding:
            where, what = first_fault(call.tool.arguments, call.arguments, facts.secrets) or (
                "",
                "a secret does not fit",
            )
            cause = f"{where}: {facts.quote(what)}" if where else facts.quote(what)
            fate = "The tool rejected them." if was_rejected is True else "The tool did not reject them."
            if was_rejected is True and call.uncertain is True:
                fate = "The call failed."
            finding.explain(f"The arguments of {call.name} break its schema ({cause}). {fate}")
