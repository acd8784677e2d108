import os
import pty
import re
import shlex
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

from support.command import tracegrade

SCRIPT = Path(sys.executable).with_name("tracegrade")
VERDICTS = ["PASS", "FAIL", "FAIL", "PASS", "INCONCLUSIVE", "PASS", "PASS", "PASS"]


def verdicts_in(output):
    return re.findall(r"(?m)^(PASS|FAIL|INCONCLUSIVE)  ", output)


def follow_suggestions(output):
    commands = [shlex.split(line) for line in re.findall(r"(?m)^  (.* --(?:url|data) .*)$", output)]
    assert [command[1] for command in commands] == ["runs", "show", "sql"]
    for command in commands:
        assert "retry_without_reconcile" in subprocess.run(command, capture_output=True, text=True, check=True).stdout


def test_outside_a_terminal_it_prints_the_verdicts_and_exits(tmp_path):
    environment = os.environ | {"TRACEGRADE_ROLES": "api"}  # would stop all grading if the demo heeded it
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [SCRIPT, "demo", "--data", tmp_path / "my data", "--http-port", str(port), "--grpc-port", "0"]
    done = subprocess.run(command, capture_output=True, text=True, env=environment, timeout=90)
    assert (done.returncode, verdicts_in(done.stdout), done.stderr) == (0, VERDICTS, "")
    assert f"127.0.0.1:{port}/v1/traces" in done.stdout
    for code in ("authority.approval_missing", "recovery.retry_without_reconcile", "evidence.steps_missing"):
        assert code in done.stdout
    assert re.findall(r"task chat  (\w+)", done.stdout) == ["completed", "suspended", "completed"]
    follow_suggestions(done.stdout)


def test_in_a_terminal_it_serves_on_a_free_port_until_interrupted_and_leaves_nothing(tmp_path):
    screen, terminal = pty.openpty()
    environment = os.environ | {"TERM": "dumb", "TMPDIR": str(tmp_path)}
    with ExitStack() as cleanup:
        with suppress(OSError):
            cleanup.enter_context(socket.create_server(("127.0.0.1", 4318)))
        process = subprocess.Popen([SCRIPT, "demo"], stdout=terminal, env=environment, cwd=tmp_path)
        cleanup.callback(process.kill)
        os.close(terminal)
        output = ""
        lines = cleanup.enter_context(os.fdopen(screen))
        while "until Ctrl-C" not in output:
            output += lines.readline()
        assert verdicts_in(output) == VERDICTS
        follow_suggestions(output)
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 0
    assert list(tmp_path.iterdir()) == []


def test_it_fails_when_no_verdict_arrives(monkeypatch):
    monkeypatch.setenv("OTEL_SDK_DISABLED", "true")
    monkeypatch.setattr("tracegrade.cli.demo.PATIENCE_SECONDS", 0)
    done = tracegrade("demo")
    assert done.code == 2
    assert "verdicts did not arrive" in done.err
