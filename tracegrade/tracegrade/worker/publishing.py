"""When a verdict is published, and when it counts as a new one."""

import hashlib
from dataclasses import replace
from functools import lru_cache
from operator import attrgetter

import orjson

from tracegrade_graders import Run
from tracegrade_schemas.verdict import Effect, Verdict
from tracegrade_store.verdicts.run_states import Change, RunState
from tracegrade_store.verdicts.turns import StoredTurn, turn_row

ROOTLESS_PATIENCE = 20
_fields_of = attrgetter("__dict__")


def settles_ns_of(run: Run, settle: float, now_ns: int) -> int:
    wait = settle * (ROOTLESS_PATIENCE if run.root_missing else 1)
    return max([span.arrived_ns for span in run.spans], default=now_ns) + int(wait * 1e9)


def next_state(
    before: RunState | None,
    verdict: Verdict,
    effects: tuple[Effect, ...],
    received_ns: int,
    settles_ns: int,
    now_ns: int,
    turn: StoredTurn | None,
    edition: str,
    is_given_up: bool = False,
) -> Change:
    """PASS and FAIL are published at once. INCONCLUSIVE waits for `settles_ns`, unless it is already published."""
    conclusion = _conclusion(verdict)
    published_ns = before.published_ns if before and before.conclusion == conclusion else None
    pending = verdict.verdict == "INCONCLUSIVE" and published_ns is None and now_ns < settles_ns
    body = _as_json(verdict)
    after = RunState(
        run_id=verdict.run_id,
        revision=_revision(before, now_ns),
        state="pending" if pending else "published",
        result=verdict.verdict,
        trace_ids=tuple(verdict.trace_ids),
        digest=_digest((effects, pending and settles_ns, *([turn_row(turn)] if turn else [])), body),
        conclusion=conclusion,
        received_ns=before.received_ns if before else received_ns,
        published_ns=None if pending else published_ns or now_ns,
        settles_ns=settles_ns if pending else None,
        effects=effects,
        turn=turn,
        edition=edition,
        is_given_up=is_given_up,
    )
    return Change(before, after, verdict, body)


def retired(before: RunState, now_ns: int) -> Change:
    """For a run whose traces turned out to belong to another."""
    revision = _revision(before, now_ns)
    after = replace(
        before,
        revision=revision,
        state="retired",
        digest=0,
        conclusion=0,
        published_ns=None,
        settles_ns=None,
        effects=(),
        turn=None,
        edition="",
    )
    return Change(before, after, None, b"")


def _as_json(verdict: Verdict) -> bytes:
    try:
        return bytes(memoryview(orjson.dumps(verdict, default=_fields_of)))  # its own keeps kilobytes to spare
    except orjson.JSONEncodeError:  # the slower one also takes an integer of over 64 bits
        return verdict.model_dump_json().encode()


def _revision(before: RunState | None, now_ns: int) -> int:
    # The time of reading, so that of two workers the one that saw more wins; and rising even if the clock steps back.
    return max(now_ns, before.revision + 1 if before else 0)


def _conclusion(verdict: Verdict) -> int:
    """Leaves out steps and counts, or a failing run that is still going would add to its history with each span."""
    grader = verdict.grader_version, verdict.policy and verdict.policy.digest
    if not (verdict.findings or verdict.gaps):
        return _without_remarks(verdict.verdict, verdict.outcome, verdict.assurance, grader)
    findings = [(finding.code, finding.severity, finding.span_ids) for finding in verdict.findings]
    gaps = sorted({gap.code for gap in verdict.gaps})
    return _digest((verdict.verdict, verdict.outcome, verdict.assurance, findings, gaps, grader))


@lru_cache(maxsize=256)
def _without_remarks(result: str, outcome: str | None, assurance: str, grader: tuple[str, str | None]) -> int:
    return _digest((result, outcome, assurance, [], [], grader))


def _digest(value: object, text: bytes = b"") -> int:
    return int.from_bytes(hashlib.sha256(repr(value).encode() + text).digest()[:8])
