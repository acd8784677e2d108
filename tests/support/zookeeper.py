"""Debian's ZooKeeper in a process of its own, on loopback, and a link to a port that can be cut."""

import os
import shutil
import socket
import subprocess
import threading
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from urllib.parse import unquote_to_bytes

import pytest

from support.server import wait_until

JAR = Path("/usr/share/java/zookeeper.jar")
CLASSES = f"{JAR}:{JAR.parent}/netty-codec.jar"  # TLS needs the second, which Debian's manifest leaves out
LONGEST_SESSION_MS = 4000  # it grants no more, so that a lost worker is soon missed


class ZooKeeper:
    def __init__(self, folder, more_settings=()):
        if not JAR.exists():
            (pytest.fail if os.environ.get("TRACEGRADE_TEST_REQUIRE_ALL") == "1" else pytest.skip)("needs zookeeper")
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self.port = listener.getsockname()[1]
        self.address, self._data, self._config = f"127.0.0.1:{self.port}", folder / "data", folder / "zoo.cfg"
        settings = {"dataDir": self._data, "clientPortAddress": "127.0.0.1", "clientPort": self.port, "tickTime": 200}
        settings |= {"maxSessionTimeout": LONGEST_SESSION_MS, "admin.enableServer": "false", "forceSync": "no"}
        settings.update(more_settings)
        self._config.write_text("".join(f"{name}={value}\n" for name, value in settings.items()))

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        java = ["java", "-Xmx128m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-Dzookeeper.preAllocSize=1024"]
        command = [*java, "-cp", CLASSES, "org.apache.zookeeper.server.ZooKeeperServerMain", self._config]
        self._process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        try:
            wait_until(self._serves, 60)
        except BaseException:
            self.kill()
            raise

    def kill(self):
        self._process.kill()
        self._process.wait()

    def lose_data(self):
        self.kill()
        shutil.rmtree(self._data)
        self.start()

    def _serves(self):
        assert self._process.poll() is None, "ZooKeeper has ended"
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port), 1) as connection:
            connection.sendall(b"srvr")
            return b"Zookeeper version" in connection.recv(1000)
        return False


class Link:
    """Passes bytes between its own port and another. While it is cut it refuses to, and drops its connections."""

    def __init__(self, listener, port):
        self._listener, self._port, self._sockets, self._is_cut = listener, port, [], False
        self._text = self._late_to = None
        self.address = f"127.0.0.1:{listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def hold_up(self, text):
        """The next request with this text stays on its way, whatever becomes of its sender, until `arrives` is set."""
        self.is_holding, self.arrives, self.answer = False, threading.Event(), b""
        self._text = text

    def cut(self):
        self._is_cut = True
        for each in list(self._sockets):
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def mend(self):
        self._is_cut = False

    def _accept(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=self._listener.accept()[:1], daemon=True).start()

    def _serve(self, near):
        with suppress(OSError), near, socket.create_connection(("127.0.0.1", self._port)) as far:
            self._sockets += [near, far]
            if not self._is_cut:
                (back := threading.Thread(target=self._pass_on, args=[far, near], daemon=True)).start()
                self._pass_on(near, far)
                back.join()

    def _pass_on(self, source, target):
        with suppress(OSError):
            while chunk := source.recv(2**16):
                if self._text and self._text in unquote_to_bytes(chunk.replace(b"+", b" ")).replace(b"`", b""):
                    self._text, self.is_holding = None, True
                    self.arrives.wait()
                    self._late_to = target
                elif source is self._late_to:
                    self.answer += chunk
                target.sendall(chunk)
        with suppress(OSError):
            target.shutdown(socket.SHUT_RDWR)


@contextmanager
def link_to(port):
    with ExitStack() as stack:
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        stack.callback(listener.shutdown, socket.SHUT_RDWR)
        stack.callback((link := Link(listener, port)).cut)
        yield link
