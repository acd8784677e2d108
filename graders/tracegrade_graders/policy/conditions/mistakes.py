"""Mistakes that CEL compiles, although they leave a condition undecided, or the same, for every run."""

from tracegrade_graders.policy.conditions import library
from tracegrade_graders.policy.conditions.library import ConditionError, Failure, Recipe
from tracegrade_graders.policy.conditions.syntax import Call, Constant, Node, Variable, walk

_SOME_TIME = Recipe("timestamp(0)")


def refuse_mistakes(tree: Node) -> None:
    for node in walk(tree):
        if isinstance(node, Call) and (mistake := _mistake_in(node)):
            raise ConditionError(mistake)


def _mistake_in(call: Call) -> str | None:
    def fails(*arguments: object) -> bool:
        return isinstance(library.apply(call.function, list(arguments), is_method=call.is_method), Failure)

    match call.function, call.arguments:
        case "matches", (_, Constant(str(text))) if fails("", text):
            return f"`{text}` is no RE2 pattern, which has no look-around or back-references"
        case "duration", (Constant(str(text)),) if fails(text):
            return f"`{text}` is no duration; write it in h, m or s, such as 24h"
        case "timestamp", (Constant(str(text)),) if fails(text):
            return f"`{text}` is no timestamp; write it like 2027-03-01T09:00:00Z"
        case getter, (_, Constant(str(text))) if getter.startswith("get") and fails(_SOME_TIME, text):
            return f"`{text}` is no time zone, such as Europe/Berlin"
        case "_[_]", (Variable("calls" | "messages" as name), Constant(str(field))):
            return f"`{name}` is a list, so it has no field `{field}`"
        case "@in", (Constant(str(text)), Variable("calls")):
            return f'`calls` holds no texts; write calls.exists(c, c.name == "{text}")'
    return None
