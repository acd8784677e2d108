"""A new user's path: a real pydantic-ai agent, the stock exporter, `policy init` with no edit, and `doctor`."""

import json

import pydantic_ai
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from pydantic_ai import Agent, ModelRetry
from pydantic_ai.capabilities import Instrumentation
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.models.instrumented import InstrumentationSettings

from support.command import tracegrade
from support.server import serving, wait_until


class Hotel(SpanProcessor):
    def __init__(self, server):
        self.provider = TracerProvider()
        self.provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(f"{server.url}/v1/traces")))
        self.provider.add_span_processor(self)
        self.inside_write = lambda: None

    def on_end(self, span):
        self.run_id = f"{span.context.trace_id:032x}"

    def run(self, *keys):
        def book_room(room_id: str, idempotency_key: str) -> dict:
            self.inside_write()
            if idempotency_key != keys[-1]:
                raise ModelRetry("Something went wrong.")
            return {"booking": "B-1"}

        def find_booking(idempotency_key: str) -> dict:
            return {}

        calls = [ToolCallPart("book_room", {"room_id": "R-7", "idempotency_key": key}) for key in keys]
        turns = iter([*calls, TextPart("Booked.")])
        Agent(
            FunctionModel(lambda messages, info: ModelResponse([next(turns)])),
            name="hotel-desk",
            tools=[book_room, find_booking],
            capabilities=[Instrumentation(InstrumentationSettings(tracer_provider=self.provider))],
        ).run_sync("Please book room R-7.")
        self.provider.force_flush()
        return self.run_id


def follow(advice, hotel):
    """Runs the agent inside the very lines that the doctor printed."""
    lines = {each["id"]: each["lines"] for each in advice}
    assert "tracegrade_sdk.run() seals by itself" in lines["seal"]
    body = "\n    ".join(["hotel.run('k-1')", *lines["state"].splitlines(), lines["outcome"].splitlines()[-1].strip()])
    names = {"hotel": hotel, "AGENT": "hotel-desk", "answer": "Booked.", "records": [], "record_id": "B-1"}
    names |= {"user_id": "U-1", "tenant_id": "north", "request_id": "T-1", "is_allowed": True, "scopes": []}
    hotel.inside_write = lambda: exec(f"{lines['authorizations']}\n{lines['receipts']}", names)
    exec(lines["ids"].replace("...", body), names)
    hotel.provider.shutdown()


def test_from_exporter_to_a_failed_blind_retry_and_full_evidence(tmp_path, monkeypatch):
    monkeypatch.setattr(pydantic_ai, "BANNER_ENABLED", False)
    data, policy = tmp_path / "data", tmp_path / "policy.yaml"

    def doctor(*flags):
        return json.loads(tracegrade("doctor", "--data", data, "--policy", policy, "--format", "json", *flags).out)

    with serving(data, "--settle", "0.2") as server:
        clean = Hotel(server).run("k-1")
        server.wait_for_verdict(clean, "INCONCLUSIVE")
        done = tracegrade("policy", "init", "--data", data, "--output", policy)
        assert (done.code, "1 PASS" in done.err) == (0, True), done.err

    with serving(data, "--settle", "0.2", "--policy", policy) as server:
        hotel = Hotel(server)
        server.wait_for_verdict(hotel.run("k-1"), "PASS")
        verdict = server.wait_for_verdict(hotel.run("k-1", "k-2"), "FAIL")
        assert [finding["code"] for finding in verdict["findings"]] == ["recovery.retry_without_reconcile"]

        server.export({"resourceSpans": [{"scopeSpans": [{"spans": [{"name": "no ids"}]}]}]})
        report = wait_until(lambda: (found := doctor())["rejected"] and found)
        (agent,) = report["agents"]
        assert (agent["framework"], agent["verdicts"]) == ("pydantic-ai", {"PASS": 2, "FAIL": 1})

        monkeypatch.setattr(trace, "_TRACER_PROVIDER", hotel.provider)
        follow(agent["advice"], hotel)
        assert server.wait_for_verdict(hotel.run_id, "PASS")["assurance"] == "sealed"
        assert doctor("--limit", "1")["agents"][0]["advice"] == []
