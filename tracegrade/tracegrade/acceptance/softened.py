"""The findings that failed no run, because a rule was only tried or they were waived."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from pydantic import BaseModel

from tracegrade.acceptance.attempts import Attempt
from tracegrade.common.layout import Section
from tracegrade_schemas.dates import in_words
from tracegrade_schemas.verdict import Waived


class TriedRule(BaseModel):
    """In how many runs it had each result."""

    code: str
    fired: int = 0
    undecided: int = 0
    held: int = 0
    not_applied: int = 0


class WaivedCode(BaseModel):
    code: str
    waiver: Waived
    runs: int
    run_id: str
    """One of them."""


def tried_in(attempts: Iterable[Attempt]) -> list[TriedRule]:
    results: dict[str, Counter[str]] = defaultdict(Counter)
    for attempt in attempts:
        for code, result in attempt.tried.items():
            results[code][result] += 1
    return [TriedRule(code=code, **results[code]) for code in sorted(results)]


def waived_in(attempts: Iterable[Attempt]) -> list[WaivedCode]:
    found: dict[tuple[str, Waived], WaivedCode] = {}
    for attempt in attempts:
        for code, waiver in dict.fromkeys((each.code, each.waiver) for each in attempt.findings if each.waiver):
            if (code, waiver) not in found:
                found[code, waiver] = WaivedCode(code=code, waiver=waiver, runs=0, run_id=attempt.run_id)
            found[code, waiver].runs += 1
    return sorted(found.values(), key=lambda each: (-each.runs, each.code))


def softened_sections(tried: Sequence[TriedRule], waived: Sequence[WaivedCode]) -> list[Section]:
    counts = [[r.code, *(f"{n:,}" for n in (r.fired, r.undecided, r.held, r.not_applied))] for r in tried]
    waivers = [
        [w.code, f"{w.runs:,}", w.waiver.owner, in_words(w.waiver.expires), w.waiver.reason, w.run_id] for w in waived
    ]
    return [
        Section(
            title="Tried rules, in runs", header=["rule", "fired", "undecided", "held", "not applied"], rows=counts
        ),
        Section(title="Waived findings", header=["finding", "runs", "owner", "until", "reason", "run"], rows=waivers),
    ]
