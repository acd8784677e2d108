"""A breached stop condition, from a real service to a real gateway."""

import json
from contextlib import contextmanager

import pytest
import yaml

from support.command import tracegrade
from support.gateway import KIM, Site, free_port, refusal
from support.hooks import listening
from support.runs import RunBuilder, to_otlp_json
from support.server import serving, wait_until
from tracegrade.acceptance.criteria import StopCondition
from tracegrade.access.keys import Keys
from tracegrade.alerts.canary import conditions_in
from tracegrade.common.data_folder import DataFolder
from tracegrade.common.errors import UserError
from tracegrade.rules import load_rulebook

KEYS = {"admin": "admin", "gateway": "gate"}
CONDITION = StopCondition(id="twice", stops=["open_ticket"], agent="helper", version="2", runs=2)


@pytest.fixture
def site(tmp_path):
    site = Site(tmp_path)
    (tmp_path / "decision.json").write_text(json.dumps({"stop_conditions": [CONDITION.model_dump(mode="json")]}))
    yield site
    site.close()


def breach(server, record, version="2", **attributes):
    run = RunBuilder(attributes={"gen_ai.agent.name": "helper", "gen_ai.agent.version": version} | attributes)
    run.write("open_ticket", {"order": record}, record, key=record)
    run.call("close_account")
    server.export(to_otlp_json(run.end()), server.gateway_key)
    server.wait_for_verdict(run.trace_id, "FAIL")


def to_reconcile(stop):
    return sorted(write["record_id"] or write["tool"] for write in stop["effects"])


def test_a_breach_alerts_and_stops_the_write_until_a_person_resumes_it(site, tmp_path):
    keys = {role: Keys(DataFolder(tmp_path / "store")).create(name, role, None) for role, name in KEYS.items()}
    site.env["TRACEGRADE_KEY"] = keys["gateway"]
    port, orders = free_port(), (f"O-{number}" for number in range(10**6))
    flags = ["--config", tmp_path / "settings.yaml", "--http-port", port]
    asking = ["--url", f"http://127.0.0.1:{port}", "--key", keys["admin"]]

    @contextmanager
    def service():
        with serving(tmp_path / "store", *flags, key=keys["admin"]) as server:
            server.gateway_key = keys["gateway"]
            yield server

    with listening() as hook, site.stdio("--mode", "enforce", "--stops-from", asking[1], *KIM) as gateway:

        def refused():
            return refusal(gateway.run().ticket(order := next(orders), key=order))

        settings = {"policy": "policy.yaml", "canary": "decision.json", "alerts": [{"url": hook.url, "about": "stop"}]}
        settings["alerts"][0]["secret"] = "5f" * 32
        (tmp_path / "settings.yaml").write_text(yaml.safe_dump(settings))
        assert refused() == "unwatched"
        with service() as server:
            wait_until(lambda: refused() is None)
            breach(server, "T-old", version="1")
            breach(server, "T-trial", **{"trajectory.trial.id": "1"})
            breach(server, "T-1")
            breach(server, "T-2")
            wait_until(lambda: refused() == "stopped")
            assert refusal(gateway.run().ticket("O-held", key="held")) == "stopped"
            assert site.written("O-held") == []
            assert refusal(gateway.run().call("refund", order="O-other", amount=5, key="other")) is None
            alert = json.loads(wait_until(lambda: hook.taken)[0].body)
            assert (alert["kind"], alert["runs"]) == ("stop", 2)
        with service() as server:
            listed = tracegrade("stops", *asking, "--format", "json")
            assert (listed.code, refused()) == (1, "stopped")
            assert to_reconcile(json.loads(listed.out)[0]) == ["T-1", "T-2", "close_account", "close_account"]
            assert "4 writes to reconcile" in tracegrade("stops", *asking).out
            assert tracegrade("stops", *asking[:3], keys["gateway"], "--resume", "twice", "--note", "x").code == 2
            assert tracegrade("stops", *asking, "--resume", "twice", "--note", "Rolled back.").code == 0
            wait_until(lambda: refused() is None)
            breach(server, "T-3")
            breach(server, "T-4")
            wait_until(lambda: refused() == "stopped")
            again, resumed = server.http.get("/api/v1/stops").json()
            assert to_reconcile(again) == ["T-3", "T-4", "close_account", "close_account"]
            assert (resumed["resumed_by"], resumed["note"]) == ("admin", "Rolled back.")


@pytest.mark.parametrize(
    ("condition", "mistake"),
    [("stops: open_tiket", "no write to stop"), ("stops: refund, codes: state.dup", "no finding or gap")],
)
def test_a_mistyped_condition_is_refused(site, tmp_path, condition, mistake):
    (file := tmp_path / "criteria.yaml").write_text(f"stop_conditions: [{{id: one, {condition}}}]")
    with pytest.raises(UserError, match=mistake):
        conditions_in(file, load_rulebook(tmp_path / "policy.yaml", None))


def test_a_blocked_release_is_no_canary(site, tmp_path):
    (file := tmp_path / "decision.json").write_text(json.dumps(json.loads(file.read_text()) | {"decision": "BLOCK"}))
    with pytest.raises(UserError, match="was not promoted"):
        conditions_in(file, load_rulebook(tmp_path / "policy.yaml", None))
