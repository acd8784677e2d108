"""The application: worker, API and commands. As a library, it has `grade`, and `check` for checks in Python."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tracegrade.common.errors import UserError

if TYPE_CHECKING:
    from tracegrade.library.capture import Capture
    from tracegrade.library.grading import grade
    from tracegrade.library.results import Graded
    from tracegrade.python_checks.host.declaration import check
    from tracegrade.python_checks.host.view import Call, Run

__all__ = ["Call", "Capture", "Graded", "Run", "UserError", "check", "grade"]

# Every command and every start of pytest imports this package, so the graders load on first use.
_MODULES = {"Capture": "library.capture", "Graded": "library.results", "grade": "library.grading"}
_MODULES |= {"Call": "python_checks.host.view", "Run": "python_checks.host.view"}
_MODULES |= {"check": "python_checks.host.declaration"}


if not TYPE_CHECKING:  # a type checker would take any name for valid

    def __getattr__(name: str) -> Any:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"tracegrade.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
