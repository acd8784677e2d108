"""Whether a result says that its own call failed. What a read returns may instead be about something that did."""

import re
from typing import Any, NamedTuple

from tracegrade_graders.base.values import Hidden, holds_mask, is_mask, scalars, unwrapped


class Failed(NamedTuple):
    """By what the tool does, which only a policy says. None where it is not plain."""

    if_read: bool | None
    if_write: bool | None


NO, PLAINLY, UNCLEAR = Failed(False, False), Failed(True, True), Failed(None, None)
_UNLESS_DATA = Failed(None, True)


def _spellings(*names: str) -> frozenset[str]:
    pascal = [name.title().replace("_", "") for name in names]
    return frozenset([*names, *pascal, *(name[0].lower() + name[1:] for name in pascal)])


_SUCCESS = _spellings("success", "ok", "succeeded", "successful", "is_success")
_ERROR_FLAGS = _spellings("is_error", "has_error")
_ERRORS = _spellings("error", "error_message")
_CODES = _spellings("status", "status_code", "http_status")
STATUS_KEYS = _CODES | _spellings("state", "outcome", "result", "type")
TIMED_OUT = _spellings("timed_out", "timeout")
_SIGNS = _SUCCESS | _ERROR_FLAGS | _ERRORS | STATUS_KEYS | {"errors"}
_MESSAGES = _spellings("message", "msg", "detail", "details", "content", "value", "body", "errors") | _ERRORS
_LESSER_ERRORS = _spellings("err", "exception", "error_code", "error_type", "errors")
REASONS = _MESSAGES | _LESSER_ERRORS | _spellings("reason", "failure_reason", "code", "description", "hint", "cause")
_ENVELOPE = _SIGNS | REASONS | _spellings("retryable", "retry_after", "request_id", "trace_id", "timestamp", "tool")
_WRAPPERS = _spellings("message", "msg", "detail", "content", "output", "text", "data", "response")
_BARE = _ENVELOPE | _WRAPPERS | TIMED_OUT
_FAILED = frozenset({"error", "errored", "error-text", "error-json", "fail", "failed", "failure", "timeout"})
_FAILED |= {"timed_out", "unauthorized", "forbidden", "rate_limited", "internal_error", "server_error"}
_FAILED |= {spelling for word in _FAILED for spelling in (word.upper(), word.title())}
_WENT_WELL = frozenset({"ok", "success", "succeeded", "created"})
_NO_ERROR = _WENT_WELL | {"0", "none", "null", "nil", "false", "n/a", "no error", "no_error"}
_HTTP_ERROR = re.compile(r"[45]\d\d")
_ID = re.compile(r"(?:^|_)(?i:id)$|[a-z]I[Dd]$")
_REPORTS_FAILURES = re.compile(r"(?i:fail|error|exception|status)|(?:^|[\W_])(?:logs?|state)(?:$|[\W_A-Z])|Logs?$")

