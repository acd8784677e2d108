"""Each command that writes, as a real process, on a disk that fills up and under a kill.

A sound run shows how many writes the command makes, and what it leaves. The fault then strikes at some of those writes.
Each thing must be as it was or as the sound run left it, and the command must finish the job when it is given again.
TRACEGRADE_FAULTS=20 strikes at that many writes of each command.
"""

import os
import shlex
import signal
import uuid
from collections.abc import Callable
from contextlib import chdir
from pathlib import Path
from typing import NamedTuple

import pytest
import typer

from support.command import tracegrade
from support.faulty_disk import NEVER, FaultyDisk
from support.gateway import SHOP
from support.suites import PEOPLE, SUPPORT
from support.workplace import TASK, copy, furnish, in_files, in_journal, in_keys, in_store
from tracegrade.cli import app

POINTS = int(os.environ.get("TRACEGRADE_FAULTS", "1"))
DONE = (0, 1, 3)


class Writing(NamedTuple):
    line: str
    look: Callable[[dict], dict]
    unsettled: tuple[str, ...] = ()
    """What may be in a third state until the command is given again."""
    again: str = ""
    """How to finish, where the same line is refused."""
    shows: bool = True
    """Whether `look` can tell that it ran."""


def store(name="data"):
    return lambda _: in_store(Path(name))


def all_or_nothing(look):
    return lambda names: {"store": {key: value for key, value in look(names).items() if key[0] != "columns"}}


def keys(_):
    return in_keys(Path("data"))


def journal(name="gateway/data"):
    return lambda _: in_journal(Path(name))


def files(pattern):
    return lambda _: in_files(Path(), pattern)


WRITERS = {
    "erase": Writing("--user kim --data data", store()),
    "import": Writing("new.json --policy policy.yaml --data data", store()),
    "regrade": Writing("--policy strict.yaml --data data", store()),
    "stops": Writing("--resume twice --note mended --by kim --data data", store()),
    "suite publish": Writing("results --data data", store()),
    "runs": Writing("--data old", store("old"), shows=False),  # as any command that is the first to open an older store
    "restore": Writing("backup.zip --data restored", all_or_nothing(store("restored"))),
    "move": Writing("--data data --clickhouse {url}", all_or_nothing(lambda names: in_store(Path(), names["url"]))),
    "backup": Writing("second.zip --data data", files("*.zip")),
    "export": Writing("{passed} -o earlier.jsonl --force --data data", files("*.jsonl")),
    "policy init": Writing("new.json -o earlier.yaml --force", files("*.yaml")),
    "case from-run": Writing("{failed} --out case --policy policy.yaml --data data", files("case/*")),
    "keys create": Writing("second --role reader --data data", keys),
    "keys revoke": Writing("first --data data", keys),
    "suite run": Writing(
        f"{{suite}} --out fresh --agent careful --task {TASK} -k 1 --no-controls",
        files("fresh/*"),
        unsettled=("traces.jsonl",),
        again="{suite} --out fresh --rerun interrupted --no-controls",
    ),
    "suite rollback": Writing("results --by kim -- true", files("results/*")),
    "gate": Writing("{suite} --candidate results --baseline {people}", files("results/*")),
    "approvals grant": Writing("{pending} --data gateway/data", journal()),
    "approvals reject": Writing("{pending} --data gateway/data", journal()),
    "approvals revoke": Writing("{granted} --data gateway/data", journal()),
    "approvals settle": Writing("{uncertain} --data gateway/data", journal()),
    "approvals token": Writing("ana --data gateway/data", journal(), shows=False),
    # Its start. The tests of the gateway fill its disk, and kill it, in the middle of a call.
    "gateway": Writing(
        "--config gateway/gateway.yaml --data new --tenant north -- {python} {shop} log", journal("new"), shows=False
    ),
}
SERVICES = ("serve", "demo")  # in test_service.py, since they write for as long as they run
READERS = {
    *("approvals list", "approvals uncertain", "backtest", "calibrate", "case check", "cluster-schema", "doctor"),
    *("grade", "judge", "keys list", "policy check", "policy schema", "policy test", "query", "raw", "report"),
    *("show", "sql"),
}


def commands(group, *path):
    for name, command in group.commands.items():
        yield from commands(command, *path, name) if hasattr(command, "commands") else [" ".join((*path, name))]


def test_every_command_is_struck_or_only_reads():
    assert sorted(commands(typer.main.get_command(app))) == sorted([*WRITERS, *SERVICES, *READERS])


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    folder = tmp_path_factory.mktemp("template") / "work"
    return folder, furnish(folder) | {"suite": SUPPORT, "people": PEOPLE, "python": SHOP[0], "shop": SHOP[1]}


def spread(steps):
    """Evenly, and toward the end, where most commands make the write that counts."""
    return sorted({steps - steps * (3 * point + 1) // (3 * POINTS) for point in range(POINTS)})


@pytest.mark.parametrize("command", WRITERS)
def test_a_full_disk_and_a_kill_lose_nothing(command, template, library, tmp_path, request):
    writing, work, names = WRITERS[command], tmp_path / "work", dict(template[1])

    def begin_anew():
        copy(template[0], work)
        if "{url}" in writing.line:
            names["url"] = f"{request.getfixturevalue('clickhouse_url')}/test_{uuid.uuid4().hex}"

    def words(line):
        return [*command.split(), *(word.format(**names) for word in shlex.split(line))]

    def look():
        with chdir(work):
            return writing.look(names)

    def strike(kind, step):
        begin_anew()
        done = (disk := FaultyDisk(library, work, kind, step)).run(*words(writing.line))
        assert step > NEVER
        return done if disk.has_struck else strike(kind, step * 3 // 4)  # threads make the count vary

    def repeat(line):
        if command == "gateway":  # it takes over the process's streams
            return FaultyDisk(library, work, "full", NEVER).run(*words(line))
        with chdir(work):
            return tracegrade(*words(line))

    begin_anew()
    before = look()
    begin_anew()
    sound = (disk := FaultyDisk(library, work, "full", NEVER)).run(*words(writing.line))
    assert sound.code in DONE, sound.err
    after = look()
    assert after != before or not writing.shows

    for kind in ("full", "kill"):
        for step in spread(disk.steps_of(kind)):
            done = strike(kind, step)
            found, story = look(), f"{kind} at step {step}: {done}"
            if done.code == sound.code:
                assert found == after, story
            elif kind == "kill":
                assert done.code == -signal.SIGKILL, story
            else:
                assert (done.code, done.err.count("error: "), "Traceback" in done.err) == (2, 1, False), story
            for key in {*before, *after, *found} - {*writing.unsettled}:
                assert found.get(key) in (before.get(key), after.get(key)), f"{key} after {story}"
            again = repeat(writing.line)
            if again.code not in DONE and writing.again:
                again = repeat(writing.again)
            assert again.code in DONE or found == after, f"{again} after {story}"
            assert look() == after, story
