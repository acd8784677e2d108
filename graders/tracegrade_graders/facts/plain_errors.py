"""Errors that are uncertain only because a policy says that they may be timeouts."""

from tracegrade_graders.facts.call import Call
from tracegrade_graders.runs.call_status import error_texts
from tracegrade_graders.runs.error_causes import Cause, cause_of


def has_plain_error(write: Call) -> bool:
    """It failed, and no status, receipt or word tells of a timeout."""
    if write.reported_status != "error" or write.receipt:
        return False
    cause = cause_of(write.result.raw, error_texts(write.step.nodes), write.name, write.arguments.raw)
    return cause is not Cause.NO_ANSWER
