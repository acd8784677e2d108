"""Credentials that have no form of their own, and are told by the name that they stand under.

Such a value is hidden, but it is no leaked secret: a login tool takes a password.
"""

import re
from collections.abc import Iterator
from heapq import merge

from tracegrade_schemas.secrets import TOKEN

# Each is the end of a name, in any letter case: `password` covers `DB_PASSWORD` and `newPassword`.
_SURE = (
    r"pass(?:word|wd|phrase|code)(?:[-_.]?(?:confirm(?:ation)?|repeat|again|[12]))?"
    r"|[;_]pwd|secret|(?:api|secret|private|access|account|signing|encryption|master)[-_.]?key"
    r"|(?:access|refresh|auth|session|security|bearer|api|bot|private)[-_.]?token"
)
_COOKIE = r"cookies?"
# These also name a coin, a decision or a word of a text, so the value must look made by a machine.
_DOUBTFUL = r"token|authorization|credentials?|subscription[-_]key|[?&]sig|x-(?:amz|goog)-signature"
SURE_NAMES, NAMES = f"(?i:{_SURE})", f"(?i:{_SURE}|{_COOKIE}|{_DOUBTFUL})"

_NAME = re.compile(rf"(?:(?P<sure>{_SURE})|(?P<cookie>{_COOKIE})|{_DOUBTFUL})\Z", re.IGNORECASE | re.ASCII)
_LONGEST_NAME, _MOST_READ_AGAIN = 24, 200
# Tokens that open nothing, and that graders follow from one call to the next.
_HANDLE = re.compile(
    r"(?:first|page|next|pagination|continuation|cursor|sync|idempotency|client|request|approval|confirm(?:ation)?)"
    r"[-_.]?token\Z",
    re.IGNORECASE,
)
_MACHINE_MADE = re.compile(
    r"(?:[A-Za-z]{1,16} )?(?!0x|\d.{0,4}\.|[-.\d]+\Z)(?=\D*\d|[^a-z]*[a-z][^A-Z]*[A-Z])[!-~]{16,}"
)
_STANDS_FOR_ONE = re.compile(
    r"(?i:true|false|null|none|nil|undefined|str|string|required|optional)|\W*"
    r"|\$\{[^}]*\}+|\$[A-Z_]+|\{\{[^}]*\}\}|\{\w*\}|<[\w -]*>|%s"
    r"|(?i:[\[<_]+(?:redacted|masked|elided|scrubbed)[^\]>]*[\]>_])",
    re.ASCII,
)

_ASSIGNMENT = re.compile(
    rf"{TOKEN}|"  # whose label would read as a name
    rf"""{NAMES}(?P<sign>(?:\\*+["']\]?)?[ \t]*+(?::=|=>|[:=])[ \t]*+|\\*+["'], ?\\*+["']value\\*+["']: ?"""
    # In a URL that is another's parameter, and in an element of XML.
    rf"|%3[Dd]|>(?=[^<\s]{{1,200}}</[\w:.-]{{0,32}}{NAMES}>)"
    # In a sentence, only what is quoted or has a digit: `my password is too short` tells none.
    r"""|(?<=(?i:password)) (?:is|to):? (?=\\*+["']|(?=\S{6})\S{0,32}\d))""",
    re.ASCII,
)
# A quoted value ends at a quote that is escaped as often as its first, or where the text was cut.
_QUOTED = re.compile(r"""\[?[bf]?(?P<quote>\\*+["'])(?P<value>[^\n]*?)(?:(?<!\\)(?P=quote)|\n|\Z)""")
_WORD = re.compile(r"""(?P<value>[^\s"'\\&;<>]+)""")
_HEADER = re.compile(r"""(?P<value>(?:[A-Za-z]{1,16} )?[^\s"'\\;]*(?:; ?[\w.-]{1,64}=[^\s"'\\;]*)*)""", re.ASCII)
_CODE = re.compile(r"[A-Za-z_.]*(?:[(\[{].*|[,)]+:?)|[a-z_]+\.[A-Za-z_.]+|=.*")
_PLAIN_WORD = re.compile(r"[A-Za-z_]+[.,:!?]?")
_LINE_START = re.compile(r"(?:\A|\n|\\n)[ \t]*[\w.-]*\Z")
_LINE_END = re.compile(r"[ \t\r]{0,8}(?:\Z|\n|\\+[nr])")
_FLAG = rf"--[a-z-]{{0,24}}(?i:{_SURE}|token) "
_CURL_USER = r"""curl [^\n|;]{0,200}?(?:-u ?|--user[ =])\\*["']?[^\s:"']{1,64}:"""
_IN_COMMAND = re.compile(
    rf"""(?:(?P<flag>{_FLAG})|{_CURL_USER})(?P<quote>\\*["'])?(?P<value>[^\s"'\\;|<>-][^\s"'\\;|]*)"""
)
_BRACED = re.compile(r"(?i:;\s?(?:pwd|password))=\{(?P<value>[^{}\n]{1,128})\}")  # as ODBC quotes

