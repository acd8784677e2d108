"""Puts right the files that the embedded engine left cut short. Call it only while the engine is stopped."""

import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_SECTOR = 512


class TornFiles:
    def __init__(self, folder: Path) -> None:
        self._folder, self._metadata = folder, folder / "metadata"
        self._spares = folder / "definitions.before"
        self._failure = folder / "write.failed"

    def keep_definitions(self) -> None:
        """Links will do, which need no room: the engine replaces a definition, and never writes into one."""
        draft = self._spares.with_suffix(".draft")
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir()
        for file in self._definitions():
            os.link(file, draft / self._spare_of(file).name)
        self.drop_definitions()
        draft.rename(self._spares)

    def drop_definitions(self) -> None:
        with suppress(FileNotFoundError):  # renamed first, as a missing spare means that the table is new
            shutil.rmtree(self._spares.rename(self._spares.with_suffix(".old")))

    def note_failure(self) -> None:
        with suppress(OSError):
            self._failure.touch(exist_ok=False)

    def mend(self) -> None:
        """What is undone here is done again: a migration by the opening, and a deletion by the janitor."""
        shutil.rmtree(self._spares.with_suffix(".old"), ignore_errors=True)
        if self._spares.exists():
            for file in [*self._definitions()]:
                # A full disk cuts between blocks, perhaps just after a line.
                if file.exists() and not (_is_whole(file) and file.stat().st_size % _SECTOR):
                    self._undo(file)
            self.drop_definitions()
        for file in self._folder.glob("store/*/*/mutation_*.txt"):
            if not _is_whole(file) or b"\ncommands: " not in file.read_bytes():
                file.unlink()

    def remove_failed_parts(self) -> None:
        """Once started, the engine has set them aside, and gone back to the parts that they were made from."""
        with suppress(FileNotFoundError):
            failed_ns = self._failure.stat().st_mtime_ns
            for part in self._folder.glob("store/*/*/detached/broken-on-start_*"):
                if part.stat().st_ctime_ns >= failed_ns:
                    shutil.rmtree(part)
            self._failure.unlink()

    def _undo(self, file: Path) -> None:
        if (spare := self._spare_of(file)).exists():
            if not spare.samefile(file):
                # A view that was replaced waits under another name to be dropped. The engine would find it twice.
                for other in [*self._definitions(), *self._folder.glob("metadata_dropped/*")]:
                    if other.samefile(spare):
                        other.unlink()
                file.with_suffix(".sql.tmp").unlink(missing_ok=True)
                os.link(spare, file.with_suffix(".sql.tmp"))
                file.with_suffix(".sql.tmp").replace(file)
        else:
            if file.with_suffix("").is_symlink():  # a new database's way to its tables
                file.with_suffix("").unlink()
            file.unlink()

    def _definitions(self) -> Iterator[Path]:
        yield from self._metadata.glob("*.sql")
        yield from self._metadata.glob("*/*.sql")

    def _spare_of(self, file: Path) -> Path:
        return self._spares / f"{file.parent.name}.{file.name}"


def _is_whole(file: Path) -> bool:
    return file.read_bytes().endswith(b"\n")
