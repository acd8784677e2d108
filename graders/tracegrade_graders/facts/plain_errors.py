"""Errors that are uncertain only because a policy says that they may be timeouts."""

from tracegrade_graders.facts.call import Call
from tracegrade_graders.runs.call_status import error_texts
from tracegrade_graders.runs.error_causes import Cause, cause_of


def has_plain_error(write: Call) -> bool:
    """It failed, and no status, receipt or word tells of a timeout."""
    return write.reported_status == "error" and not write.receipt and _cause(write) is not Cause.NO_ANSWER


def says_it_failed(write: Call) -> bool:
    """The tool's own bare `success: false`, unlike a crash, is an answer that an agent may believe."""
    return _cause(write) is Cause.BARE_FAILURE


def _cause(write: Call) -> Cause:
    return cause_of(write.result.raw, error_texts(write.step.nodes), write.name, write.arguments.raw)
