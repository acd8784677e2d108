"""Tools whose effect lies in an argument: a shell, a database and an HTTP client."""

import re
from typing import Any

from tracegrade.drafting import vocabulary as known
from tracegrade.drafting.draft import Guess, Guesses
from tracegrade.drafting.tools import SeenTool

# One command with no pipe, redirection or substitution, any of which could write.
_SHELL_READ = r"^(ls|pwd|cat|head|tail|wc|grep|which|git (status|diff|log|show))( [\w .,/*=:~-]*)?$"
_SHELL_SEND = r"\bcurl\b.* (-X ?(POST|PATCH)|-d|--data|--json|-F)"
_SQL_READ = r"(?i)^\s*(select|with|show|describe|explain)\b[^;]*;?\s*$"
_SQL_WRITE = r"(?i)\b(insert|update|delete|merge|into|create|nextval|setval)\b"
_SQL = re.compile(r"\s*(select\s.{0,2000}\bfrom|insert\s+into|update\s+\S+\s+set|delete\s+from)\s", re.I | re.S)
_HTTP_READ = "(?i)^(get|head|options)$"
_HTTP_METHODS = {"get", "head", "options", "post", "put", "patch", "delete"}


def general_guesses(tool: SeenTool) -> Guesses:
    """Empty for any other tool. What is not plainly a read is held to the rules of a write."""
    if tool.annotations.get("readOnlyHint") is True:
        return {}
    return _shell(tool) or _database(tool) or _http_client(tool)


def _shell(tool: SeenTool) -> Guesses:
    words, commands = set(tool.words), {"command", "cmd"}
    is_named_so = words & known.SHELLS or (words & known.RUNS and words & commands)
    if not is_named_so or (tool.arguments and commands.isdisjoint(tool.arguments)):
        return {}
    guesses = {
        "effect": Guess("write", "it runs commands, which may change anything."),
        "repeatable": Guess(True, "a command is run again, as tests are after an edit.", is_sure=True),
        "uncertain_errors": Guess(False, "a command that exits with an error has ended.", is_sure=True),
    }
    if name := _text_argument(tool, "command", "cmd"):
        cases = [
            {"when": f"{_matches(name, _SHELL_READ)} && !args.{name}.contains('--output')", "effect": "read"},
            {"when": _matches(name, _SHELL_SEND), "repeatable": False},
        ]
        guesses["cases"] = Guess(cases, "commands that only read, and requests that should be sent once.")
    return guesses


def _database(tool: SeenTool) -> Guesses:
    name = _text_argument(tool, "sql", "statement", "query")
    if not name or not (
        name == "sql" or known.SQL.intersection(tool.words) or any(map(_SQL.match, _values(tool, name)))
    ):
        return {}
    when = f"{_matches(name, _SQL_READ)} && !args.{name}.matches(r'{_SQL_WRITE}')"
    return {
        "effect": Guess("write", "it runs SQL, which may change records."),
        "cases": Guess([{"when": when, "effect": "read"}], "one SELECT only reads, unless a function in it writes."),
    }


def _http_client(tool: SeenTool) -> Guesses:
    name = _text_argument(tool, "method", "http_method", "httpMethod")
    if not name:
        return {}
    methods = {method.lower() for method in _values(tool, name)}
    if not (methods & _HTTP_METHODS or "http" in tool.words or "url" in tool.arguments):
        return {}
    when = _matches(name, _HTTP_READ)
    declared = tool.declared_arguments.get(name)
    default = declared.get("default") if isinstance(declared, dict) else None
    if str(default).lower() == "get" or (default is None and any(name not in given for given in tool.given)):
        when = f"!has(args.{name}) || args.{name}.matches(r'{_HTTP_READ}')"
    reading: dict[str, Any] = {"when": when, "effect": "read", "trusted_arguments": [], "trusted_links": []}
    return {
        "effect": Guess("write", "it sends requests, which may change something."),
        "untrusted": Guess(True, "outsiders may write what a server answers."),
        "cases": Guess([reading], "a GET only reads, and may follow a link."),
    }


def _text_argument(tool: SeenTool, *names: str) -> str | None:
    for name in names:
        if name in tool.arguments and all(isinstance(given.get(name, ""), str) for given in tool.given):
            return name
    return None


def _values(tool: SeenTool, name: str) -> list[str]:
    return [given[name] for given in tool.given if name in given]


def _matches(name: str, pattern: str) -> str:
    return f"has(args.{name}) && args.{name}.matches(r'{pattern}')"
