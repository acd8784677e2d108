"""What a failed write leaves in the embedded store, and what the first release left."""

import resource
from contextlib import contextmanager

import pytest

from support.command import tracegrade
from support.server import wait_until
from support.stores import graded, paying, send, statuses
from support.workplace import in_keys
from tracegrade_store.engine.database import Database, StoreError
from tracegrade_store.engine.errors import DiskFull
from tracegrade_store.retention import dump

LARGE = "INSERT INTO api_keys SELECT randomString(1000) FROM numbers(1000)"
READ_ALL = "SELECT count(), sum(cityHash64(record)) FROM api_keys"


@pytest.fixture
def data(tmp_path):
    """A closed store with one run that passes."""
    with Database.embedded(tmp_path / "data/clickhouse") as db:
        send(db, paying("kim").spans)
        graded(db)
    return tmp_path / "data"


@contextmanager
def files_cut_at(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_a_merge_that_is_cut_short_gives_way_to_its_sources(database):
    for _ in range(2):
        database.command(LARGE)
    whole = database.rows(READ_ALL)
    with files_cut_at(1_500_000), database.engine.connect(database=database.name) as unseen:
        unseen.command("OPTIMIZE TABLE api_keys FINAL")  # as the engine does by itself
    wait_until(lambda: database.engine.must_restart)
    assert database.rows(READ_ALL) == whole
    assert not database.rows("SELECT name FROM system.detached_parts")


def test_an_insert_that_is_cut_short_is_refused_and_leaves_nothing(database):
    with files_cut_at(500_000), pytest.raises(DiskFull):
        database.command(LARGE)
    assert database.rows(READ_ALL) == [(0, 0)]


def test_a_store_with_every_definition_empty_or_cut_short_opens_whole(data):
    definitions = [data / "clickhouse/metadata/tracegrade.sql", *data.glob("clickhouse/metadata/tracegrade/*.sql")]
    spans = (data / "clickhouse/metadata/tracegrade/spans.sql").read_bytes()
    for number, file in enumerate(definitions):
        file.write_bytes(file.read_bytes()[: number % 2 * 20])
    assert "PASS" in tracegrade("runs", "--data", data).out
    assert (data / "clickhouse/metadata/tracegrade/spans.sql").read_bytes() == spans
    with Database.embedded(data / "clickhouse") as db:
        send(db, paying("ana", record="P-2").spans)
        graded(db)
        assert list(statuses(db).values()) == ["PASS", "PASS"]


def test_a_table_whose_rows_cannot_be_found_is_not_made_anew_and_empty(data):
    (data / "clickhouse/metadata/tracegrade/spans.sql").write_bytes(b"")
    (data / "clickhouse/data/tracegrade/spans").unlink()
    with pytest.raises(StoreError, match=r"spans\.sql is cut short"):
        Database.embedded(data / "clickhouse")


def test_an_interrupted_erasure_leaves_no_table_that_drops_a_merges_sources_at_once(data):
    with Database.embedded(data / "clickhouse") as db:
        db.command("ALTER TABLE spans MODIFY SETTING old_parts_lifetime = 0")
    with Database.embedded(data / "clickhouse") as db:
        assert "old_parts_lifetime = 9" in db.rows("SHOW CREATE TABLE spans")[0][0]


def test_a_part_that_broke_for_another_cause_is_kept_until_an_erasure(data):
    (rows,) = data.glob("clickhouse/data/tracegrade/spans/*/data.bin")
    rows.write_bytes(rows.read_bytes()[:-1])
    for command, left in ((["runs"], 1), (["erase", "--user", "kim"], 0)):
        assert tracegrade(*command, "--data", data).code == 0
        assert len([*data.glob("clickhouse/store/*/*/detached/*")]) == left


@pytest.mark.parametrize(("last", "revoked"), [("create", []), ("revoke", ["first"])])
def test_a_key_record_that_is_cut_short_makes_no_key_and_still_revokes(last, revoked, tmp_path):
    tracegrade("keys", "create", "first", "--role", "agent", "--data", tmp_path)
    tracegrade(
        "keys", *(["create", "second", "--role", "agent"] if last == "create" else [last, "first"]), "--data", tmp_path
    )
    (tmp_path / "keys.jsonl").write_bytes((tmp_path / "keys.jsonl").read_bytes()[:-60])
    assert tracegrade("keys", "create", "third", "--role", "agent", "--data", tmp_path).code == 0
    assert in_keys(tmp_path) == {("key is revoked", name): name in revoked for name in ("first", "third")}


def test_a_second_try_at_a_restore_deletes_no_span_that_came_after_the_first(data, tmp_path):
    assert tracegrade("backup", tmp_path / "backup.zip", "--data", data).code == 0
    with Database.embedded(tmp_path / "new/clickhouse") as db:
        dump.note_restore(db, is_under_way=True)
        send(db, paying("ana").spans)
    assert "has not ended" in tracegrade("runs", "--data", tmp_path / "new").err
    assert "not empty" in tracegrade("restore", tmp_path / "backup.zip", "--data", tmp_path / "new").err
