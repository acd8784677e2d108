"""ClickHouse's HTTP interface over the embedded engine, as far as clickhouse-connect needs it, with a server's limits.

usage: python clickhouse_front.py FOLDER PORT SETUP; prints its URL once it listens on loopback. SETUP is JSON.
The engine has one user, and enforces its grants and profile itself. Under the name `reader` it needs READER_PASSWORD
and has `readonly = 1`; under `iso` it has times written with their zone.
"""

import base64
import json
import os
import re
import subprocess
import sys
import tempfile
from contextlib import closing, contextmanager, suppress
from email import message_from_bytes
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import chdb
import lz4.frame
from clickhouse_connect.driver._backend.chdb_backend import CHDB_TRANSPORT_SETTINGS
from clickhouse_connect.driver.binding import format_str, quote_identifier

from support.clickhouse_rules import Refusal, Replicas, Setup, check_request, check_system_grants

INSERT = re.compile(rb"\s*(INSERT INTO .*?) FORMAT (\w+)(?:\n|$)", re.DOTALL)
ENGINE = ".?config-file=server.xml"
NEEDS_OTHER_SERVERS = re.compile(rb" ON CLUSTER 'lone'|(?<=ENGINE = )Replicated|'/clickhouse/[^']*', '{replica}'(, )?")
FAULT = "fault.txt"  # in its folder: the code with which the next reading of a trace fails
READER_PASSWORD = "r3ad/only#pw"
OTHER_ENGINE = os.environ.get("TRACEGRADE_TEST_ENGINE")  # a folder with another version of chdb-core


@contextmanager
def front_process(folder, port=0, **setup):
    """A front in a process of its own, which is killed on leaving, and its URL. `setup` has the fields of Setup."""
    command = [sys.executable, "-m", "support.clickhouse_front", str(Path(folder).resolve()), str(port)]
    environment = os.environ | ({"PYTHONPATH": str(Path(OTHER_ENGINE).resolve())} if OTHER_ENGINE else {})
    with subprocess.Popen(
        [*command, json.dumps(setup)], stdout=subprocess.PIPE, cwd=Path(__file__).parents[1], env=environment
    ) as process:
        try:
            yield process, process.stdout.readline().decode().strip()
        finally:
            process.kill()


@contextmanager
def running_front(folder, port=0, **setup):
    with front_process(folder, port, **setup) as (_, url):
        yield url


def answer_to(server, options, body, credentials):
    user, _, password = base64.b64decode(credentials.removeprefix("Basic ")).decode().partition(":")
    if user == "reader" and password != READER_PASSWORD:
        raise Refusal(516, "reader: Authentication failed. (AUTHENTICATION_FAILED)")
    text = options.pop("query").encode() + b"\n" + body if "query" in options else body
    statement = insert[1] if (insert := INSERT.match(text)) else text
    server.note_settings(options)
    if Path(FAULT).exists() and b"PREWHERE TraceId IN" in statement:
        code = int(Path(FAULT).read_text())
        Path(FAULT).unlink()
        raise Refusal(code, "A fault of the moment.")
    if server.setup.version:
        text = text.replace(b"version()", f"'{server.setup.version}'".encode(), not insert)
    if not check_system_grants(statement, server.setup.grants):
        return b"0\n", 0
    options.pop("prefer_localhost_replica", None)
    if server.setup.cluster and not insert:
        text = NEEDS_OTHER_SERVERS.sub(b"", text)
    with server.replicas.serving(statement, options):
        return execute(text, options, user)


def execute(text, options, user):
    parameters = {key[6:]: options.pop(key) for key in list(options) if key.startswith("param_")}
    settings = [f"{key} = {format_str(value)}" for key, value in options.items() if key not in CHDB_TRANSPORT_SETTINGS]
    with closing(chdb.connect(ENGINE)) as connection, tempfile.NamedTemporaryFile() as data:
        if "database" in options:
            connection.query(f"USE {quote_identifier(options['database'])}")
        if user == "iso":
            connection.query("SET date_time_output_format = 'iso'")
        if user == "reader":
            connection.query("SET readonly = 1")
        if settings:
            connection.query(f"SET {', '.join(settings)}")
        if insert := INSERT.match(text):
            data.write(text[insert.end() :])
            data.flush()
            text = b"%s FROM INFILE '%s' FORMAT %s" % (insert[1], data.name.encode(), insert[2])
        result = connection.query(text.decode(), "TabSeparated", params=parameters)
        return result.bytes(), result.storage_rows_read()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        options = dict(parse_qsl(urlsplit(self.path).query, keep_blank_values=True))
        body, content_type = self.read_body(), self.headers.get("Content-Type", "")
        if content_type.startswith("multipart/"):  # how long parameters are sent
            for part in message_from_bytes(f"Content-Type: {content_type}\n\n".encode() + body).get_payload():
                options[part.get_param("name", header="Content-Disposition")] = part.get_payload(decode=True).decode()
            body = b""
        try:
            check_request(self.path, options)
            answer, rows_read = answer_to(self.server, options, body, self.headers.get("Authorization", ""))
            code = None
        except RuntimeError as error:
            answer, code = str(error).encode(), re.search(r"Code: (\d+)", str(error))[1]
        self.send_response(500 if code else 200)
        if code:
            self.send_header("X-ClickHouse-Exception-Code", code)
        else:
            self.send_header("X-ClickHouse-Summary", json.dumps({"read_rows": str(rows_read)}))
        self.send_header("Content-Length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer)

    def read_body(self):
        if "Content-Length" in self.headers:
            chunks = [self.rfile.read(int(self.headers["Content-Length"]))]
        else:
            chunks = []
            while size := int(self.rfile.readline(), 16):
                chunks.append(self.rfile.read(size + 2)[:-2])
            self.rfile.readline()
        return b"".join(map(lz4.frame.decompress, chunks) if self.headers["Content-Encoding"] == "lz4" else chunks)

    def handle(self):
        with suppress(ConnectionError, ValueError):  # its client was killed, perhaps in the middle of a body
            super().handle()

    def log_message(self, *_):
        pass


class Front(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, port, setup):
        super().__init__(("127.0.0.1", port), Handler)
        self.setup, self.replicas = setup, Replicas(share_storage=not setup.cluster)
        self._settings = set()

    def note_settings(self, options):
        """The name of each setting that a client has sent is a line of `settings.txt`."""
        sent = {name for name in options if not name.startswith("param_")} - CHDB_TRANSPORT_SETTINGS
        if new := sent - self._settings:
            self._settings |= new
            with Path("settings.txt").open("a") as file:
                file.writelines(f"{name}\n" for name in new)


if __name__ == "__main__":
    os.makedirs(sys.argv[1], exist_ok=True)  # noqa: PTH103
    os.chdir(sys.argv[1])  # the engine caches format schemas in the working directory
    setup = Setup(**json.loads(sys.argv[3]))
    setup.write_configuration()
    engine = chdb.connect(ENGINE)  # it stops with its last connection
    front = Front(int(sys.argv[2]), setup)
    print(f"http://127.0.0.1:{front.server_port}", flush=True)
    front.serve_forever()
