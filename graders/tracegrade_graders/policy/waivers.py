"""A policy's waivers, checked against the findings that there are."""

from collections.abc import Collection, Sequence

from tracegrade_graders.base.name_patterns import fitting
from tracegrade_graders.policy.compiling import RuleError, nearest_name
from tracegrade_schemas.waivers import Waiver


def check_waivers(waivers: Sequence[Waiver], codes: Collection[str]) -> None:
    """`codes` are in lower case."""
    for index, waiver in enumerate(waivers):
        path = ("waivers", index, "code")
        for code in waiver.code:
            if code.startswith("evidence."):
                hint = "emit what is missing, or ask for less under `evidence`"
                raise RuleError(path, f"`{code}` is missing evidence, and only a finding can be waived", hint)
            if not fitting(codes, code):
                whole = next((each for each in sorted(codes) if each.partition(".")[2] == code), code)
                raise RuleError(path, f"unknown finding `{code}`", nearest_name(whole, codes))
