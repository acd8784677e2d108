import pytest

from support.sharing import Rig
from tracegrade.worker import (
    checkpoint,
    coordinator,
    ownership,
)
from tracegrade_store.engine.database import Database


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    with Database.embedded(tmp_path_factory.mktemp("store")) as db:
        yield db


@pytest.fixture
def rig(store, monkeypatch, zookeeper):
    filled = "database = currentDatabase() AND total_rows > 0 AND name != 'schema_migrations'"
    for (table,) in store.rows(f"SELECT name FROM system.tables WHERE {filled} AND engine LIKE '%MergeTree'"):
        store.command(f"TRUNCATE TABLE {table}")
    monkeypatch.setattr(checkpoint, "SAVE_SECONDS", 0)
    monkeypatch.setattr(ownership, "REFRESH_SECONDS", 0)
    monkeypatch.setattr(coordinator, "PATIENCE_SECONDS", 0)
    yield (rig := Rig(store, monkeypatch, zookeeper.address))
    for worker in rig.workers:
        worker._ownership._leave()
