"""Keys and where they are kept. Records are only ever added, so a store that has had a key never looks open again."""

import hashlib
import re
import secrets
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Literal

from pydantic import BaseModel, ValidationError

from tracegrade.common.data_folder import DataFolder
from tracegrade.common.errors import UserError
from tracegrade.common.whole_files import append_whole
from tracegrade_store.engine.database import Database, StoreError
from tracegrade_store.records import api_keys

Role = Literal["agent", "gateway", "reader", "reviewer", "admin"]
NAME = re.compile(r"\w[\w.:@-]{0,99}")
_RESERVED = "tracegrade."  # senders inside the service, such as the oracle
_TORN = re.compile(r'\{"hash":"([0-9a-f]{8,64})[^}]*')


class Key(BaseModel, frozen=True):
    hash: str
    name: str
    role: Role
    tenant: str
    created_at: datetime
    revoked_at: datetime | None = None


def hash_of(secret: str) -> str:
    """A secret has 256 random bits, so it needs neither salt nor a slow hash."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def new_secret() -> str:
    return "tgk_" + secrets.token_hex(32)


def _parsed(records: list[str]) -> list[Key]:
    """A full disk could cut short a record that the first release added. That ends the key it names, or made none."""
    torn = {record: found[1] for record in records[1:] if (found := _TORN.fullmatch(record))}
    # The first is always read, since a store without keys is open.
    keys = [Key.model_validate_json(record) for at, record in enumerate(records) if not at or record not in torn]
    ended = (key for key in keys if not key.revoked_at and key.hash.startswith(tuple(torn.values())))
    return [*keys, *(key.model_copy(update={"revoked_at": key.created_at}) for key in ended)]


class Keys:
    """On a ClickHouse server they are in a table. The embedded engine admits one process, so there they are a file."""

    def __init__(self, place: Database | DataFolder) -> None:
        self._place = place

    def all(self) -> list[Key]:
        """Oldest first, revoked ones too."""
        records = sorted(self._read(), key=lambda key: (key.created_at, key.revoked_at is not None))
        return list({key.hash: key for key in records}.values())

    def create(self, name: str, role: Role, tenant: str | None = None) -> str:
        """Gives the secret, which is kept nowhere."""
        for what, text in (("a key's name", name), ("a tenant", tenant)):
            if text is not None and not NAME.fullmatch(text):
                raise UserError(f"`{text}` cannot be {what}", "use 1 to 100 letters, digits and . : @ - _")
        if name.lower().startswith(_RESERVED):
            raise UserError(f"names that begin with `{_RESERVED}` are the service's own")
        if self._in_force(name):
            raise UserError(f"there is a key named `{name}`", "choose another name, or revoke that key first")
        secret = new_secret()
        self._add([Key(hash=hash_of(secret), name=name, role=role, tenant=tenant or "", created_at=datetime.now(UTC))])
        return secret

    def revoke(self, name: str) -> None:
        if not (keys := self._in_force(name)):
            raise UserError(f"no key named `{name}` is in force", "`tracegrade keys list` shows them")
        self._add([key.model_copy(update={"revoked_at": datetime.now(UTC)}) for key in keys])

    def adopt(self, keys: Iterable[Key]) -> None:
        """Those of a backup."""
        present = set(self.all())
        if new := [key for key in keys if key not in present]:
            self._add(new)

    def _in_force(self, name: str) -> list[Key]:
        return [key for key in self.all() if key.name == name and not key.revoked_at]

    def _read(self) -> Iterable[Key]:
        try:
            if isinstance(self._place, Database):
                lines = api_keys.read_records(self._place)
            else:
                lines = self._place.keys.read_text("utf-8-sig").split("\n")
            return _parsed([line.strip() for line in lines if line.strip()])
        except (FileNotFoundError, NotADirectoryError):
            return []
        except (ValidationError, UnicodeError):
            raise UserError(f"a record in {self._where} is damaged", "restore it from a backup") from None
        except (OSError, StoreError) as error:
            raise UserError(f"cannot read {self._where}: {error}") from None

    def _add(self, keys: list[Key]) -> None:
        records = [key.model_dump_json() for key in keys]
        try:
            if isinstance(self._place, Database):
                api_keys.add_records(self._place, records)
                return
            self._place.create()
            append_whole(self._place.keys, "".join(f"\n{record}" for record in records).encode(), is_private=True)
        except (OSError, StoreError) as error:
            raise UserError(f"cannot write {self._where}: {error}") from None

    @property
    def _where(self) -> str:
        return f"the table {api_keys.TABLE}" if isinstance(self._place, Database) else str(self._place.keys)
