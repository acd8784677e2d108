"""No OpenTelemetry Collector is run: its requests are made here, as its configuration words them."""

import re
import sys

import httpx2
import yaml

from support.command import tracegrade
from support.deploy import DEPLOY
from support.otlp import log_record, logs_request, request, span
from support.server import serving
from tracegrade_collector.limits import MIB, Limits

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd


def test_each_pipeline_is_unsampled_durable_and_accepted(tmp_path):
    admin, agent = (
        tracegrade("keys", "create", role, "--role", role, "--data", tmp_path).out.strip()
        for role in ("admin", "agent")
    )
    bodies = {"traces": request(span()), "logs": logs_request(log_record())}
    with serving(tmp_path, key=admin) as server:
        values = {"TRACEGRADE_URL": server.url, "TRACEGRADE_KEY": agent}
        text = (DEPLOY / "otel-collector.yaml").read_text()
        config = yaml.safe_load(re.sub(r"\$\{env:(\w+)}", lambda found: values[found[1]], text))
        for signal, pipeline in config["service"]["pipelines"].items():
            assert "processors" not in pipeline and set(pipeline["receivers"]) <= config["receivers"].keys()
            (exporter,) = (config["exporters"][name] for name in pipeline["exporters"])
            storage = exporter["sending_queue"]["storage"]
            assert storage in config["service"]["extensions"] and config["extensions"][storage]["fsync"]
            assert exporter["retry_on_failure"]["max_elapsed_time"] == "0s"
            headers = {"content-type": "application/x-protobuf", "content-encoding": exporter["compression"]}
            body = zstd.compress(bodies[signal].SerializeToString())
            url = f"{exporter['endpoint']}/v1/{signal}"
            httpx2.post(url, content=body, headers=headers | exporter["headers"]).raise_for_status()
        assert server.sql("SELECT Sender FROM otel_traces UNION ALL SELECT Sender FROM log_records") == [["agent"]] * 2


def test_its_receivers_take_as_much_as_ours():
    protocols = yaml.safe_load((DEPLOY / "otel-collector.yaml").read_text())["receivers"]["otlp"]["protocols"]
    sizes = protocols["grpc"]["max_recv_msg_size_mib"] * MIB, protocols["http"]["max_request_body_size"]
    assert sizes == (Limits().request_bytes,) * 2
