"""Commands on a real file system that is full before they begin."""

import base64
import json
import os

import pytest

from support.runs import to_otlp_json
from support.server import serving, wait_until
from support.small_disk import small_disk
from support.stores import paying
from support.traffic import encoded, over_http


@pytest.fixture
def disk(tmp_path):
    with small_disk(tmp_path / "disk", 64) as disk:
        yield disk


def assert_one_line(done, saying):
    assert (done.code, done.err.count("\n")) == (2, 1), done.err
    assert saying in done.err


def test_erase_and_serve_refuse_in_one_line_and_the_store_still_answers(disk, tmp_path, policy):
    (tmp_path / "run.json").write_text(json.dumps(to_otlp_json(paying("kim").spans)))
    assert disk.run("import", tmp_path / "run.json", "--policy", policy).code == 0
    disk.fill()
    assert "Nothing is stored" in disk.run("erase", "--user", "nobody").out
    assert_one_line(disk.run("erase", "--user", "kim"), "is full. Make room, and try again.")
    assert_one_line(disk.run("serve", "--http-port", 0, "--grpc-port", 0), "No space left on device")
    assert "PASS" in disk.run("runs").out
    disk.make_room()
    assert "Erased 1 run." in disk.run("erase", "--user", "kim").out


def test_the_old_keys_stand(disk):
    key = disk.run("keys", "create", "first", "--role", "admin").out.strip()
    stored = (disk.from_outside / "data/keys.jsonl").read_bytes()
    disk.fill()
    assert_one_line(disk.run("keys", "create", "second", "--role", "agent"), "No space left on device")
    assert (disk.from_outside / "data/keys.jsonl").read_bytes() == stored
    disk.make_room()
    with serving(disk.path / "data", key=key, launcher=disk.launcher) as server:
        server.export(to_otlp_json(paying().spans))


def test_an_erasure_with_no_room_for_its_copy_is_refused_and_the_service_goes_on(disk, policy):
    large = paying("ana", attributes={"noise": base64.b64encode(os.urandom(6 * 2**20)).decode()})
    with serving(disk.path / "data", "--policy", policy, launcher=disk.launcher) as server:
        server.export(to_otlp_json(large.spans + paying("kim").spans))
        wait_until(lambda: server.sql("SELECT count() FROM runs") == [[2]])
        disk.fill(leaving=4 * 2**20)
        assert over_http(server, encoded(paying().spans)) == "retry"  # the rest is kept for other writes
        assert server.http.post("/api/v1/erase", json={"user_id": "kim"}).status_code == 503
        assert server.sql("SELECT count() FROM runs WHERE user_id = 'ana'") == [[1]]
        disk.make_room()
        assert server.http.post("/api/v1/erase", json={"user_id": "kim"}).is_success
        assert server.sql("SELECT DISTINCT TraceId FROM spans") == [[large.trace_id]]