_LONG = r"(?:[!#-/:-~][!#-~]{5}|\d[!#-\-/-~]{5})[!#-~]{10}"  # and no decimal number
HINT = (
    rf"""(?i:{_SURE}|{_COOKIE})(?:(?:["']\]?)?\s*[:=]\s*[^\s{{]|["'],\s*["']value["'])"""
    rf"""|(?i:{_DOUBTFUL})(?:(?:["']\]?)?\s*[:=][\s=>\["']*(?:[A-Za-z]+ )?{_LONG}|["'],\s*["']value["'])"""
    r"""|(?i:password) (?:is|to):? (?:["']|\S*\d)"""
    rf"|{NAMES}(?:%3[Dd]|>[^<\s]+</)"
    r"|(?i:pwd|password)=\{"
    rf"|{_FLAG}|curl [^\n|;]*(?:-u|--user)"
)
"""RE2, for a quick search: any text in which a credential stands after its name matches."""


def names_credential(name: str) -> bool:
    return _NAME.search(name[-_LONGEST_NAME:]) is not None


def is_credential(name: str, value: str) -> bool:
    name = name[-_LONGEST_NAME:]
    if not (kind := _NAME.search(name)) or _STANDS_FOR_ONE.fullmatch(value):
        return False
    if kind["sure"] or (kind["cookie"] and "=" in value):
        return True
    return not _HANDLE.search(name) and _MACHINE_MADE.fullmatch(value) is not None


def credentials_in(text: str) -> Iterator[tuple[int, int]]:
    """Where they stand, in order."""
    position = 0
    braced = (found.span("value") for found in _BRACED.finditer(text) if not _PLAIN_WORD.fullmatch(found["value"]))
    for start, end in merge(braced, _assigned_in(text), _given_to_commands(text)):
        if start >= position:
            yield start, (position := end)


def _given_to_commands(text: str) -> Iterator[tuple[int, int]]:
    """After a flag, a bare word is taken for prose: `pass --password to log in`."""
    for found in _IN_COMMAND.finditer(text) if "--" in text or "curl " in text else ():
        is_prose = found["flag"] and not found["quote"] and _PLAIN_WORD.fullmatch(found["value"])
        if not is_prose and is_credential((found["flag"] or "password").rstrip(), found["value"]):
            yield found.span("value")


def _assigned_in(text: str) -> Iterator[tuple[int, int]]:
    """In a URL, a connection string, a header, settings, code, or JSON that was cut short."""
    position = 0
    while assignment := _ASSIGNMENT.search(text, position):
        position = assignment.end()
        if not assignment["sign"]:
            continue
        name = text[max(assignment.start() - 16, 0) : assignment.start("sign")]
        quoted = _QUOTED.match(text, position)
        is_header = ":" in assignment["sign"] and name.lower().endswith(("cookie", "authorization"))
        found = quoted or (_HEADER if is_header else _WORD).match(text, position)
        if not found:
            continue
        start, end = found.span("value")
        value = found["value"] if quoted else found["value"].rstrip(",.)}")
        if is_credential(name, value) and (quoted or not _is_prose_or_code(text, assignment, found)):
            yield start, start + len(value)
            position = end
        else:  # it may hold another name, but reading all of it again for each would be quadratic
            position = max(position, end - _MOST_READ_AGAIN)


def _is_prose_or_code(text: str, assignment: re.Match[str], found: re.Match[str]) -> bool:
    """Such as `password: the one you chose` or `login(password=given)`."""
    if _CODE.fullmatch(found["value"]):
        return True
    if assignment["sign"] in ("=", ">", "%3D", "%3d") or not _PLAIN_WORD.fullmatch(found["value"]):
        return False
    before = text[max(assignment.start() - 64, 0) : assignment.start()]
    return not (_LINE_START.search(before) and _LINE_END.match(text, found.end()))
