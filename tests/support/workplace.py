"""A folder with something for every command to work on, and what a user would find in it afterwards."""

import json
import shutil
from contextlib import chdir, closing
from pathlib import Path
from unittest.mock import patch

from support.command import tracegrade
from support.gateway import KIM, Site
from support.runs import SHOP_POLICY, to_otlp_json
from support.stores import graded, paying, send
from support.suites import SUPPORT, run_suite
from tracegrade.access.keys import Keys
from tracegrade.access.opening import open_database
from tracegrade.common.data_folder import DataFolder
from tracegrade.common.errors import UserError
from tracegrade.config.settings import Settings
from tracegrade.privacy.backup import verify
from tracegrade_store.engine import migrate
from tracegrade_store.engine.database import Database
from tracegrade_store.records.stops import Stop, save_stop

FIRST_RELEASE = 7  # its last migration
TASK = "refund-broken"
_STORED = {
    "spans": "SELECT TraceId, count() FROM otel_traces GROUP BY ALL",
    "verdict": "SELECT run_id, status FROM runs",
    "is resumed": "SELECT id, resumed_ns > 0 FROM stops FINAL",
    "suite": "SELECT DISTINCT id, 1 FROM suites",
    "columns": "SELECT table, count() FROM system.columns WHERE database = currentDatabase()"
    " AND table NOT LIKE '\\_tmp%' GROUP BY ALL",
}


def furnish(folder):
    """Gives the ids that commands need."""
    folder.mkdir()
    (folder / "policy.yaml").write_text(SHOP_POLICY)
    (folder / "strict.yaml").write_text(SHOP_POLICY.replace("check_id: {effect: read}", "check_id: {forbidden: true}"))
    (folder / "new.json").write_text(json.dumps(to_otlp_json(paying("lee", record="P-3").spans)))
    for name in ("earlier.jsonl", "earlier.yaml"):
        (folder / name).write_text("{}\n" * 3)
    kim, ana = paying("kim"), paying("ana", record="P-2", is_checked=False)
    with chdir(folder):
        DataFolder(Path("data")).create()
        DataFolder(Path("data")).redaction_key()
        with Database.embedded(folder / "data/clickhouse") as db:
            send(db, kim.spans + ana.spans)
            graded(db, data=Path("data"))
            save_stop(db, Stop("s-1", "subject", "twice", "It paid twice.", "agent", ["pay"], 0, 1))
        released = migrate.read_migrations()[:FIRST_RELEASE]
        with (
            patch.object(migrate, "read_migrations", lambda: released),
            Database.embedded(folder / "old/clickhouse") as db,
        ):
            send(db, kim.spans)
        assert tracegrade("keys", "create", "first", "--role", "agent", "--data", "data").code == 0
        assert tracegrade("backup", "backup.zip", "--data", "data").code == 0
    done = run_suite(SUPPORT, folder / "results", "--agent", "careful", "--task", TASK, "-k", 1, "--no-controls")
    assert done.code == 0, done.err
    return {"passed": kim.trace_id, "failed": ana.trace_id} | _use_gateway(folder / "gateway")


def _use_gateway(folder):
    folder.mkdir()
    with closing(Site(folder)) as site, site.stdio("--mode", "enforce", *KIM) as gateway:
        held = [gateway.run().call("refund", order=order, amount=500).meta["tracegrade/approval"] for order in "AB"]
        gateway.run().ticket("O-1", key="k", then="stall")
    assert tracegrade("approvals", "grant", held[1], "--data", site.data).code == 0
    (write,) = _listed("approvals", "uncertain", "--data", site.data)
    return {"pending": held[0], "granted": held[1], "uncertain": write["id"]}


def copy(template, folder):
    shutil.rmtree(folder, ignore_errors=True)
    return shutil.copytree(template, folder, symlinks=True)


def in_store(data, url=None):
    """Nothing, where there is no store or it says that its restore has not ended."""
    if not url and not (data / "clickhouse").exists():
        return {}
    try:
        db = open_database(Settings(data=data, clickhouse=url))
    except UserError as error:
        if "has not ended" in error.message:
            return {}
        raise
    with db:
        found = {(what, name): value for what, query in _STORED.items() for name, value in db.rows(query)}
        assert not [*data.glob("clickhouse/store/*/*/detached/*")], "no erasure would reach these"
        return found | in_keys(db if url else data)


def in_keys(place):
    keys = Keys(place if isinstance(place, Database) else DataFolder(place))
    return {("key is revoked", key.name): bool(key.revoked_at) for key in keys.all()}


def in_journal(data):
    if not (data / "gateway.sqlite").exists():
        return {}
    requests = _listed("approvals", "list", "--status", "all", "--data", data)
    writes = _listed("approvals", "uncertain", "--data", data)
    return {each["id"]: each.get("status", "uncertain") for each in requests + writes}


def in_files(folder, pattern):
    """Contents hold times and random ids, so each file stands for its shape."""
    return {file.name: _shape(file) for file in folder.glob(pattern) if not file.name.startswith(".")}


def _shape(file):
    if file.suffix == ".zip":
        return sorted(verify(file).members)
    if file.suffix == ".json":
        return sorted(json.loads(file.read_text()))
    return file.read_text().count("\n"), file.read_text()[-1:]


def _listed(*command):
    done = tracegrade(*command, "--json")
    assert done.code == 0, done.err
    return [json.loads(line) for line in done.out.splitlines()]
