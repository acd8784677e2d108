"""Loads the checks that a policy file names."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from tracegrade.python_checks.processes import IDLE, Gone
from tracegrade.python_checks.runner import Entries, Runner, started
from tracegrade_graders.policy.compiling import RuleError
from tracegrade_graders.policy.python_checks import PythonCheck, PythonChecks
from tracegrade_schemas.rules import Named

_code_by_policy: dict[Path, set[Path]] = {}


def load_checks(entries: Entries, policy: Path) -> PythonChecks:
    """Runs the code, in another process. Raises RuleError."""
    watched = _code_by_policy.setdefault(policy, set())
    watched.update(Path(folder, entry.partition(":")[0]) for entry, folder in entries)
    try:
        process, kind, loaded = started(entries, {})
    except Gone as error:
        raise RuleError(("checks",), f"the code under `checks` {error}", "do that work inside a check") from None
    watched.update(
        Path(file) for file in (*(file for file, _ in loaded["sources"].values()), *loaded.get("libraries", ()))
    )
    if kind == "refused":
        process.end()
        raise RuleError(("checks", loaded["entry"]), loaded["cause"])
    runner = Runner(entries, loaded)
    IDLE.end(entries)
    IDLE.keep(entries, runner.digest, process)
    checks = tuple(_declared(place, each) for place, each in enumerate(loaded["checks"]))
    return PythonChecks(checks, runner.digest, frozenset(loaded["attributes"]), runner)


def _declared(place: int, stated: dict[str, Any]) -> PythonCheck:
    path = ("checks", stated["entry"])
    try:
        spec = Named(id=stated["id"], dimension=stated["dimension"], severity=stated["severity"])
    except ValidationError as error:
        mistake = error.errors()[0]
        hint = "an id has letters, digits, `_` and `-` only" if mistake["loc"] == ("id",) else mistake["msg"]
        raise RuleError(path, f"bad `{mistake['loc'][0]}` of the check {stated['id']}", hint) from None
    return PythonCheck(place, spec, tuple(stated["tools"]), stated["timeout"], path)


def code_files(policies: Iterable[Path]) -> list[Path]:
    """The code that these policy files led to when they were loaded, or when that was tried."""
    return sorted(file for policy in policies for file in tuple(_code_by_policy.get(policy, ())) if _is_file(file))


def _is_file(file: Path) -> bool:
    try:
        return file.is_file()
    except OSError:
        return False
