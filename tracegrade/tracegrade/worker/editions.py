"""Keeps each edition of the rules in the store, so that any worker can grade a run as it was first graded."""

import base64
import logging
import time
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

import orjson
from cryptography.fernet import Fernet
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from tracegrade.config.settings import Settings
from tracegrade.rules.live_rules import edition_of
from tracegrade.worker.redaction_key import redaction_key
from tracegrade_graders import compile_policy
from tracegrade_graders.policy.rulebook import CompiledPolicy, CompiledTask, Rulebook
from tracegrade_schemas.policy import Policy
from tracegrade_schemas.task import Task
from tracegrade_store.engine.database import Database, StoreError
from tracegrade_store.records.editions import RENEWAL_SECONDS, StoredEdition, load_edition, save_edition

log = logging.getLogger(__name__)

EDITIONS_IN_MEMORY = 16


class _OtherCode(Exception):
    pass


class Editions:
    """One with an oracle or `secrets` may spell out a credential, so it is encrypted under the redaction key."""

    def __init__(self, db: Database, settings: Settings, in_force: Callable[[], Rulebook] = Rulebook) -> None:
        self._db, self._settings, self._in_force = db, settings, in_force
        self._saved, self._saved_at = "", 0.0
        self.load = lru_cache(maxsize=EDITIONS_IN_MEMORY)(self._load)
        """None where it cannot be had. Any thread may call it."""

    def save(self, rulebook: Rulebook) -> None:
        edition = edition_of(rulebook)
        if edition == self._saved and time.time() < self._saved_at + RENEWAL_SECONDS:
            return
        parts: dict[str, list[CompiledPolicy | CompiledTask]]
        parts = {"policies": [*rulebook.policies], "tasks": [*rulebook.tasks.values()]}
        body = orjson.dumps({name: list(map(_entry, own)) for name, own in parts.items()})
        is_sealed = bool(rulebook.secret_patterns) or any(each.spec.oracle for own in parts.values() for each in own)
        stored = StoredEdition(is_sealed, (self._cipher().encrypt(body) if is_sealed else body).decode())
        save_edition(self._db, edition, stored)
        self._saved, self._saved_at = edition, time.time()

    def _load(self, edition: str) -> Rulebook | None:
        try:
            if stored := load_edition(self._db, edition):
                return self._compiled(stored)
            cause = "they are not in the store"
        except _OtherCode:
            cause = "their checks in Python are not those in force"
        except StoreError:
            raise
        except Exception as error:  # its text could quote a credential
            cause = f"{type(error).__name__}; has `redaction_key` changed?"
        log.error("Runs under the rules %s keep a FAIL, and are otherwise graded by today's: %s", edition, cause)
        return None

    def _compiled(self, stored: StoredEdition) -> Rulebook:
        parts = orjson.loads(self._cipher().decrypt(stored.body) if stored.is_sealed else stored.body)
        return Rulebook(
            [self._policy(*entry) for entry in parts["policies"]],
            [CompiledTask(Task.model_validate_json(spec), Path(folder)) for spec, folder in parts["tasks"]],
        )

    def _policy(self, spec: str, folder: str, code_digest: str | None = None) -> CompiledPolicy:
        """The store only says which code it was. None runs but that which this process loaded from its own files."""
        loaded = (policy.python for policy in self._in_force().policies)
        python = next((each for each in loaded if each and each.digest == code_digest), None)
        if code_digest and python is None:
            raise _OtherCode
        return compile_policy(Policy.model_validate_json(spec), Path(folder), python)

    def _cipher(self) -> Fernet:
        key = HKDF(SHA256(), 32, None, b"tracegrade rules").derive(redaction_key(self._settings))
        return Fernet(base64.urlsafe_b64encode(key))


def _entry(rules: CompiledPolicy | CompiledTask) -> tuple[str, ...]:
    """The folder is where an oracle's database file is looked for."""
    code = [rules.python.digest] if isinstance(rules, CompiledPolicy) and rules.python else []
    return rules.spec.model_dump_json(exclude_unset=True, by_alias=True), str(rules.folder), *code
