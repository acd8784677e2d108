"""A tool's own arguments and result, out of the Python reprs and envelopes that they travel in."""

import ast
import re
import warnings
from typing import Any

from tracegrade_graders.base.values import Hidden, How, structured

LONGEST_REPR = 1_000_000
_OPENS_REPR = re.compile(r"[\[{]+'")
_CUT_OBJECT_REPR = re.compile(r"[A-Z]\w*\(\w+=.*(?:\.\.\.|…)", re.DOTALL)
_MCP_KEYS = {"content", "isError", "is_error", "structuredContent", "structured_content", "_meta", "meta", "resultType"}
_BLOCK_KEYS = {"type", "text", "annotations", "_meta", "meta", "id"}

warnings.filterwarnings("ignore", module="<repr>")  # the parser remarks on odd escapes in span content


def payload(value: Any) -> Any:
    """As `structured`, and the repr of a dict or list gives what its JSON would."""
    return from_repr(value) if isinstance(value := structured(value), str) else value


def from_repr(value: str) -> Any:
    if _CUT_OBJECT_REPR.fullmatch(value):
        return Hidden(How.CUT, value)
    if not _OPENS_REPR.match(value):
        return value
    if len(value) > LONGEST_REPR:
        return Hidden(How.LONG_REPR, value)
    try:
        return _literal(ast.parse(value, "<repr>", "eval").body)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return Hidden(How.BAD_REPR, value)


def constructed(text: str, name: str) -> list[dict[str, Any]]:
    """The named fields in the repr of an object of this class, or of a sequence of them. Empty if it is unreadable."""
    try:
        whole = ast.parse(text if len(text) <= LONGEST_REPR else "", "<repr>", "eval").body
        return [
            {field.arg: _literal(field.value) for field in item.keywords if field.arg}
            for item in (whole.elts if isinstance(whole, ast.Tuple | ast.List) else [whole])
            if isinstance(item, ast.Call) and isinstance(item.func, ast.Name) and item.func.id == name
        ]
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return []


def _literal(node: ast.expr) -> Any:
    """Nothing is evaluated: whatever JSON has no form for stays as its text."""
    match node:
        case ast.Dict():
            return {str(_literal(key)): _literal(item) for key, item in zip(node.keys, node.values, strict=True) if key}
        case ast.List() | ast.Tuple() | ast.Set():
            return [_literal(item) for item in node.elts]
        case ast.Constant(value=str(text)):
            return text.encode(errors="backslashreplace").decode()  # a repr can spell half a surrogate pair
        case ast.Constant(value=int() | float() | None):
            return node.value
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int(size) | float(size))):
            return -size
    return ast.unparse(node)


def tool_result(value: Any) -> Any:
    """What the tool returned. An MCP envelope that reports an error is kept, since it is what says so."""
    result = structured(value)
    if isinstance(result, dict) and "content" not in result and "text" not in result:
        return result
    result = from_repr(result) if isinstance(result, str) else result
    if isinstance(result, dict) and isinstance(result.get("content"), list) and result.keys() <= _MCP_KEYS:
        if result.get("isError") is True or result.get("is_error") is True:
            return result | {"isError": True}
        content = result.get("structuredContent") or result.get("structured_content")
        shown = _from_blocks(result["content"], result)
        if not isinstance(content, dict) or content.keys() == {"result"}:  # servers wrap a bare value in `result`
            return shown
        # Text that says something else is kept: the model may have read it.
        return content if shown == content or not result["content"] else {"content": result["content"]} | content
    return _from_blocks(result if isinstance(result, list) else [result], result)


def _from_blocks(blocks: list[Any], otherwise: Any) -> Any:
    if not blocks or not all(isinstance(b, dict) and b.get("type") == "text" and "text" in b for b in blocks):
        return otherwise
    if not all(block.keys() <= _BLOCK_KEYS for block in blocks):
        return otherwise
    values = [payload(block["text"]) for block in blocks]
    if len(values) == 1:
        return values[0]
    return Hidden(How.CUT, str(blocks)) if any(isinstance(value, Hidden) for value in values) else values
