"""Serves one grader over a socket. A second process watches, since a check may hang where no signal is handled."""

import json
import os
import signal
import socket
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

from tracegrade.python_checks.host.declaration import Check
from tracegrade.python_checks.host.importing import Importer, Mistake, describe
from tracegrade.python_checks.host.judging import judged
from tracegrade.python_checks.host.view import Reading


class Channel:
    def __init__(self, descriptor: int) -> None:
        self._socket = socket.socket(fileno=descriptor)
        self._lines, self._lock = self._socket.makefile("rb"), threading.Lock()

    def send(self, kind: str, body: object) -> None:
        self._socket.sendall(json.dumps([kind, body]).encode() + b"\n")

    def receive(self) -> Any:
        if not (line := self._lines.readline()):
            os._exit(0)
        return json.loads(line)

    def ask(self, number: int | None, field: str) -> Any:
        with self._lock:  # a check may have threads
            self.send("ask", [number, field])
            return self.receive()


def _load(channel: Channel) -> list[Check]:
    request = channel.receive()
    importer, place = Importer(request["sources"]), 0
    checks: dict[Check, int] = {}
    sys.path.extend(folder for _, folder in request["entries"])
    try:
        for place, (entry, folder) in enumerate(request["entries"]):
            checks = dict.fromkeys(importer.checks_of(entry, Path(folder)), place) | checks
        importer.finish()
    except BaseException as error:
        cause = str(error) if isinstance(error, Mistake) else f"cannot load {entry}: {describe(error)}"
        channel.send("refused", {"entry": place, "cause": cause, "sources": importer.sources})
        return []
    ordered = sorted(checks, key=checks.__getitem__)
    fields = ("id", "tools", "dimension", "severity", "timeout")
    loaded = {
        "checks": [{name: getattr(each, name) for name in fields} | {"entry": checks[each]} for each in ordered],
        "sources": importer.sources,
        "versions": importer.versions(),
        "libraries": list(importer.libraries.values()),
        "attributes": sorted(importer.attributes),
    }
    channel.send("loaded", loaded)
    return ordered


def _serve(channel: Channel) -> None:
    checks = _load(channel)
    while checks:
        place, subjects = channel.receive()
        reading = Reading(channel.ask)
        for subject in subjects:
            channel.send("judged", vars(judged(checks[place], reading, subject)))


def _watch(child: int, channel: Channel, lifeline: int) -> None:
    """The lifeline closes when the grader wants the child gone, and when the grader dies, however it does."""

    def kill_when_cut() -> None:
        os.read(lifeline, 1)
        with suppress(ProcessLookupError):
            os.kill(child, signal.SIGKILL)

    threading.Thread(target=kill_when_cut, daemon=True).start()
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    with suppress(OSError):
        channel._socket.send(b'\n["ended", %d]\n' % status, socket.MSG_DONTWAIT)
    os.killpg(os.getpid(), signal.SIGKILL)  # this process, and any that a check started


def main() -> None:
    descriptor, lifeline = map(int, sys.argv[1:])
    del sys.argv[1:]
    os.set_inheritable(descriptor, False)
    channel = Channel(descriptor)
    if child := os.fork():
        _watch(child, channel, lifeline)
    os.close(lifeline)
    try:
        _serve(channel)
    finally:
        os._exit(0)  # without waiting for a check's threads


if __name__ == "__main__":
    main()
