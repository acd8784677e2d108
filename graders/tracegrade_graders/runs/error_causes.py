"""What an error says of its cause, and so of whether the call may have done its work."""

import re
from collections.abc import Iterable, Iterator
from enum import Enum, auto
from itertools import islice
from typing import Any

from tracegrade_graders.base.values import Hidden, holds_mask, scalars, unpacked, unwrapped
from tracegrade_graders.runs.reported_failures import REASONS, STATUS_KEYS, TIMED_OUT, reported_failure


class Cause(Enum):
    NO_ANSWER = auto()
    """A timeout, a cancellation, a broken connection, or word that some or all of the work may be done."""
    UNSTATED = auto()
    """It says nothing, or names a fault that can strike after the work is done."""
    BARE_FAILURE = auto()
    """The tool itself answers that it failed, as with `success: false`, and says no more."""
    REFUSAL = auto()
    UNCLEAR = auto()
    """It gives a reason that is not known for either."""
    HIDDEN = auto()


# Whole names only: `OrderCancelledError` is a refusal.
CUT_OFF_TYPES = (
    r"(?:Task|Operation|Run)?Cancell?(?:ed|ation)(?:Error|Exception)|(?:APIUser)?AbortError|ABORT_ERR|KeyboardInterrupt"
    r"|SystemExit|GeneratorExit|InterruptedException|Connection(?:Reset|Aborted|Closed)Error|BrokenPipeError"
    r"|ECONNRESET|ECONNABORTED|EPIPE|UND_ERR_SOCKET|RemoteDisconnected|ServerDisconnectedError|RemoteProtocolError"
    r"|ReadError|IncompleteRead|ChunkedEncodingError|ClientPayloadError|SSLEOFError|(?:Closed|Broken)ResourceError"
    r"|NoHttpResponseException|APIConnectionError"
)
_CUT_OFF_TYPE = re.compile(rf"\b(?:{CUT_OFF_TYPES})\b")
# The patterns below read lower case, with `ReadTimeout` and `READ_TIMEOUT` as two words.
_WORD_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z])|_")
_TIMED_OUT = (
    r"(?<!session )(?<!session has )(?<!token )(?<!lock )(?<!lock wait )(?<!approval )(?<!invalid )(?<!argument: )"
    r"(?<!argument ')(?<!parameter ')(?<![/-])(?:\b|\be(?:socket)?)timed?[ -]?out\b"
    r"(?!=|\.\w|'? (?:must|should|cannot|value|parameter|argument|option|is ))"
    r"|(?<!refund )(?<!return )(?<!cancellation )deadline (?:of \S+ |was )?(?:exceeded|expired)"
    r"|\b(?:execution|timer) expired|time limit (?:\w+ ){0,3}(?:exceeded|reached)"
    r"|exceeded (?:(?:the|its|max|maximum|allowed|time|limit|of) ){0,6}(?:time limit|[\d.]+[ -]?(?:m?s|seconds?)\b)"
    r"|max\w{0,4} (?:execution|wait|run) time|took too long|(?:gave up|stopped) waiting"
    r"|(?:^|code|status|http|error|many)\W{0,3}5[02]4\b(?![.,]\d| is)"
    r"|(?:not|n't|failed to) (?:answer|respond|reply)(?:ing)?(?: in time| within| after \d|\W*$)"
    r"|\bno (?:answer|response|reply|confirmation) (?:from|within|in time|after \d|(?:was )?received)"
)
_BROKE = (
    r"connection (?:was |is |has been )?(?:forcibly )?(?:reset|closed|aborted|lost|dropped|broke|terminat)"
    r"|(?:closed|lost|terminating) (?:the )?connection|(?:server|remote|client) disconnected|broken pipe|socket hang up"
    r"|(?:other side|socket|stream|transport) closed|premature close|ended prematurely|server has gone away|empty reply"
    r"|unexpected eof(?! while)|eof detected|(?<= )eof$|session terminated|type error: terminated"
)
_CANCELLED = (
    r"\b(?:tool|call|execution|operation|context|(?:^|the |http |: )request|a task)(?: \S+ with id \S+)? (?:was )?"
    r"(?:interrupted|aborted|cancell?ed(?! by (?!(?:the )?client)))"
    r"|^(?:error: )?(?:cancell?ed|aborted|interrupted)(?: by user)?\W*$"
    r"|aborted a request|signal is aborted|cancel scope"
)
_UNKNOWN_OUTCOME = (
    r"(?:outcome|status|result) (?:is )?(?:unknown|uncertain|cannot be determined)|(?:confirm|determine|tell) whether"
    r"|\b(?:may|might) (?:or may not )?(?:already |still )?have (?:already )?"
    r"(?:succeeded|gone through|been (?:made|processed|applied|written|created|sent|charged|committed))"
    r"|(?<!not )(?<!not be )\b(?:created|issued|sent|saved|charged|succeeded|processed),? but\b"
    r"|\bonly \d+ of \d+ (?:\w+ )?(?:was|were) \w+ed\b"
    r"|output (?:validation|schema)|invalid structured content"  # as MCP says it, once the tool has run
)
_NO_ANSWER = re.compile(f"{_TIMED_OUT}|{_BROKE}|{_CANCELLED}|{_UNKNOWN_OUTCOME}", re.MULTILINE)
_FAULT = re.compile(
    r"(?m)(?:^|code|status|http|error)\W{0,3}5\d\d\b"
    r"|\b(?:internal|unexpected (?!keyword)|unknown (?:error|reason)|went wrong"
    r"|(?:service|temporarily) (?:\w+ ){0,2}(?:un|not )available|try again later|right now|at this time"
    r"|upstream|gateway|backend|server|database|network|socket|retries|retry limit|recursion|memory|allowed tokens"
    r"|connect|econn|timed? ?out|response|json|pars(?:e|ing)|decod|serializ|redacted|invalid (?:literal|status line)"
    r"|(?:key|index|attribute|type|runtime|assertion) error|(?:os|io|ssl)error|null pointer"
    r"|be (?:determined|confirmed|reached)|being processed|in.progress|partial"
    r"|errors? for (?:\w+ ){0,3}(?:result|output))"
)
_REFUSAL = re.compile(
    r"(?m)\b(?:outside|already|insufficient|invalid|ineligible|exceed|expired|denied|declined|rejected|refused"
    r"|forbidden|unauthori[sz]ed|prohibited|required|must|missing|unsupported|non-?refundable|duplicate|frozen"
    r"|suspended|validation|violates|no such|no longer|out of stock|sold out|bad request|unprocessable"
    r"|too (?:late|early|old|large|high|low|many|long|short)|(?:greater|more|less|older) than"
    r"|(?:can ?not|can't) be|only|(?:over|above|below|past) the|(?:is|was|has) (?:closed|locked|blocked|ended|passed)"
    r"|(?:not|n't) (?:\w+ )?(?:allowed|permitted|eligible|found|available|authori[sz]ed|valid|enough|exist|match"
    r"|supported|refundable|verified|approved))"
    r"|(?:^|code|status|http|error)\W{0,3}4(?:0[0-5]|22|29)\b"
)
# As in "Payment recorded. The email was rejected": one clause reports a deed, and another follows.
_DEED = re.compile(
    r"\b(?:recorded|made|paid|charged|completed|created|issued|sent|saved|booked|refunded|processed|succeeded)\b"
)
_NOT_THIS_CALLS = re.compile(r"\b(?:no|not|nothing|never|cannot|be|already|only|is|are|ago|previously)\b|n't")
_CLAUSE_END = re.compile(r"[.;,]\s+|\n|\b(?:but|however|though|although)\b")
_SAYS_NOTHING = re.compile(
    r"\b(?:\w*error|\w*exception|fail\w*|occurred|while|running|executing|invoking|calling|execution|tool|function"
    r"|call|operation|request|the|an?|to|in|was|has|please|fix|your|mistakes|try|again|and|sorry|could|not|unable|be"
    r"|process\w*|complete\w*|perform\w*|action|false|non|fatal)\b|[\W\d]+"
)
_TRACEBACK = "Traceback (most recent call last)"
# How Java, Node, gRPC and Stripe go on to say what lay behind an error.
_UNDERLYING = re.compile(r"\n[ \t]{0,8}((?:Caused by|\[cause\]|status =|\(Network error).*)")
_URL = re.compile(r"(?:https?://|url: /)\S*")
_SAYS_WHY = REASONS | STATUS_KEYS
_MOST_TEXTS, _LONGEST_TEXT, _LONGEST_HEADLINE = 16, 20_000, 400


