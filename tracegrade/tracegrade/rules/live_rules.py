"""Policies and task contracts that follow their files."""

import hashlib
import logging
from collections.abc import Callable
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path

from tracegrade.common.errors import UserError
from tracegrade.rules import load_rulebook, rule_files
from tracegrade.rules.slips import doubts_about
from tracegrade_graders.policy.rulebook import Rulebook

log = logging.getLogger("tracegrade.worker.live_rules")  # the name that operators filter by


def digest_of(rulebook: Rulebook) -> dict[str, str]:
    parts = {
        "policies": sorted(policy.stamp.digest for policy in rulebook.policies),
        "tasks": sorted(task.spec.model_dump_json() for task in rulebook.tasks.values()),
    }
    return {name: hashlib.sha256(repr(part).encode()).hexdigest()[:16] for name, part in parts.items()}


@lru_cache(maxsize=2)
def edition_of(rulebook: Rulebook) -> str:
    return " ".join(digest_of(rulebook).values())


class LiveRules:
    """Raises UserError when the files are broken at the start. A later broken edit leaves the last good rules."""

    def __init__(self, policy: Path | None, tasks: Path | None) -> None:
        self._paths = (policy, tasks)
        self._loaded = self._seen = self._fingerprint()
        self.rulebook = load_rulebook(policy, tasks)
        self.loaded_at = datetime.now(UTC)
        self.error: str | None = None

    def refresh(self, before_use: Callable[[Rulebook], None]) -> None:
        """Loads files that changed and then stayed as they were for one call: half a saved policy can be valid."""
        seen_before, self._seen = self._seen, self._fingerprint()
        if self._seen == self._loaded or self._seen != seen_before:
            return
        self._loaded = self._seen
        try:
            rulebook = load_rulebook(*self._paths)
            before_use(rulebook)
        except Exception as error:
            self.error = (
                "; ".join(filter(None, (error.message, error.hint))) if isinstance(error, UserError) else repr(error)
            )
            log.error("The last good rules stay in force: %s", self.error)
        else:
            self.rulebook, self.loaded_at, self.error = rulebook, datetime.now(UTC), None
            log.info("Reloaded the rules")
            for doubt in doubts_about(rulebook):
                log.warning("%s", doubt)

    def _fingerprint(self) -> object:
        try:
            stats = {file: file.stat() for file in rule_files(*self._paths)}
        except (OSError, UserError) as error:
            return str(error)
        return {file: (stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for file, stat in stats.items()}
