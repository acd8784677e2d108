"""Alerts and exported verdicts, from a real service to real receivers."""

import base64
import json
import re
from contextlib import contextmanager

import pytest
import yaml
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from standardwebhooks import Webhook

from support.command import tracegrade
from support.hooks import listening
from support.runs import SHOP_POLICY, RunBuilder, to_otlp_json
from support.server import serving, wait_until
from support.stores import graded, paying
from support.stores import send as store
from tracegrade.alerts.evaluations import Evaluations
from tracegrade.common.errors import UserError
from tracegrade.config.settings import Settings, load_settings

SECRET = "whsec_" + base64.b64encode(b"twenty-four bytes of key").decode()


@pytest.fixture
def hook():
    with listening() as hook:
        yield hook


@pytest.fixture
def service(tmp_path, hook):
    (tmp_path / "policy.yaml").write_text(SHOP_POLICY)

    @contextmanager
    def started(*flags, **settings):
        usual = {"alerts": [{"url": hook.url, "secret": SECRET}], "policy": "policy.yaml", "settle": 0}
        (tmp_path / "settings.yaml").write_text(yaml.safe_dump(usual | settings))
        with serving(tmp_path / "data", "--config", tmp_path / "settings.yaml", *flags) as server:
            yield server

    return started


def send(server, tool="close_account", *, count=1, sealed=True, **attributes):
    runs = [RunBuilder(attributes=attributes) for _ in range(count)]
    for run in runs:
        run.call(tool)
        run.end(sealed=sealed)
    server.export(to_otlp_json([span for run in runs for span in run.spans]))
    wait_until(lambda: server.verdict(runs[-1].trace_id))
    return runs


def received(hook, count):
    wait_until(lambda: len(hook.taken) >= count)
    return [Webhook(SECRET).verify(request.body, request.headers) for request in hook.taken]


@pytest.mark.parametrize("secret", ["5f" * 32, base64.b64encode(b"seventeen bytes ?").decode().rstrip("=")])
def test_a_secret_without_its_prefix_is_read_as_the_verifier_reads_it(service, hook, secret):
    with service(alerts=[{"url": hook.url, "secret": secret}]) as server:
        send(server)
        request = wait_until(lambda: hook.taken)[0]
    assert Webhook(secret).verify(request.body, request.headers) == json.loads(request.body)


def is_delivered(server):
    alerts = server.http.get("/api/v1/alerts").json()
    return alerts and all(each["state"] == "delivered" for alert in alerts for each in alert["deliveries"])


def test_alerts_are_grouped_and_retried_across_a_kill_and_not_repeated_by_a_regrade(service, hook, tmp_path):
    hook.status = 503
    with service(alert_interval="1h", public_url="https://traces.example.com/") as server:
        (first,) = send(server)
        wait_until(lambda: hook.refused)
        held = send(server, count=2) + send(server)
        send(server, "check_id")
    hook.status = 200
    with service(alert_interval="1h", public_url="https://traces.example.com/") as server:
        (alert,) = received(hook, 1)
        assert (alert["code"], alert["run_ids"]) == ("authority.tool_not_allowed", [first.trace_id])
        assert alert["id"] == hook.refused[0].headers["webhook-id"]
        assert alert["url"] == "https://traces.example.com/blast-radius?code=authority.tool_not_allowed&agent=clerk"
        send(server, **{"gen_ai.agent.name": "other"})
        assert received(hook, 2)[1]["agent"] == "other"  # so the held runs have been looked at too
        wait_until(lambda: is_delivered(server))
    (tmp_path / "policy.yaml").write_text(SHOP_POLICY + "version: '2'\n")
    with service(alert_interval="0") as server:
        assert received(hook, 3)[2]["run_ids"] == sorted(run.trace_id for run in held)
        assert tracegrade("regrade", "--url", server.url).code == 0
        assert server.verdict(first.trace_id)["policy"]["version"] == "2"
        (last,) = send(server)
        assert [alert["run_ids"] for alert in received(hook, 4)[3:]] == [[last.trace_id]]


