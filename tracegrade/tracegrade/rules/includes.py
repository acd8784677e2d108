"""Lays a policy over the files that it includes. The result is one document, and each key remembers its file."""

import os
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple, get_args, get_origin

from pydantic import BaseModel

from tracegrade.common.errors import UserError
from tracegrade.rules.documents import Document, KeyPath, read_documents
from tracegrade.rules.records import validated
from tracegrade_schemas.fields import Names, Strict
from tracegrade_schemas.policy import Policy

MOST_NESTED = 32
_NOT_SHARED = ("name", "version", "match")


class _Includes(Strict):
    include: Names = []


class _Layer(NamedTuple):
    """What one file states under some key."""

    document: Document
    path: KeyPath
    value: Any

    def at(self, key: str | int) -> "_Layer":
        return _Layer(self.document, (*self.path, key), self.value[key])


def with_includes(document: Document) -> tuple[Document, list[Path]]:
    """The whole policy, and the files that went into it."""
    if not (isinstance(document.value, dict) and "include" in document.value):
        return document, []
    shared: dict[Path, Document] = {}
    _read_included(document, (real_path(document.file),), shared)
    layers = [_Layer(each, (), _without(each.value, "include", *_NOT_SHARED)) for each in shared.values()]
    whole = Document(document.file, document.line)
    whole.value = _merged([*layers, _Layer(document, (), _without(document.value, "include"))], Policy, (), whole)
    return whole, list(shared)


def included_files(files: Iterable[Path]) -> list[Path]:
    """Those that these files include, at any depth. It never raises, and reads a file again only once it changes."""
    found: dict[Path, None] = {}
    pending = list(files)
    while pending:
        try:
            stat = (file := pending.pop()).stat()
        except (OSError, ValueError):
            continue
        named = _named_in(file, (stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns))
        pending += [each for each in named if each not in found]
        found |= dict.fromkeys(named)
    return list(found)


def real_path(file: Path) -> Path:
    return Path(os.path.realpath(file))


@lru_cache(maxsize=4096)
def _named_in(file: Path, version: object) -> tuple[Path, ...]:
    try:
        documents = read_documents(file) if file.is_file() else []
        return tuple(real_path(each) for document in documents for _, each in _named_by(document))
    except (UserError, ValueError):
        return ()


def _named_by(document: Document) -> Iterator[tuple[str, Path]]:
    """Each file, after the place that names it."""
    if isinstance(document.value, dict) and "include" in document.value:
        stated = Document(document.file, document.line, {"include": document.value["include"]}, document.lines)
        for index, name in enumerate(validated(stated, _Includes).include):
            yield document.place(("include", index)), document.file.parent / name


def _read_included(document: Document, within: tuple[Path, ...], shared: dict[Path, Document]) -> None:
    """A file comes after those that it includes, and only once."""
    for place, file in _named_by(document):
        if not os.path.isfile(file):  # noqa: PTH113 - `is_file` raises for a name that is too long
            raise UserError(f"{place}: there is no file {file} to include", "the path is relative to this file")
        if (real := real_path(file)) in within:
            circle = " includes ".join(each.name for each in (*within[within.index(real) :], real))
            raise UserError(f"{place}: {circle}", "move what they share to a file of its own")
        if real in shared:
            continue
        if len(within) > MOST_NESTED:
            raise UserError(f"{place}: files include each other more than {MOST_NESTED} deep")
        first, *more = read_documents(file)
        if more or not isinstance(first.value, dict):
            raise UserError(f"{(more or [first])[0].place()}: an included file holds one mapping of a policy's keys")
        _read_included(first, (*within, real), shared)
        shared[real] = first


def _without(mapping: dict[str, Any], *keys: str) -> dict[str, Any]:
    return {key: value for key, value in mapping.items() if key not in keys}


def _is_model(annotation: Any) -> bool:
    return isinstance(annotation, type) and issubclass(annotation, BaseModel)


def _merged(layers: list[_Layer], annotation: Any, path: KeyPath, whole: Document) -> Any:
    """Goes by the policy's model, so that a new key needs nothing here. The last layer has the last word."""
    is_mapping = _is_model(annotation) or get_origin(annotation) is dict
    if len(layers) > 1 and is_mapping and all(isinstance(layer.value, dict) for layer in layers):
        _note(layers[-1], path, whole)
        keys = dict.fromkeys(key for layer in layers for key in layer.value)
        return {
            key: _merged(
                [layer.at(key) for layer in layers if key in layer.value],
                _type_of(key, annotation),
                (*path, key),
                whole,
            )
            for key in keys
        }
    if len(layers) > 1 and get_origin(annotation) is list and (len(path) == 1 or _is_model(get_args(annotation)[0])):
        _note(layers[-1], path, whole)
        items = _added_up(layers, are_cases=path[-1] == "cases", are_entries=_is_model(get_args(annotation)[0]))
        return [_copied(item, (*path, index), whole) for index, item in enumerate(items)]
    return _copied(layers[-1], path, whole)


def _type_of(key: str, annotation: Any) -> Any:
    if get_origin(annotation) is dict:
        return get_args(annotation)[1]
    return next((each.annotation for name, each in annotation.model_fields.items() if key in (name, each.alias)), None)


def _added_up(layers: list[_Layer], are_cases: bool, are_entries: bool) -> list[_Layer]:
    """An entry replaces one with its `id`. Of cases the first that holds applies, so the later file's go in front."""
    items: list[_Layer] = []
    for layer in layers:
        own = list(map(layer.at, range(len(layer.value)))) if isinstance(layer.value, list) else [layer]
        if are_entries:
            own = [part for item in own for part in _split_at_commas(item)]
        ids = [_id_of(item) for item in own]
        kept = [item for item in items if _id_of(item) not in ids]
        items = [*own, *kept] if are_cases else [*kept, *own]
    return items


def _id_of(item: _Layer) -> Any:
    return item.value.get("id", item.value) if isinstance(item.value, dict) else item.value


def _split_at_commas(item: _Layer) -> list[_Layer]:
    if not isinstance(item.value, str) or "," not in item.value:
        return [item]
    return [item._replace(value=name.strip()) for name in item.value.split(",") if name.strip()]


def _note(layer: _Layer, path: KeyPath, whole: Document) -> None:
    if path:
        whole.lines[path] = layer.document.lines.get(layer.path, layer.document.line)
        whole.files[path] = layer.document.file


def _copied(layer: _Layer, path: KeyPath, whole: Document) -> Any:
    _note(layer, path, whole)
    if isinstance(layer.value, dict):
        return {key: _copied(layer.at(key), (*path, key), whole) for key in layer.value}
    if isinstance(layer.value, list):
        return [_copied(layer.at(index), (*path, index), whole) for index in range(len(layer.value))]
    if path == ("oracle", "sqlite") and isinstance(layer.value, str) and not layer.value.startswith(("/", "~", "$")):
        return _moved(layer.value, layer.document.file, whole.file)
    return layer.value


def _moved(name: str, stated_in: Path, policy: Path) -> str:
    """A path that is relative to one file, as the policy would state it."""
    source, target = real_path(stated_in.parent), real_path(policy.parent)
    return name if source == target else os.path.relpath(source / name, target)