def cause_of(result: Any, raised: Iterable[str], tool: str, arguments: Any) -> Cause:
    """`raised` is what the call's spans say of the error."""
    answer, raised = unwrapped(result), [*islice(raised, _MOST_TEXTS)]
    texts = [*islice(_texts_in(answer), _MOST_TEXTS), *raised]
    text = "\n".join(map(_headline, texts))
    is_hidden = isinstance(result, Hidden) or holds_mask(text)
    for echo in sorted({each for each in (tool, *scalars(arguments)) if isinstance(each, str)}, key=_longest):
        if len(echo) > 3 and echo != text:  # a plain word may as well be the error's own: "connection closed"
            text = text.replace(f"'{echo}'" if echo.isalpha() and echo.islower() else echo, " ")
    if _CUT_OFF_TYPE.search(text) or _NO_ANSWER.search(text := _WORD_BREAK.sub(" ", _URL.sub("", text)).lower()):
        return Cause.NO_ANSWER
    if is_hidden:
        return Cause.HIDDEN
    is_fault, is_refusal = _FAULT.search(text), _REFUSAL.search(text.replace("connection refused", ""))
    if is_refusal and _tells_of_work(text):
        return Cause.UNSTATED
    if is_fault or is_refusal:
        return Cause.UNCLEAR if is_fault and is_refusal else Cause.UNSTATED if is_fault else Cause.REFUSAL
    words = set(_SAYS_NOTHING.sub(" ", text).split()) - set(tool.lower().split("_"))
    if len(words) > 1 or not text.isascii():
        return Cause.UNCLEAR
    is_own_word = isinstance(answer, dict) and not raised and "error" not in answer and "error" not in text
    return Cause.BARE_FAILURE if is_own_word and reported_failure(result, tool, arguments).if_write else Cause.UNSTATED


