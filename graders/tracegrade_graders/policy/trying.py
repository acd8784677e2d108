"""The rules that a policy tries: it reports them, and fails no run for them."""

from collections.abc import Iterable

from tracegrade_schemas.policy import Policy


def tried_codes(spec: Policy, codes: Iterable[str]) -> tuple[str, ...]:
    return tuple(code for code in codes if spec.severity.get(code.lower()) == "warning")
