"""Imports the code that a policy names, and records all of it for the digest.

A process that replaces another is given that record, so the code that runs is the code in the digest, whatever has
become of its files.
"""

import ast
import sys
import traceback
from collections.abc import Iterator, Sequence
from contextlib import suppress
from importlib import import_module
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import decode_source, spec_from_file_location
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from tracegrade.python_checks.host.declaration import Check, declared

ENTRY_POINTS = "tracegrade.checks"
_OURS = Path(__file__).parents[2]
_PRODUCT = {"tracegrade", *(f"tracegrade_{part}" for part in ("schemas", "sdk", "graders", "store", "collector"))}
_INSTALLED = {"site-packages", "dist-packages"}


class Mistake(Exception):
    """Its text is for the user as it stands."""


class _Loader(SourceFileLoader):
    """Never reads cached bytecode, which misses an edit that is made within a second."""

    def __init__(self, name: str, path: str, text: str) -> None:
        super().__init__(name, path)
        self._text = text

    def get_code(self, fullname: str) -> CodeType:
        return compile(self._text, self.path, "exec", dont_inherit=True)


class Importer:
    def __init__(self, sources: dict[str, tuple[str, str]]) -> None:
        self.sources = sources
        """By module: its file and its text."""
        self.libraries: dict[str, str] = {}
        """The installed packages that those import, and where they are."""
        self.attributes: set[str] = set()
        """All that those name."""
        self._packages: set[str] = set()
        self._files: dict[Path, str] = {}
        self._is_done = False
        sys.meta_path.insert(0, self)

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name not in self.sources:
            top = name.partition(".")[0]
            specs = (finder.find_spec(name, path, target) for finder in sys.meta_path if finder is not self)
            spec = None if top in sys.stdlib_module_names or top in _PRODUCT else next(filter(None, specs), None)
            if spec is None or not spec.has_location or not spec.origin or name.startswith("_sysconfigdata"):
                return spec
            is_own = top in self._packages or _INSTALLED.isdisjoint(Path(spec.origin).parts)
            if not (is_own and isinstance(spec.loader, SourceFileLoader)):
                self.libraries.setdefault(top, spec.origin)
                return spec
            if self._is_done:
                raise ImportError(f"{name} is not in the policy's digest: import it with an `import` statement")
            self._record(name, Path(spec.origin))
        file, text = self.sources[name]
        return spec_from_file_location(name, file, loader=_Loader(name, file, text))

    def _record(self, name: str, file: Path) -> None:
        self.sources[name] = (str(file), "")  # so that it is watched even if it cannot be read
        self.sources[name] = (str(file), decode_source(file.read_bytes()))

    def checks_of(self, entry: str, folder: Path) -> list[Check]:
        """Takes a file, a module or an entry point; the first two may end in `:function`."""
        where, colon, function = entry.rpartition(":")
        where, function = (where, function) if colon and function.isidentifier() else (entry, "")
        if where.lower().endswith(".py") or "/" in where:
            module = self._file(folder / Path(where).expanduser())
        else:
            where, function = (not colon and _entry_point(where)) or (where, function)
            module = self._module(where)
        if function:
            if not isinstance(named := getattr(module, function, None), Check):
                raise Mistake(f"{where} has no check `{function}`; a check is a function under @check")
            return [named]
        own = [each for each in declared if getattr(each.function, "__module__", None) == module.__name__]
        if not (found := [*own, *(each for each in vars(module).values() if isinstance(each, Check))]):
            raise Mistake(f"{where} holds no check; put @check, from tracegrade, above each")
        return found

    def _file(self, file: Path) -> ModuleType:
        name = self._files.setdefault(file.resolve(), f"_checks_{len(self._files)}")
        sys.path.append(str(file.parent))
        if name not in self.sources:
            try:
                self._record(name, file)
            except OSError as error:
                raise Mistake(f"{file}: {error.strerror}") from None
        return import_module(name)

    def _module(self, name: str) -> ModuleType:
        if not all(part.isidentifier() for part in name.split(".")):
            raise Mistake(f"`{name}` is no .py file, no module and no installed entry point")
        self._packages.add(name.partition(".")[0])
        try:
            return import_module(name)
        except ModuleNotFoundError as error:
            if not f"{name}.".startswith(f"{error.name}."):
                raise
            raise Mistake(f"`{name}` is no .py file, no module and no installed entry point") from None

    def finish(self) -> None:
        """Imports what functions would import later, since the digest cannot change then."""
        read: set[str] = set()
        while unread := sorted(self.sources.keys() - read):
            read.update(unread)
            for name in filter(sys.modules.__contains__, unread):
                tree = ast.parse(self.sources[name][1])
                self.attributes |= {node.attr for node in ast.walk(tree) if isinstance(node, ast.Attribute)}
                for statement in _imports_in_functions(tree):
                    with suppress(ImportError):  # the check may be ready for that
                        code = compile(ast.Module([statement], []), self.sources[name][0], "exec")
                        exec(code, {"__name__": name, "__package__": sys.modules[name].__package__})
        self._is_done = True

    def versions(self) -> dict[str, str]:
        if not self.libraries:
            return {}
        from importlib.metadata import packages_distributions, version

        owners = packages_distributions()
        return {owner: version(owner) for top in list(self.libraries) for owner in owners.get(top, ())}


def _imports_in_functions(tree: ast.AST) -> Iterator[ast.stmt]:
    for function in ast.walk(tree):
        if isinstance(function, ast.FunctionDef | ast.AsyncFunctionDef):
            yield from (node for node in ast.walk(function) if isinstance(node, ast.Import | ast.ImportFrom))


def _entry_point(name: str) -> tuple[str, str] | None:
    from importlib.metadata import entry_points

    targets = {(each.module, each.attr or "") for each in entry_points(group=ENTRY_POINTS, name=name)}
    if len(targets) > 1:
        raise Mistake(
            f"several packages install `{name}`; name the module: {' or '.join(sorted(m for m, _ in targets))}"
        )
    return next(iter(targets), None)


def describe(error: BaseException) -> str:
    """With the user's own line that it came from."""
    frames: list[Any] = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not frame.filename.startswith("<")
        and frame.name != "import_module"
        and not Path(frame.filename).is_relative_to(_OURS)
    ]
    own = [frame for frame in frames if frame.filename == frames[0].filename]
    at = error if isinstance(error, SyntaxError) and error.filename and error.filename.endswith(".py") else None
    at = at or next(reversed(own), None)
    text = traceback.format_exception_only(error)[-1].strip()
    return f"{text} ({Path(at.filename or '').name}:{at.lineno})" if at else text
