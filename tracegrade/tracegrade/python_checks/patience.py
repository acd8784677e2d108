"""How long to wait for a check that has hung or crashed before."""

import threading
import time

FAILURES_BEFORE_SKIPPING = 5
SHORTEST_WAIT = 0.5
FRESH_START_SECONDS = 60


class Patience:
    """A check that fails on every run costs a few short waits. One that fails on a few loses about as many more."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._in_a_row = self._to_skip = 0
        self._slowest = 0.0
        self._wary_until = 0.0

    def seconds_for(self, timeout: float) -> float | None:
        """None where the check is not to be run now."""
        with self._lock:
            if time.monotonic() >= self._wary_until:
                return timeout
            if self._to_skip:
                self._to_skip -= 1
                return None
            return min(timeout, max(SHORTEST_WAIT, 4 * self._slowest))

    def note_answer(self, seconds: float) -> None:
        with self._lock:
            self._in_a_row = self._to_skip = 0
            self._slowest = max(self._slowest, seconds)

    def note_failure(self) -> None:
        with self._lock:
            self._in_a_row += 1
            if self._in_a_row >= FAILURES_BEFORE_SKIPPING:
                self._to_skip = 2 ** min(self._in_a_row - FAILURES_BEFORE_SKIPPING, 20)
            if time.monotonic() >= self._wary_until:
                self._wary_until = time.monotonic() + FRESH_START_SECONDS