_FRAMEWORK_SENTENCE = (
    r"error (?:executing|invoking|calling|running|in) (?:the )?(?:tool|function)|<tool_use_error>|mcp error -?\d"
    r"|(?:an error occurred|i encountered an error) while (?:\w+ ){1,3}(?:the )?tool"
    r"|error: [^\n]{0,300}\s+please fix your mistakes"
    r"|(?:the )?(?:tool|function)(?: call| execution)?(?: \S+)?(?: with id \S+)?"
    r" (?:failed|timed out|was (?:cancell?ed|interrupted|aborted))"
    r"|(?:the )?(?:tool|function) (?:call|execution|use)(?: was)? (?:denied|rejected|declined|not approved)"
    r"|the user (?:doesn't want to proceed with|(?:denied|rejected|declined) (?:the|this)) (?:this )?tool"
    r"|timed out after \d|\[request interrupted"
    r"|tool not found$|tool execution blocked by hook|tool '[^']+' has reached its (?:maximum )?usage limit"
    r"|i tried reusing the same input|i encountered an error:|you tried to use the tool "
    r"|error executing task with agent"
)
# Not "No error", "Logged error: ..." or "Marked as failed".
_SUBJECT = r"(?:(?!(?:no|none|nothing|not|never|without|as|to|0|set|sent) )(?:un[\w-]++|[\w-]++(?<!ed)) )"
_NO_FIGURE = r"(?! ?(?:0\b|\d+\.\d+%?$|none\b|null\b))"
_ERROR_SENTENCE = (
    rf"(?:(?-i:[\w.]*(?:Error|Exception|[a-z]Timeout))|{_SUBJECT}?error|exception)\**(?: code)?"
    rf"(?: [45]\d\d| \([45]\d\d\)| \[\w+\])?(?::{_NO_FIGURE}| - |[.!](?: |$)|$)"
    r"|(?-i:(?:[A-Z]\w*)?(?:Error|Exception|Timeout))\(|\[error\]|encountered (?:an )?error"
    rf"|(?:an? )?{_SUBJECT}?(?:error|exception) (?:has )?occurred|there was (?:an error|a problem) \w+ing"
    r"|error (?:while|when|during|(?!handling|reporting|logging|tracking|monitoring)\w+ing) |failed to "
)
_DOUBTFUL_SENTENCE = (
    rf"{_SUBJECT}{{0,4}}(?:(?:failed|timed out)(?:[:.,;!]|$| [-(]| (?:after|because|due|with|for|while) )"
    rf"|error:{_NO_FIGURE}|(?:is|temporarily|service) unavailable)"
    rf"|{_SUBJECT}{{0,2}}(?:failure|timeout)(?::(?! ?\d)|[.!]?$| after \d)|traceback \(most recent call last\)"
    r"|(?:i |we )?(?:unable to|could not|couldn't|cannot) (?!find|locate)|something went wrong|(?-i:ERROR |fatal: )"
    r"|error (?:in|from) [\w .-]{1,60}:|rate limit (?:exceeded|reached)|(?:unauthorized|forbidden)(?::|\.?$)"
    r"|(?:\w+ ){1,4}did(?: not|n't) (?:answer|respond|reply) (?:in time|within)"
    r"|(?:(?:the |this )?operation was|(?:tool )?execution(?: was)?) (?:cancell?ed|aborted|interrupted)\b(?! succ)"
    r"|\S+ is not a valid tool|(?:\w+ )?(?-i:E(?:CONN[A-Z]+|TIMEDOUT|PIPE|NOTFOUND|ACCES|HOSTUNREACH))\b"
    r"|(?:permission|access) denied|connection (?:refused|reset)|internal server error|http [45]\d\d\b"
    r"|[45]\d\d:? (?:bad |unauthorized|forbidden|not found|too many|internal |service |gateway )"
    r"|[45]\d\d (?:client|server) error"
)
# A look-up answers so, and a write refuses so.
_NEGATIVE_SENTENCE = rf"{_SUBJECT}{{0,3}}(?:not found|does not exist)\.?$|no such \w|invalid \w|insufficient \w"
_SENTENCE = re.compile(
    r"[^\w<\[]{0,8}(?:(?:sorry|oops)[,.!] )?"
    rf"(?:({_FRAMEWORK_SENTENCE})|({_ERROR_SENTENCE})|{_DOUBTFUL_SENTENCE}|({_NEGATIVE_SENTENCE}))",
    re.IGNORECASE,
)
_LONGEST_SENTENCE = 400
# A write may have been stopped so, or have put a thing into that state.
_STOPPED = re.compile(
    r"(?:cancell?ed|aborted|interrupted|denied|declined|rejected|refused)(?: by [\w ]{1,30})?\.?", re.I
)
_STOPS_THINGS = re.compile(r"cancel|abort|interrupt|deny|declin|reject|refus|void|revok|stop|undo", re.IGNORECASE)
_STOP_KEYS = STATUS_KEYS | _spellings(
    "cancelled", "canceled", "aborted", "interrupted", "denied", "declined", "rejected"
)
_EXIT_CODES = _spellings("exit_code", "return_code", "returncode")
_TELLING = _SIGNS | _STOP_KEYS | _EXIT_CODES


def reported_failure(result: Any, tool: str, arguments: Any) -> Failed:
    if isinstance(result, dict) and not _BARE.issuperset(result) and _TELLING.isdisjoint(result):
        return NO  # most results are records
    result = unwrapped(result)
    if isinstance(result, list):  # a tool that returns a list may return its error as one
        return _UNLESS_DATA if len(result) == 1 and _of_value(result[0], tool, arguments) == PLAINLY else NO
    failed = _of_value(result, tool, arguments)
    if failed is NO and isinstance(result, dict) and result.keys() <= _BARE and _is_only_error(result, tool, arguments):
        return _UNLESS_DATA
    if failed is NO and _may_be_stopped(result, tool, arguments):
        return Failed(False, None)
    if failed is NO and isinstance(result, dict) and any(map(result.get, _EXIT_CODES.intersection(result))):
        return Failed(None, False)  # the command ran, and may have written, but it vouches for nothing
    return failed


def _may_be_stopped(result: Any, tool: str, arguments: Any) -> bool:
    said = [result]
    if isinstance(result, dict):
        said = [key if result[key] is True else result[key] for key in _STOP_KEYS.intersection(result)]
    words = [word.lower() for word in said if type(word) is str and _STOPPED.fullmatch(word)]
    return bool(words) and not _STOPS_THINGS.search(tool) and set(map(_lower, scalars(arguments))).isdisjoint(words)


def _of_value(result: Any, tool: str, arguments: Any) -> Failed:
    if isinstance(result, dict):
        signs = [key for key in _SIGNS.intersection(result) if _is_sign(key, result[key])]
        return _of_object(result, signs, tool, arguments) if signs else NO
    return _of_text(result, tool, arguments) if isinstance(result, str) else NO


