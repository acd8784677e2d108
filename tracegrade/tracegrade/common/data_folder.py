"""What the service keeps in its data folder."""

import secrets
import tempfile
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel

from tracegrade.common.errors import UserError
from tracegrade.common.whole_files import FileExists, write_whole

INSTANCE_HEADER = "tracegrade-instance"  # of /healthz


class Note(BaseModel):
    """Tells commands where the service that uses this folder listens."""

    url: str
    instance: str
    certificate: Path | None = None
    """The one that it shows, with TLS."""


class DataFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.engine = path / "clickhouse"
        self.keys = path / "keys.jsonl"
        self._note = path / "service.json"
        self._key = path / "redaction.key"

    def create(self) -> None:
        try:
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            with tempfile.TemporaryFile(dir=self.path) as probe:
                probe.write(b"room")
        except OSError as error:
            raise UserError(f"cannot use {self.path} as the data folder: {error.strerror}") from None

    def redaction_key(self) -> str:
        """Made once: tokens of one secret must stay equal across restarts."""
        if not self._key.exists():
            with suppress(FileExists):  # a second process was first
                self.keep_redaction_key(secrets.token_hex(32))
        try:
            key = self._key.read_text("utf-8-sig").strip()
        except (OSError, UnicodeError) as error:
            raise UserError(f"cannot read {self._key}: {error}") from None
        if not key:
            raise UserError(f"{self._key} is empty", "restore it, or delete it to have a new key made")
        return key

    def keep_redaction_key(self, key: str) -> None:
        write_whole(self._key, f"{key}\n", replace=False, is_private=True)

    def write_note(self, note: Note) -> None:
        write_whole(self._note, note.model_dump_json())

    def read_note(self) -> Note | None:
        try:
            return Note.model_validate_json(self._note.read_bytes())
        except (OSError, ValueError):
            return None

    def remove_note(self, note: Note) -> None:
        if self.read_note() == note:
            self._note.unlink(missing_ok=True)
