"""The files of a bundle, each by its digest."""

import hashlib
from collections.abc import Iterable, Iterator
from pathlib import Path

from tracegrade.suite.spec import Gateway, Program

# These change while nobody edits anything.
_LITTER = {".git", ".hg", ".svn", ".jj", ".DS_Store", "__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache"}
_SCRIPTS = (".py", ".js", ".mjs", ".cjs", ".ts", ".sh", ".rb", ".jar")


def digests_of(folder: Path, paths: Iterable[Path]) -> dict[str, str]:
    """Line endings do not count, since git changes them from one machine to another. Raises OSError."""
    return {
        name.as_posix(): hashlib.sha256((folder / name).read_bytes().replace(b"\r\n", b"\n")).hexdigest()
        for path in paths
        for name in _files_under(folder, path, frozenset())
    }


def _files_under(folder: Path, name: Path, above: frozenset[Path]) -> Iterator[Path]:
    """Follows links, but not round in a circle."""
    path = folder / name
    if not path.is_dir():
        yield from [name] if path.is_file() or not above else []
    elif (real := path.resolve()) not in above:
        for inner in path.iterdir():
            if inner.name not in _LITTER:
                yield from _files_under(folder, name / inner.name, above | {real})


def code_of(folder: Path, program: Program | Gateway | None) -> list[Path]:
    """The files that a program's entry names. Its other arguments may be files that it writes."""
    commands = [program.command] if program else []
    if isinstance(program, Gateway):
        commands += [server.command for server in program.servers.values()]
    words = [word for command in commands for place, word in enumerate(command) if not place or word.endswith(_SCRIPTS)]
    if isinstance(program, Program) and program.python:
        module = program.python.partition(":")[0].replace(".", "/")
        words += [f"{module}.py", f"{module}/__init__.py"]
    return [Path(word) for word in words if not Path(word).is_absolute() and (folder / word).is_file()]


def dotenv_files(folder: Path) -> list[Path]:
    """Programs start in the suite's folder, and so read these without naming them."""
    return [Path(file.name) for file in folder.glob(".env*") if file.is_file()]