def _is_only_error(result: dict[str, Any], tool: str, arguments: Any) -> bool:
    """Signs that are too weak to count beside any data."""
    if _went_well(result):
        return False
    if "data" not in result and any(_holds_error(result[key]) for key in _LESSER_ERRORS.intersection(result)):
        return True
    if any(result[key] in (0, "0") for key in _SUCCESS.intersection(result)):
        return True
    if _is_set(result, TIMED_OUT) or (len(result) > 1 and _is_http_error(result.get("code"))):
        return True
    inner = (result[key] for key in _WRAPPERS.intersection(result))
    return any(
        _of_text(each, tool, arguments).if_read is not False
        if isinstance(each, str)
        else _of_value(each, tool, arguments) == PLAINLY
        for each in inner
    )


def _went_well(result: dict[str, Any]) -> bool:
    status = result.get("status")
    return (type(status) is str and status.lower() in _WENT_WELL) or _is_set(result, _SUCCESS)


def _is_set(result: dict[str, Any], flags: frozenset[str]) -> bool:
    return any(result[key] is True for key in flags.intersection(result))


def _is_http_error(value: Any) -> bool:
    return type(value) in (int, str) and _HTTP_ERROR.fullmatch(str(value)) is not None


def _holds_error(value: Any) -> bool:
    """Many APIs always fill the field, and a fraction in it is a measurement."""
    if isinstance(value, dict) and value:
        return not all(each is None or _lower(each) in _NO_ERROR or each == "" for each in value.values())
    return bool(value) and not isinstance(value, float) and not (type(value) is str and value.lower() in _NO_ERROR)


def _of_text(text: str, tool: str, arguments: Any) -> Failed:
    if not (opening := _SENTENCE.match(text[:_LONGEST_SENTENCE])):
        return NO
    if opening[1]:
        return PLAINLY
    if text in scalars(arguments):
        return NO
    is_one_sentence = len(text) <= _LONGEST_SENTENCE and "\n" not in text.strip()
    if opening[3]:
        return Failed(False, True) if is_one_sentence else NO
    return PLAINLY if opening[2] and is_one_sentence and not _REPORTS_FAILURES.search(tool) else _UNLESS_DATA


def _is_sign(key: str, value: Any) -> bool:
    if key in STATUS_KEYS:
        return (type(value) is str and (value in _FAILED or is_mask(value))) or (
            key in _CODES and _is_http_error(value)
        )
    if key in _SUCCESS:
        return value is False or value in ("false", "False") or is_mask(value)
    if key in _ERROR_FLAGS:
        return value is True or is_mask(value)
    return _holds_error(value) and (key != "errors" or isinstance(value, list))


def _of_object(result: dict[str, Any], signs: list[str], tool: str, arguments: Any) -> Failed:
    given = set(scalars(arguments))
    if isinstance(arguments, dict):  # a tool that is told to record a failure repeats it
        signs = [key for key in signs if not (key in arguments and arguments[key] == result[key])]
    others = {key: value for key, value in result.items() if key not in _ENVELOPE and any(scalars(value))}
    has_data = not all(given.issuperset(scalars(value)) for value in others.values())
    signs = [key for key in signs if not (has_data and key in ("errors", "type"))]
    if not (shown := {key for key in signs if not is_mask(result[key])}):
        return UNCLEAR if signs and not has_data else NO
    if shown & _ERROR_FLAGS:
        return PLAINLY
    if _went_well(result) and not shown & _SUCCESS:
        return UNCLEAR if shown & _ERRORS else Failed(False, None)
    is_record = has_data and any(key in STATUS_KEYS or _ID.search(key) for key in result.keys() - {"request_id"})
    if shown & _SUCCESS:
        return _UNLESS_DATA if is_record and not any(map(result.get, _ERRORS)) else PLAINLY
    if shown & _ERRORS:
        may_be_stored = is_record or (others and any(result[key] in ("failed", "FAILED") for key in shown))
        return _UNLESS_DATA if may_be_stored else PLAINLY
    return _of_status(result, [result[key] for key in shown], tool, arguments, bool(others), has_data)


def _of_status(
    result: dict[str, Any], statuses: list[Any], tool: str, arguments: Any, has_subject: bool, has_data: bool
) -> Failed:
    """A status is as often that of the thing which was read or written."""
    words = {status.lower() for status in statuses if isinstance(status, str) and not _is_http_error(status)}
    if has_data and words and not any(map(result.get, _MESSAGES)) and not holds_mask(result):
        if_read: bool | None = False if "error" not in words else None
    else:
        is_about_a_thing = has_data or (has_subject and "error" not in words) or _REPORTS_FAILURES.search(tool)
        if_read = None if is_about_a_thing or not words else True
    was_asked_for = any(word[:4] in tool.lower() or word in map(_lower, scalars(arguments)) for word in words)
    if was_asked_for or (words and isinstance(arguments, Hidden)):
        return Failed(if_read and None, None)
    return Failed(if_read, True)


def _lower(value: object) -> str:
    return str(value).lower()
