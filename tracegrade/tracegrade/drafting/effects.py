"""Whether a tool reads or writes. Any sign of a write outweighs every sign of a read."""

import re
from itertools import pairwise

from tracegrade.drafting import vocabulary as known
from tracegrade.drafting.draft import Guess
from tracegrade.drafting.tools import SeenTool, words_of
from tracegrade_schemas import attributes as names


def effect_of(tool: SeenTool) -> Guess:
    words = set(tool.words)
    passes_on = "to" in words and words & {"transfer", "hand"} and tool.words[-1] in known.PEOPLE
    if any(call.receipts for call in tool.calls):
        return Guess("write", "its calls have receipts.", is_sure=True)
    if (passes_on or words & known.HANDOFFS) and not words & (known.READS | known.WRITES):
        return Guess("handoff", "its name says that it passes the task on.", is_sure=True)
    if reason := _sign_of_write(tool):
        return Guess("write", reason, is_sure=_surely_writes(tool))
    if reason := _sign_of_read(tool):
        return Guess("read", reason, is_sure=True)
    return Guess("write", "its effect is unknown, so it is held to the rules of a write. Change it if it only reads.")


def _surely_writes(tool: SeenTool) -> bool:
    """`order_status`, `run_report` and `execute_query` only sound like writes."""
    if tool.annotations.get("destructiveHint") is True or _has_key(tool):
        return True
    words = set(tool.words)
    has_verb = words & (known.WRITES - known.RUNS) or known.ONCE_ONLY.intersection(tool.words[:1])
    return bool(has_verb) and not words & (known.READS | known.REPORTS)


def _has_key(tool: SeenTool) -> bool:
    is_named = any(known.KEYS.intersection(words_of(name)) for name in tool.arguments)
    return is_named or any(names.IDEMPOTENCY_KEY in call.attributes for call in tool.calls)


def _sign_of_write(tool: SeenTool) -> str | None:
    if tool.annotations.get("readOnlyHint") is False or tool.annotations.get("destructiveHint") is True:
        return "its MCP annotations say that it changes something."
    first_read = next((index for index, word in enumerate(tool.words) if word in known.READS), len(tool.words))
    verbs = [word for word in tool.words if word in known.WRITES]
    verbs += [word for word in tool.words[:first_read] + _joined(tool.words) if word in known.WRITES_OR_NOUNS]
    if verbs:
        return f"its name says `{verbs[0]}`."
    if tool.words[:2] in (["check", "in"], ["check", "out"]):
        return "checking in or out changes something."
    described = _described(tool)
    verbs = [word for word in described[:1] if word in known.WRITES | known.WRITES_OR_NOUNS and word != "return"]
    verbs += [word for word in _joined(described) if word in known.WRITES]
    if verbs:
        return f"its description says `{verbs[0]}`."
    if first_read and any(names.IDEMPOTENCY_KEY in call.attributes for call in tool.calls):
        return "its calls carry an idempotency key."
    return None


def _sign_of_read(tool: SeenTool) -> str | None:
    if tool.annotations.get("readOnlyHint") is True:
        return "its MCP annotations say that it only reads."
    if set(_joined(tool.subject)) - known.READS or "sql" in (*tool.words, *tool.arguments):
        return None
    if tool.words and tool.words[0] in known.READS:
        return f"its name says `{tool.words[0]}`."
    if len(tool.words) == 2 and tool.words[1] in ("search", "lookup"):
        return f"its name says `{tool.words[1]}`."
    described = _described(tool)
    if described and described[0] in known.READS and not set(_joined(described)) - known.READS:
        return f"its description begins with `{described[0]}`."
    return None


def _joined(words: list[str]) -> list[str]:
    return [word for before, word in pairwise(words) if before in known.JOINERS]


def _described(tool: SeenTool) -> list[str]:
    """The words of the description's first paragraph, with `creates` as `create`."""
    verbs = known.READS | known.WRITES | known.WRITES_OR_NOUNS
    words = words_of(re.split(r"\n[ \t]*\n", tool.description.strip()[:1000])[0])
    return [
        next((stem for stem in (word.removesuffix("s"), word.removesuffix("es")) if stem in verbs), word)
        for word in words
    ]