def test_slack_gets_a_senders_names_only_as_plain_text(service, hook):
    name = "<!channel> <https://example.com|here> *bold*"
    with service(alerts=[{"url": hook.url, "format": "Slack"}], public_url="https://traces.example.com") as server:
        send(server, **{"gen_ai.agent.name": name, "gen_ai.agent.version": name, "trajectory.run.id": ""})
        message = json.loads(wait_until(lambda: hook.taken)[0].body)
    *plain, links = (block["text"] for block in message["blocks"])
    assert {text["type"] for text in plain} == {"plain_text"} and message["mrkdwn"] is False
    assert "&lt;!channel&gt;" in message["text"] and "<" not in json.dumps([plain, message["text"]])
    assert re.fullmatch(r"(<https://traces\.example\.com/[^\s<>|*]+\|[\w ]+>( · )?){2}", links["text"])


def test_a_rising_share_of_inconclusive_runs_alerts_once(service, hook):
    with service(inconclusive_window="1m", inconclusive_min_runs=10, inconclusive_rise=0.3) as server:
        send(server, "check_id", count=3, sealed=False, **{"gen_ai.agent.name": "rare"})
        send(server, "check_id", count=20, **{"gen_ai.agent.name": "steady"})
        send(server, "check_id", count=6)
        send(server, "check_id", count=4, sealed=False)
        (alert,) = received(hook, 1)
        assert alert["title"] == "4 of 10 runs of clerk in 1 min are INCONCLUSIVE, up from 0%"
        wait_until(lambda: is_delivered(server))
    with service(inconclusive_window="1m", inconclusive_min_runs=10, inconclusive_rise=0.3) as server:
        send(server)
        assert [alert["kind"] for alert in received(hook, 2)] == ["inconclusive", "critical"]


def test_runs_that_wait_longer_than_the_window_for_their_roots_count(service, hook):
    runs = [RunBuilder() for _ in range(10)]
    with service(settle=0.3, inconclusive_window="5s", inconclusive_min_runs=10) as server:
        server.export(to_otlp_json([run.call("check_id") for run in runs]))
        assert received(hook, 1)[0]["figures"]["inconclusive"] == 10


def test_an_alert_from_before_the_root_is_corrected_and_holds_up_no_other_service(service, hook):
    with service(alert_interval="1h") as server:
        for count, name in ((1, "alpha"), (3, "beta")):
            run = RunBuilder(attributes={"trajectory.run.id": name})
            run.checks()
            run.pay(grant={"verdict": "deny"})
            run.spans[1].resource = {"service.name": name}
            run.end()
            server.export(to_otlp_json(run.spans[1:]))
            early = received(hook, count)[-1]
            assert (early["agent"], early["run_ids"], early["is_correction"]) == (None, [run.trace_id], False)
            server.export(to_otlp_json(run.spans[:1]))
            late = received(hook, count + 1)[-1]
            assert (late["id"], late["agent"], late["run_ids"]) == (early["id"], "clerk", [name])
            assert late["is_correction"] and late["title"] == f"Correction: {early['title']} of clerk"
            assert server.verdict(run.trace_id)["run_id"] == name
        listed = server.http.get("/api/v1/alerts").json()
        assert [(each["agent"], each["tenants"]) for each in listed] == [("clerk", ["north"])] * 2
    assert len({request.headers["webhook-id"] for request in hook.taken}) == 4


def test_an_alert_is_withdrawn_once_its_runs_are_cleared_even_across_an_outage(service, hook, tmp_path):
    with service() as server:
        send(server)
        wait_until(lambda: is_delivered(server))
    hook.status = 503
    (tmp_path / "policy.yaml").write_text(SHOP_POLICY.replace("{forbidden: true}", "{effect: read}"))
    with service() as server:
        assert tracegrade("regrade", "--url", server.url).code == 0
        wait_until(lambda: hook.refused)
        hook.status = 200
        first, second = received(hook, 2)
    assert (second["id"], first["cleared_runs"], second["cleared_runs"]) == (first["id"], 0, 1)
    assert second["title"] == f"Correction: No longer found: {first['title']}"
    assert hook.refused[0].headers["webhook-id"] == hook.taken[1].headers["webhook-id"]


