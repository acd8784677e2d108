"""Has a policy's checks judged in another process, and answers that process's questions."""

import hashlib
import json
import logging
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tracegrade.python_checks.patience import Patience
from tracegrade.python_checks.processes import IDLE, Gone, Process, TimedOut
from tracegrade_graders.policy.python_checks import Found, Judgement, PythonCheck, Questions

LOAD_SECONDS = 30
SECONDS_PER_CALL = 0.01  # on top of the timeout, so that a long run is not taken for a hang
MOST_EXTRA_SECONDS = 20
Entries = tuple[tuple[str, str], ...]
"""What a policy names under `checks`, each with the folder of the file that names it."""

log = logging.getLogger(__name__)


def started(entries: Entries, sources: dict[str, Any]) -> tuple[Process, str, dict[str, Any]]:
    """A process, and its answer to being asked to load. Raises Gone."""
    process = Process(Path(entries[-1][1]))
    process.seconds_left = LOAD_SECONDS
    try:
        process.send({"entries": entries, "sources": sources})
        return process, *process.receive()
    except BaseException as error:
        process.end()
        raise Gone(f"took over {LOAD_SECONDS} s to load") if isinstance(error, TimedOut) else error from None


def digest_of(loaded: dict[str, Any]) -> str:
    """It holds no path, so it is the same on every machine."""
    texts = {name: text for name, (_, text) in loaded["sources"].items()}
    return hashlib.sha256(
        json.dumps([texts, loaded["versions"], loaded["checks"]], sort_keys=True).encode()
    ).hexdigest()


class Runner:
    """Any thread may use it."""

    def __init__(self, entries: Entries, loaded: dict[str, Any]) -> None:
        self._entries, self._sources, self.digest = entries, loaded["sources"], digest_of(loaded)
        self._patience: dict[int, Patience] = defaultdict(Patience)

    def __getstate__(self) -> dict[str, Any]:
        """A copy in another process runs the same code, and finds out for itself which checks hang."""
        return vars(self) | {"_patience": defaultdict(Patience)}

    def __call__(self, check: PythonCheck, subjects: Sequence[int | None], questions: Questions) -> list[Judgement]:
        patience, judgements = self._patience[check.place], list[Judgement]()
        if (seconds := patience.seconds_for(check.timeout)) is None:
            return [Judgement(error="was not run, since it hung or crashed on the runs before")] * len(subjects)
        try:
            process = IDLE.take(self._entries, self.digest) or self._restarted()
            process.seconds_left = allowed = seconds + min(SECONDS_PER_CALL * questions.size, MOST_EXTRA_SECONDS)
            try:
                _converse(process, check, subjects, questions, judgements)
            except BaseException:
                process.end()
                raise
        except Gone as error:
            patience.note_failure()
            cause = str(error) or "did not answer in time"
            log.warning("The check %s %s", check.spec.id, cause)
            return judgements + [Judgement(error=cause)] * (len(subjects) - len(judgements))
        patience.note_answer(allowed - process.seconds_left)
        IDLE.keep(self._entries, self.digest, process)
        return judgements

    def _restarted(self) -> Process:
        process, kind, loaded = started(self._entries, self._sources)
        if kind != "loaded" or digest_of(loaded) != self.digest:
            process.end()
            raise Gone("no longer loads as it did when the policy was read")
        return process


def _converse(
    process: Process, check: PythonCheck, subjects: Sequence[int | None], questions: Questions, into: list[Judgement]
) -> None:
    process.send([check.place, subjects])
    while len(into) < len(subjects):
        kind, body = process.receive()
        if kind == "ask":
            process.send(questions.answer(*body))
        else:
            into.append(Judgement(**body | {"findings": [Found(*each) for each in body["findings"]]}))
