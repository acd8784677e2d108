"""The decorator that makes a function a check."""

import inspect
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Literal, overload

Function = Callable[[Any], object]
Dimension = Literal["planning", "tool", "authority", "state", "recovery"]
Severity = Literal["critical", "error", "warning"]
DEFAULT_TIMEOUT = 5.0
LONGEST_TIMEOUT = 600


@dataclass(frozen=True, eq=False)
class Check:
    function: Function
    id: str
    tools: tuple[str, ...]
    """Empty for a check of a whole run."""
    dimension: str
    severity: str
    timeout: float

    def __call__(self, subject: Any) -> object:
        return self.function(subject)


declared: list[Check] = []
"""All so far, since a second function of the same name would hide the first."""


@overload
def check(function: Function, /) -> Check: ...
@overload
def check(
    *,
    tool: str | Iterable[str] | None = None,
    id: str | None = None,
    dimension: Dimension = "authority",
    severity: Severity = "critical",
    timeout: float = DEFAULT_TIMEOUT,
) -> Callable[[Function], Check]: ...
def check(
    function: Function | None = None,
    /,
    *,
    tool: str | Iterable[str] | None = None,
    id: str | None = None,
    dimension: Dimension = "authority",
    severity: Severity = "critical",
    timeout: float = DEFAULT_TIMEOUT,
) -> Check | Callable[[Function], Check]:
    """Declares a check, which a policy then names under `checks`.

    The function takes a `Run`, or with `tool` each `Call` of that tool. It returns or yields a message for what is
    wrong, and nothing if all is well.

    Args:
        tool: A tool's name, a pattern such as `github_*`, or several.
        id: The last part of the finding's code. By default, the function's name.
        dimension: The first part of it.
        severity: `warning` tries the check without failing a run.
        timeout: The seconds that it may take for one run.
    """
    if function is not None and not callable(function):
        raise TypeError(f"name the tool by keyword: @check(tool={function!r})")
    tools = tuple(re.split(r"\s*,\s*", tool.strip())) if isinstance(tool, str) else tuple(tool or ())
    if tool is not None and not (tools and all(isinstance(each, str) and each for each in tools)):
        raise ValueError('`tool` takes the names of tools, or "*" for all')
    if not (isinstance(timeout, int | float) and 0 < timeout <= LONGEST_TIMEOUT):
        raise ValueError(f"`timeout` takes a number of seconds, up to {LONGEST_TIMEOUT}")

    def declare(function: Function) -> Check:
        name = str(id or getattr(function, "__name__", ""))
        _require_one_parameter(function, name, is_per_call=bool(tools))
        declared.append(made := Check(function, name, tools, str(dimension), str(severity), timeout))
        return made

    return declare if function is None else declare(function)


def _require_one_parameter(function: Function, name: str, is_per_call: bool) -> None:
    signature = inspect.signature(function)
    try:
        (parameter,) = signature.bind(None).arguments
    except TypeError:
        raise TypeError(f"{name} must take one argument: the {'call' if is_per_call else 'run'}") from None
    if parameter == "call" and not is_per_call:
        raise TypeError(f'{name} takes a call, so say of which tool: @check(tool="NAME"), or "*" for all')
    if inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function):
        raise TypeError(f"{name} must be a plain function, not `async`")
