"""Puts right the files that the embedded engine left cut short."""

import os
import re
import shutil
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from tracegrade_store.engine.errors import StoreError

_SECTOR = 512
_FAILURE = "write.failed"
_BROKEN_PARTS = "store/*/*/detached/broken*"
_UUID = re.compile(rb"(?<= UUID ')[0-9a-f-]{36}")
_NO_LIFETIME = re.compile(rb"(?<=\bold_parts_lifetime = )0\b")


def mend(folder: Path, make_store: Callable[[Path], None]) -> None:
    """For when the engine is stopped. `make_store` makes an empty store, whose definitions replace torn ones."""
    for file in folder.glob("store/*/*/mutation_*.txt"):  # a deletion that was refused; the janitor repeats it
        if not re.search(rb"\ncommands: .*\n", file.read_bytes()):
            file.unlink()
    for file in folder.glob("metadata_dropped/*.sql"):
        if _is_torn(file, folder):
            file.unlink()
    if torn := [file for file in _definitions(folder) if _is_torn(file, folder)]:
        with tempfile.TemporaryDirectory() as model:
            make_store(Path(model))
            for file in torn:
                _define_anew(file.relative_to(folder), folder, Path(model))
    for file in _definitions(folder):
        # An erasure was interrupted. A failed merge would now lose its sources at once. One byte needs no room.
        if found := _NO_LIFETIME.search(file.read_bytes()):
            with file.open("r+b") as text:
                os.pwrite(text.fileno(), b"9", found.start())


def note_failure(folder: Path) -> None:
    with suppress(OSError):
        (folder / _FAILURE).touch(exist_ok=False)


def remove_failed_parts(folder: Path) -> None:
    """For when the engine has started, set them aside, and gone back to the parts that they were made from."""
    with suppress(FileNotFoundError):
        failed_ns = (folder / _FAILURE).stat().st_mtime_ns
        for part in folder.glob(_BROKEN_PARTS):
            if part.stat().st_ctime_ns >= failed_ns:  # an earlier one had another cause, and may be an only copy
                shutil.rmtree(part)
        (folder / _FAILURE).unlink()


def remove_broken_parts(folder: Path) -> None:
    """Whatever their cause. No query can read them, so no erasure can pick its rows out of them."""
    for part in folder.glob(_BROKEN_PARTS):
        shutil.rmtree(part)


def _definitions(folder: Path) -> list[Path]:
    return [*folder.glob("metadata/*.sql"), *folder.glob("metadata/*/*.sql")]


def _is_torn(file: Path, folder: Path) -> bool:
    """A full disk cuts between blocks, which may be just after a line."""
    text = file.read_bytes()
    return not text.endswith(b"\n") or (len(text) % _SECTOR == 0 and (folder / _FAILURE).exists())


def _define_anew(name: Path, folder: Path, model: Path) -> None:
    """Migrations only add columns, so today's definition fits a table of any age."""
    file = folder / name
    if name.name.startswith("_tmp_replace_"):  # a view that never took its place
        file.unlink()
        return
    # The rows are in a folder named by the UUID that the definition held, and a link still leads there.
    link = name.with_suffix("") if len(name.parts) == 2 else Path("data", name.parent.name, name.stem)
    if not (model / name).exists() or ((model / link).is_symlink() and not (folder / link).is_symlink()):
        if file.read_bytes().endswith(b"\n"):  # whole, and of a whole number of blocks by chance
            return
        raise StoreError(f"{file} is cut short, and cannot be made again. Restore a backup.")
    text = (model / name).read_bytes()
    if (folder / link).is_symlink():
        text = _UUID.sub((folder / link).readlink().name.encode(), text, count=1)
    with (folder / "definition.draft").open("wb") as draft:
        draft.write(text)
        draft.flush()
        os.fsync(draft.fileno())
    Path(draft.name).replace(file)
