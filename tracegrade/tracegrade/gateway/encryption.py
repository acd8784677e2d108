"""Encrypts what the journal holds of arguments, results and spans, with a key in a file of its own."""

import os
import sqlite3
from pathlib import Path
from typing import Any

from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from tracegrade.common.whole_files import write_whole

KEY_FILE = "gateway.key"
_KEY_BYTES, _NONCE_BYTES = 32, 12


def make_key(file: Path) -> None:
    if not file.exists():
        write_whole(file, os.urandom(_KEY_BYTES), is_private=True)


def use_key(db: sqlite3.Connection, key: bytes) -> None:
    """Gives SQL the function `encrypted(text)`, and decrypts every blob that a query returns."""
    cipher = AESGCM(key)

    def encrypted(text: str | None) -> bytes | None:
        nonce = os.urandom(_NONCE_BYTES)
        return None if text is None else nonce + cipher.encrypt(nonce, text.encode(), None)

    def decrypted(value: Any) -> Any:
        if not isinstance(value, bytes):
            return value
        return cipher.decrypt(value[:_NONCE_BYTES], value[_NONCE_BYTES:], None).decode()

    db.create_function("encrypted", 1, encrypted)
    db.row_factory = lambda cursor, values: sqlite3.Row(cursor, tuple(map(decrypted, values)))
