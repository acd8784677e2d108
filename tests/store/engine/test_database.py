import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tracegrade_store.engine.database import Database, FolderInUse, StoreError, StoreUnavailable


def test_an_insert_outlives_a_kill(tmp_path):
    script = """
import os, pathlib, sys
sys.path[:0] = sys.argv[2:]
from support.otlp import request, span, store
from tracegrade_store.engine.database import Database
db = Database.embedded(pathlib.Path(sys.argv[1]))
store(db, request(span()))
os.kill(os.getpid(), 9)
"""
    assert subprocess.run([sys.executable, "-c", script, "my data", *sys.path], cwd=tmp_path).returncode == -9
    assert [path.name for path in tmp_path.iterdir()] == ["my data"]
    with Database.embedded(tmp_path / "my data") as db:
        assert db.rows("SELECT count() FROM otel_traces") == [(1,)]


def test_a_folder_opens_only_once(database, tmp_path):
    with pytest.raises(FolderInUse, match="in use by another tracegrade"):
        Database.embedded(tmp_path / "store")


@pytest.mark.parametrize("name", ["file", "data?"])
def test_an_unusable_folder_is_explained(tmp_path, name):
    (tmp_path / "file").touch()
    with pytest.raises(StoreError, match="Cannot use"):
        Database.embedded(tmp_path / name)


def test_threads_share_a_database(any_database):
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(lambda n: any_database.rows("SELECT {n:UInt8}", {"n": n}), range(20)))
    assert answers == [[(n,)] for n in range(20)]


def test_a_wrong_query_is_not_worth_retrying(any_database):
    with pytest.raises(StoreError, match=r"\AUnknown table.*\Z") as caught:
        any_database.rows("SELECT * FROM nowhere")
    assert not isinstance(caught.value, StoreUnavailable)


def test_an_absent_server_is_unavailable_and_its_password_unsaid():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        with pytest.raises(StoreUnavailable, match=r"\AClickHouse is unavailable.*\Z") as caught:
            Database.server(f"http://me:hunter2@127.0.0.1:{unheard.getsockname()[1]}")
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize("url", ["localhost:8123", "clickhouse://localhost", "http://", "http://localhost:port"])
def test_a_malformed_url_is_explained(url):
    with pytest.raises(StoreError, match="has the form"):
        Database.server(url)


def test_no_partition_or_table_is_too_large_to_drop(any_database):
    limits = "SELECT value, changed FROM system.settings WHERE name LIKE 'max_%_size_to_drop'"
    assert any_database.rows(limits) == [("0", 1)] * 2  # only a changed one overrides the server's own