def _tells_of_work(text: str) -> bool:
    clauses = _CLAUSE_END.split(text.strip())[:-1]
    return any(_DEED.search(clause) and not _NOT_THIS_CALLS.search(clause) for clause in clauses)


def _longest(text: str) -> tuple[int, str]:
    return -len(text), text


def _texts_in(result: Any) -> Iterator[str]:
    """An error's text may itself be JSON, as in an MCP content block."""
    return (str(text) for each in _reasons_in(result) for text in _reasons_in(unpacked(each)) if text != "text")


def _reasons_in(result: Any) -> Iterator[str | int | float]:
    if not isinstance(result, dict):
        return scalars(result)
    fields = [*result.items(), *(data.items() if isinstance(data := result.get("data"), dict) else ())]
    flags = [key for key, value in fields if key in TIMED_OUT and value is True]
    return scalars([flags, [value for key, value in fields if key in _SAYS_WHY]])


def _headline(text: str) -> str:
    """What follows it, such as a command's output or a stack, may be about anything."""
    if text.startswith(_TRACEBACK):
        return text.rstrip().rpartition("\n")[2][:_LONGEST_HEADLINE]
    text = text[:_LONGEST_TEXT].partition(_TRACEBACK)[0].strip()
    first, _, rest = text.partition("\n")
    if first.endswith((":", "{")):
        first += " " + (rest.lstrip().partition("\n")[0] if first.endswith(":") else rest)
    if len(first) > 2 * _LONGEST_HEADLINE:  # a wrapper quotes the arguments, and then gives the reason
        first = f"{first[:_LONGEST_HEADLINE]} {first[-_LONGEST_HEADLINE:]}"
    return "\n".join([first, *(line[:_LONGEST_HEADLINE] for line in _UNDERLYING.findall(text)[-2:])])


def says_not_found(result: Any) -> bool:
    """A look-up may report an absent record as its own failure."""
    text = " ".join(map(_headline, islice(_texts_in(unwrapped(result)), _MOST_TEXTS)))
    return re.search(r"(?i)not[ _]?found|\bno (?:such|match|\w+ found)|not exist|\b404\b", text) is not None
