"""Joins the findings under a sub-agent's policy to those under its caller's, so that none stands twice."""

from collections.abc import Iterable

from tracegrade_schemas.verdict import Finding

_GRAVITY = {"warning": 0, "error": 1, "critical": 2}


def merged(findings: list[Finding], more: Iterable[tuple[Finding, str]]) -> list[Finding]:
    """Each of `more` comes with the words that say whose policy it was. Of two for one fault, the graver stays."""
    joined = list(findings)
    places = {_fault(finding): place for place, finding in enumerate(findings)}
    for finding, whose in more:
        said, finding.message = finding.message, f"{whose} {finding.message}"
        if (place := places.get(_fault(finding))) is None:
            joined.append(finding)
        elif _GRAVITY[finding.severity] > _GRAVITY[(first := joined[place]).severity]:
            joined[place] = finding
        elif finding.severity == first.severity:
            first.message += f" {whose.removesuffix(':')} too." if said in first.message else f" {finding.message}"
            first.span_ids = list(dict.fromkeys([*first.span_ids, *finding.span_ids]))
            first.other_turns = first.other_turns | finding.other_turns
    return joined


def without(findings: list[Finding], proven: list[Finding]) -> list[Finding]:
    """What one policy proves is no longer merely suspected under another."""
    faults = {_fault(finding) for finding in proven if finding.severity != "warning"}
    return [finding for finding in findings if _fault(finding) not in faults]


def _fault(finding: Finding) -> tuple[str, str]:
    return finding.code, finding.span_ids[0]
