"""Follows a page as its reader would: runs its commands, saves its files, and checks the output that it shows.

- An `sh` block holds commands. Each exits 0, unless its comment says "exits N". `serve` and `demo` run until the next.
- A `text` block holds lines that the last command printed. `…` is any text, and an id stands for the real one after it.
- A `diff` block edits the file that its first line names.
- A block whose first line is `# NAME.EXT` is a file to save. Any other is an excerpt of a YAML file in the folder.
"""

import os
import re
import shlex
import signal
import socket
import subprocess
import sys
from contextlib import chdir
from pathlib import Path
from unittest.mock import patch

from support.command import tracegrade
from support.server import wait_until

ROOT = Path(__file__).parents[2]
ID = r"\b(?:[0-9a-f]{32}|[0-9a-f]{16})\b"
INSTALLING = ("pip install ", ". .venv/bin/activate")  # the tests' own environment has all of it
ASKING = re.compile(r"tracegrade (runs|show|query|sql|stops)\b(?!.*--resume)")  # safe to repeat until grading is done
SERVING = re.compile(r"(\w+=\S+ )*tracegrade (serve|demo)\b")
IN_PROCESS = re.compile(r"tracegrade (?!suite run)[^$~|]*")  # needs no shell, so we spare it a second of imports
PATIENCE = 120


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Reader:
    def __init__(self, home, folder):
        self.home, self.port, self.service, self.ids = home, free_port(), None, {}
        self.url = f"http://127.0.0.1:{self.port}"
        self.environment = {k: v for k, v in os.environ.items() if not k.startswith(("TRACEGRADE_", "OTEL_", "OPEN"))}
        self.environment |= {
            "HOME": str(home),
            "PWD": str(folder),
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            "NO_PROXY": "127.0.0.1,localhost",
            "TRACEGRADE_HOST": "127.0.0.1",
            "TRACEGRADE_HTTP_PORT": str(self.port),
            "TRACEGRADE_GRPC_PORT": "0",
            "OTEL_EXPORTER_OTLP_ENDPOINT": self.url,
        }

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self._stop_service()

    @property
    def folder(self):
        return Path(self.environment["PWD"])

    def follow(self, page, start="", until=None):
        """`start` and `until` are headings, so that a test can look around between two steps."""
        text = (ROOT / page).read_text()
        text = text[text.index(start) : text.index(until) if until else None]
        blocks = re.findall(r"(?ms)^```(\w+)\n(.*?)^```$", text)
        assert blocks
        for language, body in blocks:
            body = re.sub(r"\b4318\b", str(self.port), body)
            if language == "sh":
                for command in body.replace("\\\n", "").splitlines():
                    self.run(command)
            elif language == "text":
                self._expect(body)
            elif language == "diff":
                self._edit(*body.splitlines())
            elif name := re.match(r"# ([\w-]+\.\w+)\n", body):
                (self.folder / name[1]).write_text(body)
            else:
                assert any(body in file.read_text() for file in self.folder.glob("*.yaml")), f"in no file:\n{body}"

    def save_files_of(self, page):
        for body, name in re.findall(r"(?ms)^```\w+\n(# ([\w-]+\.\w+)\n.*?)^```$", (ROOT / page).read_text()):
            (self.folder / name).write_text(body)

    def run(self, command):
        if command.startswith(INSTALLING):
            return
        self.command = re.sub(r"\b[0-9a-f]{8,32}\b", self._real_id, command)
        self.code = int(stated[1]) if (stated := re.search(r"#.*exits (\d+)", command)) else 0
        if SERVING.match(command):
            self._serve()
        else:
            self._until(self._execute)

    def _real_id(self, shown):
        return next((real[: len(shown[0])] for id, real in self.ids.items() if id.startswith(shown[0])), shown[0])

    def _execute(self):
        """Whether it exited as the page says. Its variables and folder carry over to the next command."""
        if IN_PROCESS.fullmatch(self.command):
            with patch.dict(os.environ, self.environment, clear=True), chdir(self.folder):
                code, out, err = tracegrade(*shlex.split(self.command, comments=True)[1:])
            self.output = out + err
            return code == self.code
        state = self.home / ".environment"
        script = f"set -a\n{self.command}\ncode=$?; env -0 > {state}; exit $code"
        done = subprocess.run(["bash", "-c", script], **self._shell(subprocess.PIPE), timeout=PATIENCE)
        self.output = done.stdout
        self.environment = dict(each.split("=", 1) for each in state.read_text().split("\0") if each)
        return done.returncode == self.code

    def _shell(self, output):
        streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": subprocess.STDOUT}
        return {"cwd": self.folder, "env": self.environment, "text": True, **streams}

    def _until(self, holds, shown=""):
        try:
            assert wait_until(holds, PATIENCE / 2) if ASKING.match(self.command) else holds()
        except AssertionError:
            raise AssertionError(f"$ {self.command}\n{self.output}\nwanted exit code {self.code}\n{shown}") from None

    def _serve(self):
        """On a terminal, without which the demo would not stay."""
        self._stop_service()
        log = self.home / ".service.log"
        if "tracegrade demo" in self.command:  # it reads no settings
            self.command += f" --http-port {self.port} --grpc-port 0"
        launch = "import os, pty, sys; sys.exit(os.waitstatus_to_exitcode(pty.spawn(sys.argv[1:])))"
        with log.open("w") as output:
            command = [sys.executable, "-c", launch, "bash", "-c", f"echo $$; TERM=dumb exec env {self.command}"]
            self.service = subprocess.Popen(command, **self._shell(output))
        ready = re.compile(r"(?m)^(Ready|Serving on) .*\n")
        wait_until(lambda: self.service.poll() is not None or ready.search(log.read_text()), PATIENCE)
        self.output = log.read_text()
        assert self.service.poll() is None, self.output
        self.service_pid = int(self.output.split()[0])

    def _stop_service(self):
        if self.service and self.service.poll() is None:
            os.kill(self.service_pid, signal.SIGINT)
            self.service.wait(PATIENCE)

    def _expect(self, shown):
        self._until(lambda: self._printed(shown) or (ASKING.match(self.command) and self._again(shown)), shown)

    def _again(self, shown):
        return self._execute() and self._printed(shown)

    def _printed(self, shown):
        """Spaces are padding, and the rows of a table may come in any order."""
        printed = [" ".join(line.split()) for line in self.output.splitlines()]
        ids, position = dict(self.ids), 0
        for line in filter(None, (" ".join(line.split()) for line in shown.splitlines() if line.strip() != "…")):
            pattern = re.sub(ID, lambda id, ids=ids: ids.get(id[0], "([0-9a-f]+)"), re.escape(line)).replace("…", ".*")
            first = 0 if self.command.startswith("tracegrade runs") else position
            matches = ((at, re.fullmatch(pattern, printed[at])) for at in range(first, len(printed)))
            position, match = next(((at + 1, match) for at, match in matches if match), (0, None))
            if not match:
                return False
            ids |= dict(zip([id for id in re.findall(ID, line) if id not in ids], match.groups(), strict=True))
        self.ids = ids
        return True

    def _edit(self, header, old, new):
        file = self.folder / header.removeprefix("--- ")
        assert file.read_text().count(old[1:]) == 1
        file.write_text(file.read_text().replace(old[1:], new[1:]))