def test_of_two_workers_one_alerts_and_the_other_takes_over(service, hook, clickhouse_url, zookeeper):
    store = ("--clickhouse", f"{clickhouse_url}/alerting", "--zookeeper", zookeeper.address)
    with service(*store, alert_interval="0") as server:
        with service(*store, "--roles", "worker", alert_interval="0"):
            (first,) = send(server)
            wait_until(lambda: is_delivered(server))
        (second,) = send(server)
        wait_until(lambda: second.trace_id.encode() in hook.taken[-1].body)
    alerts = {alert["id"]: alert["run_ids"] for alert in received(hook, 2)}
    assert [*alerts.values()] == [[first.trace_id], [second.trace_id]]


def test_verdicts_go_out_as_evaluation_records_even_after_an_outage(service, hook):
    hook.status, settings = 503, {"alerts": [], "evaluations_url": hook.url, "evaluations_headers": {"X-Team": "a"}}
    with service(**settings) as server:
        (run,) = send(server)
        wait_until(lambda: hook.refused)
    hook.status = 200
    with service(**settings):
        (request,) = wait_until(lambda: hook.taken)
    assert (request.path, request.headers["X-Team"]) == ("/v1/logs", "a")
    records = ExportLogsServiceRequest.FromString(request.body).resource_logs[0].scope_logs[0].log_records
    targets = {(record.event_name, record.trace_id.hex(), record.span_id.hex()) for record in records}
    assert targets == {("gen_ai.evaluation.result", run.trace_id, run.root.span_id)}
    values = [{pair.key.rpartition(".")[2]: pair.value.string_value for pair in each.attributes} for each in records]
    failed = {each["name"]: each["explanation"] for each in values if each["label"] == "fail"}
    assert failed == dict.fromkeys(["tracegrade.verdict", "tracegrade.authority"], "authority.tool_not_allowed")


def test_a_receiver_that_refuses_a_large_batch_still_gets_each_verdict(database):
    def answer(request):
        hook.status = 200  # for the halves
        return b""

    with listening(answer) as hook:
        hook.status = 413
        evaluations = Evaluations(database, Settings(evaluations_url=hook.url))
        runs = [paying(record=f"P-{number}") for number in range(3)]
        store(database, [span for run in runs for span in run.spans])
        graded(database)
        evaluations()
    groups = [ExportLogsServiceRequest.FromString(request.body).resource_logs[0] for request in hook.taken]
    taken = {record.trace_id.hex() for group in groups for record in group.scope_logs[0].log_records}
    assert (len(hook.refused), taken) == (1, {run.trace_id for run in runs})


@pytest.mark.parametrize(
    ("alerts", "cause"),
    [
        ("[{url: 'https://example.com/hunter2'}]", "alerts[0]: a webhook needs a `secret`"),
        ("[{url: example.com/hunter2, format: slack}]", "starts with http"),
        ("[{url: '${NO_SUCH_HOOK}', format: slack}]", "alerts[0].url: the variable NO_SUCH_HOOK is not set"),
        ("[{url: 'https://a', format: slack}, {url: 'https://b', format: slack}]", "`name` of its own"),
        ("[{url: 'https://a', format: slack, about: critcal}]", "alerts[0].about[0]"),
    ],
)
def test_a_destination_that_cannot_work_is_refused(tmp_path, alerts, cause):
    (tmp_path / "settings.yaml").write_text(f"alerts: {alerts}\n")
    with pytest.raises(UserError, match=re.escape(cause)) as raised:
        load_settings(tmp_path / "settings.yaml")
    assert "hunter2" not in raised.value.message
