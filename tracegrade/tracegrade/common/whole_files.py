"""Writes a file whole or not at all. After a full disk, a kill or a power cut, its name holds the old or the new."""

import fcntl
import glob
import mmap
import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from tracegrade.common.errors import UserError

_DRAFT = ".draft"
_RANDOM_BYTES = 4


class FileExists(UserError):
    def __init__(self, path: Path) -> None:
        super().__init__(f"{path} exists", "name another file")


def write_whole(path: Path, content: str | bytes, *, replace: bool = True, is_private: bool = False) -> None:
    with whole_file(path, replace=replace, is_private=is_private) as file:
        file.write(content.encode() if isinstance(content, str) else content)


def append_whole(path: Path, content: bytes, *, is_private: bool = False) -> None:
    """Copies the file, so it is for small ones. Of several who append at once, none loses its part."""
    target = path.resolve()
    with (
        _named(path),
        _draft_of(target, is_private) as draft,
        _locked(target.parent) as folder,
    ):
        draft.write((target.read_bytes() if target.exists() else b"") + content)
        _sync(draft)
        Path(draft.name).replace(target)
        os.fsync(folder)


def append_line(path: Path, line: bytes) -> None:
    """For a large file with one writer. Half a line that a kill left is cut off first."""
    with _named(path), path.open("a+b", buffering=0) as file:
        if end := file.seek(0, os.SEEK_END):
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text:
                end = text.rfind(b"\n") + 1
        file.truncate(end)
        try:
            while line:
                line = line[file.write(line) :]
            os.fsync(file.fileno())
        except BaseException:
            file.truncate(end)
            raise


@contextmanager
def whole_file(path: Path, *, replace: bool = True, is_private: bool = False) -> Iterator[BinaryIO]:
    """A draft that takes the name when the block ends well. Any OSError becomes a UserError that names the file.

    A file that is replaced keeps its owner and permissions. A new private one is for its owner alone.
    """
    with _named(path):
        if path.exists() and not replace:
            raise FileExists(path)
        if path.exists() and not path.is_file():  # such as /dev/stdout, which a rename would destroy
            with path.open("wb") as stream:
                yield stream
            return
        target = path.resolve()
        with _draft_of(target, is_private) as draft:
            yield draft
            _sync(draft)
            with _locked(target.parent) as folder:
                if target.exists() and not replace:
                    raise FileExists(path)
                Path(draft.name).replace(target)
                os.fsync(folder)


def _sync(file: BinaryIO) -> None:
    file.flush()
    os.fsync(file.fileno())


@contextmanager
def _named(path: Path) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror or error}") from None


@contextmanager
def _draft_of(target: Path, is_private: bool) -> Iterator[BinaryIO]:
    """Locked while it is open, so one that is not locked was left by a kill."""
    stem, mode = f".{target.name[:50]}.", 0o600 if is_private else 0o666
    path = target.with_name(f"{stem}{secrets.token_hex(_RANDOM_BYTES)}{_DRAFT}")
    with ExitStack() as stack:
        with _locked(target.parent):
            for left in target.parent.glob(f"{glob.escape(stem)}{'[0-9a-f]' * 2 * _RANDOM_BYTES}{_DRAFT}"):
                with suppress(OSError), left.open("r+b") as file:
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    left.unlink()
            draft = stack.enter_context(open(path, "xb", opener=lambda name, flags: os.open(name, flags, mode)))
            stack.callback(path.unlink, missing_ok=True)
            fcntl.flock(draft, fcntl.LOCK_EX)
        with suppress(FileNotFoundError, PermissionError):  # only root can give a file away
            old = target.stat()
            os.fchmod(draft.fileno(), stat.S_IMODE(old.st_mode))
            os.fchown(draft.fileno(), old.st_uid, old.st_gid)
        yield draft


@contextmanager
def _locked(folder: Path) -> Iterator[int]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield descriptor
    finally:
        os.close(descriptor)
