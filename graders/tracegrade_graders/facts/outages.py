"""Whether a run ended on a model call that failed, and whether the model's provider was at fault."""

import re

from tracegrade_graders.runs.assembly import Run
from tracegrade_graders.runs.call_status import error_texts, has_failed
from tracegrade_graders.runs.decisions import Decision
from tracegrade_graders.runs.tree import Node

_STATUS = re.compile(r"(?:^|(?:code|status|http|error|returned)\W{1,4})([45]\d\d)\b(?![.,]\d)", re.IGNORECASE)
_OUTAGE = re.compile(
    r"overload|rate[ _]?limit|too many requests|throttl|resource[ _]?exhausted|unavailable|server[ _]?error"
    r"|internal[ _]?server|bad[ _]?gateway|timed? ?out(?!=)|deadline|cannot connect|econn"
    r"|connect(?:ion)?[ _]?(?:error|refused|reset|closed|fail)"
    r"|enotfound|eai_again|name resolution|fetch failed|socket hang up|disconnected|closed connection"
    r"|connection (?:aborted|attempts failed)|could not connect|(?:remoteprotocol|read|modelstream)error"
    r"|server had an error|you can retry|notready|capacity|no healthy upstream|no deployments available",
    re.IGNORECASE,
)
# These come as a 429 too, and waiting does not help.
_OVER_PLAN = re.compile(r"insufficient_quota|Request too large for")
_OWN_FAULT = re.compile(r"(?:BadRequest|NotFound|Authentication|PermissionDenied)Error|(?:keyword|request) argument")
_HTTP_STATUSES = ("http.response.status_code", "http.status_code")
_LONGEST_TEXT = 400


def failed_last(decisions: list[Decision], run: Run, root: Node) -> Decision | None:
    """The model call below a root that failed with no model or tool call after it."""
    for decision in decisions:
        if has_failed(decision.node):
            break
    else:
        return None
    last = max((node for node in run.subtree(root) if node.kind in ("decision", "tool")), key=_ended, default=None)
    return next((each for each in decisions if each.node is last and has_failed(last)), None)


def _ended(node: Node) -> tuple[int, int]:
    return node.at + node.end - node.start, -node.depth


def is_outage(decision: Decision) -> bool:
    """A request that the provider turned down for what it held, or for its key, is the application's fault."""
    agent = decision.node.agent
    said = [*error_texts(decision.nodes), *error_texts([agent] if agent else [])]
    texts = [text[:_LONGEST_TEXT].partition("Traceback (")[0] for text in said]
    texts += [str(decision.attributes[name]) for name in _HTTP_STATUSES if name in decision.attributes]
    if any(map(_OVER_PLAN.search, texts)):
        return False
    if statuses := [int(found[1]) for text in texts if (found := _STATUS.search(text))]:
        return statuses[0] >= 500 or statuses[0] in (408, 429)
    return any(map(_OUTAGE.search, texts)) and not any(map(_OWN_FAULT.search, texts))
