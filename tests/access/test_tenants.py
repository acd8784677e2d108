"""South's keys against north's runs, through a real service."""

import json
import uuid
from contextlib import closing
from dataclasses import replace
from types import SimpleNamespace

import grpc
import pytest

from support.command import tracegrade
from support.gateway import KIM, Site
from support.oracles import POLICY, claim, web_server
from support.otlp import log_record, logs_request, request, span, store
from support.runs import OMIT, SHOP_POLICY, RunBuilder, in_short, rulebook, to_otlp_json, verdicts
from support.server import PATIENCE, bearer, serving, wait_until
from tracegrade.access.keys import Keys
from tracegrade.client.connection import Client
from tracegrade.client.grading_service import wait_until_graded
from tracegrade.common.data_folder import DataFolder
from tracegrade_collector.otlp import decode_json
from tracegrade_graders.runs.tenants import separated
from tracegrade_schemas.attributes import AUTHORIZATION_TENANT
from tracegrade_schemas.span import Sender
from tracegrade_schemas.tenancy import name_of, run_id_of, tenant_of
from tracegrade_store.queries.sql import QueryRefused, run_query
from tracegrade_store.records.api_keys import add_records

PRIVATE = "P-private"


def payment(record=PRIVATE, **options):
    run = RunBuilder(**options)
    run.checks()
    run.pay(record)
    run.end()
    return run


def send(keyed, spans, agent):
    """The gateway's spans go first, with its key, which has no tenant."""
    for name, is_gateways in (("gateway", True), (agent, False)):
        keyed.server.export(
            to_otlp_json([s for s in spans if (s.service == "gateway") == is_gateways]), keyed.keys[name]
        )


def settle(keyed):
    wait_until_graded(Client.local(keyed.server.url, keyed.keys["north-admin"]))


def get(keyed, who, route, **params):
    return keyed.server.http.get(f"/api/v1/{route}", params=params, headers=bearer(keyed.keys[who]))


def post(keyed, who, route, **body):
    return keyed.server.http.post(f"/api/v1/{route}", json=body, headers=bearer(keyed.keys[who]))


def everything_seen(keyed, who, names):
    names = [*names, *(f"@{tenant}/{name}" for name in names for tenant in ("north", ""))]
    replies = [
        get(keyed, who, f"{route}/{name}") for route in ("runs", "history", "tree", "conversations") for name in names
    ]
    replies += [
        post(keyed, who, route, run_ids=names) for route in ("spans", "verdicts", "deliveries", "turns", "totals")
    ]
    replies += [get(keyed, who, "runs"), get(keyed, who, "runs", tenant_id="north"), get(keyed, who, "status")]
    replies.append(get(keyed, who, "during", first_ns=0, last_ns=2**63))
    tables = post(keyed, who, "sql", query="SHOW TABLES").json()["rows"]
    replies += [post(keyed, who, "sql", query=f"SELECT * FROM {table}") for (table,) in tables]
    return "\n".join(reply.text for reply in replies)


@pytest.mark.parametrize("south_is_first", [True, False])
def test_reusing_ids_neither_spoils_nor_reveals_another_tenants_run(keyed, south_is_first):
    name = uuid.uuid4().hex
    claims = {"trajectory.run.id": name, "trajectory.task.id": name}
    ours = payment(attributes=claims)
    same_ids = RunBuilder(trace_id=ours.trace_id, attributes=claims)  # its root and its call have north's span ids
    same_ids.call("close_account")
    same_task = payment("P-south", attributes=claims | {"trajectory.run.id": f"@north/{name}"}, at=-60_000)
    same_name = RunBuilder(attributes=claims)

    def south():
        send(keyed, [*same_ids.end()[:2], *same_name.end(), *same_task.spans], "south-agent")
        record = log_record(trace_id=bytes.fromhex(ours.trace_id), span_id=b"nowhere!")
        headers = bearer(keyed.keys["south-agent"]) | {"Content-Type": "application/x-protobuf"}
        keyed.server.http.post(
            "/v1/logs", content=logs_request(record).SerializeToString(), headers=headers
        ).raise_for_status()

    for step in [south, lambda: send(keyed, ours.spans, "north-agent")][:: 1 if south_is_first else -1]:
        step()
        settle(keyed)
    found = get(keyed, "north-admin", f"runs/{name}").json()
    assert (found["verdict"], found["run_id"], found["tenant_id"]) == ("PASS", f"@north/{name}", "north")
    theirs = get(keyed, "south-admin", f"runs/{name}").json()
    assert (theirs["verdict"], theirs["tenant_id"]) == ("FAIL", "south")
    assert PRIVATE in everything_seen(keyed, "north-admin", [name, ours.trace_id])
    assert PRIVATE not in everything_seen(keyed, "south-admin", [name, ours.trace_id])
    assert "close_account" not in everything_seen(keyed, "north-admin", [name, ours.trace_id])
    assert get(keyed, "south-admin", f"runs/@north/{name}").json()["run_id"] == f"@south/@north/{name}"
    unsure = get(keyed, "reader", f"runs/{name}")
    assert (unsure.status_code, f"@north/{name} or @south/{name}" in unsure.text) == (409, True)


def test_spans_and_log_records_over_grpc_stay_with_their_keys_tenant(keyed):
    ours = payment()
    send(keyed, ours.spans, "north-agent")
    theirs = RunBuilder(trace_id=ours.trace_id)
    theirs.call("close_account", grant=OMIT)
    record = log_record("from-south", trace_id=bytes.fromhex(ours.trace_id), span_id=bytes.fromhex(ours.root.span_id))
    messages = {"trace": decode_json(json.dumps(to_otlp_json(theirs.end())).encode()), "logs": logs_request(record)}
    metadata = [("authorization", f"Bearer {keyed.keys['south-agent']}")]
    with grpc.insecure_channel(f"127.0.0.1:{keyed.server.grpc_port}", [("grpc.enable_http_proxy", 0)]) as channel:
        for signal, message in messages.items():
            export = channel.unary_unary(f"/opentelemetry.proto.collector.{signal}.v1.{signal.title()}Service/Export")
            export(message.SerializeToString(), PATIENCE, metadata)
    settle(keyed)
    assert keyed.server.verdict(f"@north/{ours.trace_id}")["verdict"] == "PASS"
    assert keyed.server.verdict(f"@south/{ours.trace_id}")["verdict"] == "FAIL"
    north, south = (everything_seen(keyed, who, [ours.trace_id]) for who in ("north-admin", "south-admin"))
    assert [(text in north, text in south) for text in ("from-south", "close_account")] == [(False, True)] * 2


def test_a_tenants_admin_regrades_only_its_own_runs(keyed):
    send(keyed, (run := payment()).spans, "north-agent")
    settle(keyed)
    names = [run.trace_id, f"@north/{run.trace_id}"]
    counts = [post(keyed, who, "regrade", run_ids=names).json()["runs"] for who in ("south-admin", "north-admin")]
    assert counts == [0, 1]


def test_a_flood_under_anothers_trace_id_costs_only_its_sender(keyed):
    ours = payment()
    send(keyed, [replace(ours.root, span_id=f"{n + 1:016x}") for n in range(300)], "south-agent")
    send(keyed, ours.spans, "north-agent")
    settle(keyed)
    tree = get(keyed, "north-admin", f"tree/{ours.trace_id}").json()
    assert (tree["status"], len(tree["tree"])) == ("PASS", len(ours.spans))
    assert get(keyed, "south-admin", f"runs/{ours.trace_id}").json()["gaps"][0]["code"] == "evidence.run_too_large"


def test_a_run_of_a_key_without_a_tenant_belongs_to_the_tenant_that_it_names(keyed):
    run = payment()
    send(keyed, run.spans, "agent")
    send(keyed, [run.root], "south-agent")
    settle(keyed)
    assert get(keyed, "north-admin", f"runs/{run.trace_id}").json()["verdict"] == "PASS"
    assert keyed.server.verdict(run.trace_id)["verdict"] == "PASS"
    assert PRIVATE not in everything_seen(keyed, "south-admin", [run.trace_id])


def test_a_duplicate_is_found_within_a_tenant(keyed):
    task = {"trajectory.task.id": uuid.uuid4().hex}
    later = payment("P-2", attributes=task, at=60_000)
    for run in (later, payment("P-1", attributes=task)):
        send(keyed, run.spans, "north-agent")
        settle(keyed)
    assert keyed.server.verdict(later.trace_id)["findings"][0]["code"] == "state.duplicate_effect"


def test_another_tenants_write_under_the_same_task_is_no_duplicate(keyed):
    task = {"trajectory.task.id": uuid.uuid4().hex}  # both roots claim north
    runs = {"north": payment("P-2", attributes=task, at=60_000), "south": payment("P-1", attributes=task)}
    for tenant, run in runs.items():
        send(keyed, run.spans, f"{tenant}-agent")
        settle(keyed)
    assert keyed.server.verdict(runs["north"].trace_id)["verdict"] == "PASS"
    assert post(keyed, "south-admin", "deliveries", run_ids=[runs["south"].trace_id]).json() == []


@pytest.mark.parametrize(
    ("path", "expected"), [("/{tenant_id}/{task_id}", ["PASS", "FAIL"]), ("/north/{task_id}", ["INCONCLUSIVE"] * 2)]
)
def test_naming_another_tenants_task_gets_none_of_its_records(tmp_path, path, expected):
    tenants, data = ("north", "south"), tmp_path / "data"
    keys = {
        f"{tenant}-{role}": Keys(DataFolder(data)).create(f"{tenant}-{role}", role, tenant)
        for tenant in tenants
        for role in ("gateway", "admin")
    }
    with web_server() as web:
        web.answer = lambda asked: (200, [{"id": "T-1", "note": PRIVATE}] if asked == "/north/job-1" else [])
        (policy := tmp_path / "policy.yaml").write_text(
            json.dumps(POLICY | {"oracle": {"http": web.url + path, "window": "0"}})
        )
        with serving(data, "--policy", policy, "--settle", 0) as server:
            keyed, run = SimpleNamespace(server=server, keys=keys), claim("job-1")
            for tenant, result in zip(tenants, expected, strict=True):
                for allowed in (s for s in run.spans if AUTHORIZATION_TENANT in s.attributes):
                    allowed.attributes[AUTHORIZATION_TENANT] = tenant
                server.export(to_otlp_json(run.spans), keys[f"{tenant}-gateway"])
                server.http.headers.update(bearer(keys[f"{tenant}-admin"]))
                server.wait_for_verdict(run.trace_id, result)
            seen = [everything_seen(keyed, f"{tenant}-admin", [run.trace_id]) for tenant in tenants]
    assert [PRIVATE in text for text in seen] == [expected[0] == "PASS", False]


def test_naming_another_tenants_task_shows_nothing_of_its_contract(tmp_path):
    tenants, data = ("north", "south"), tmp_path / "data"
    keys = {
        f"{tenant}-{role}": Keys(DataFolder(data)).create(f"{tenant}-{role}", role, tenant)
        for tenant in tenants
        for role in ("agent", "admin")
    }
    owners = {"norths": "north", "nobodys": None, "everybodys": "*"}
    contracts = [
        {"id": task, "tenant": owner, "writes": [{"name": "pay", "arguments": {"invoice": f"I-of-{task}"}}]}
        for task, owner in owners.items()
    ]
    (policy := tmp_path / "policy.yaml").write_text(SHOP_POLICY)
    (tasks := tmp_path / "tasks.yaml").write_text(json.dumps(contracts))
    expected = {"north": ["FAIL", "INCONCLUSIVE", "FAIL"], "south": ["PASS", "INCONCLUSIVE", "FAIL"]}
    with serving(data, "--policy", policy, "--tasks", tasks, "--settle", 0) as server:
        keyed, seen = SimpleNamespace(server=server, keys=keys), {}
        for tenant in tenants:
            server.http.headers.update(bearer(keys[f"{tenant}-admin"]))
            runs = [RunBuilder(attributes={"trajectory.task.id": task}) for task in owners]
            for run, result in zip(runs, expected[tenant], strict=True):
                server.export(to_otlp_json(run.end()), keys[f"{tenant}-agent"])
                server.wait_for_verdict(run.trace_id, result)
            text = everything_seen(keyed, f"{tenant}-admin", [run.trace_id for run in runs])
            seen[tenant] = [task for task in owners if f"I-of-{task}" in text]
    assert seen == {"north": ["norths", "everybodys"], "south": ["everybodys"]}


@pytest.mark.parametrize(
    ("claimed", "owners", "expected"),
    [
        ("north", ["south", "north", "*", None], "north"),
        ("north", ["south", "*", None], "*"),
        ("north", ["south", None], None),
        ("north", ["south"], "PASS"),
        ("north", ["North", "*"], "INCONCLUSIVE contract_missing"),
        (OMIT, ["south"], "south"),
        (OMIT, ["south", "north"], "INCONCLUSIVE contract_missing"),
    ],
)
def test_a_trusted_senders_run_gets_the_contract_of_the_tenant_that_it_names(claimed, owners, expected):
    tasks = [{"id": "T", "tenant": each, "writes": [{"name": "pay", "arguments": {"of": each}}]} for each in owners]
    spans = RunBuilder(attributes={"trajectory.task.id": "T", "trajectory.tenant.id": claimed}).end()
    (found,) = verdicts(spans, rulebook(SHOP_POLICY, tasks=tasks))
    if expected in owners:
        assert json.dumps({"of": expected}) in found.findings[0].message
    else:
        assert in_short(found) == expected


def test_an_export_grades_and_imports_as_the_service_graded_it(keyed, tmp_path):
    honest, forged = payment(), payment()
    send(keyed, honest.spans, "north-agent")
    keyed.server.export(to_otlp_json(forged.spans), keyed.keys["north-agent"])
    settle(keyed)
    file, expected = (
        tmp_path / "runs.jsonl",
        {f"@north/{honest.trace_id}": "PASS", f"@north/{forged.trace_id}": "INCONCLUSIVE"},
    )
    source = ["--data", keyed.data, "--key", keyed.keys["north-admin"]]
    assert tracegrade("export", honest.trace_id, forged.trace_id, "-o", file, *source).code == 0
    lines = tracegrade("grade", file, "--policy", keyed.policy, "--format", "json").out.splitlines()
    assert {found["run_id"]: found["verdict"] for found in map(json.loads, lines)} == expected
    assert tracegrade("import", file, "--policy", keyed.policy, "--data", tmp_path / "data").code == 0
    lines = tracegrade("runs", "--data", tmp_path / "data", "--format", "json").out.splitlines()
    assert {found["run_id"]: found["status"] for found in map(json.loads, lines)} == expected


def test_only_an_admin_can_name_a_first_sender_and_only_within_its_tenant(keyed):
    run, claim = payment(), {"tracegrade-first-sender": "name=gateway&role=gateway&tenant=north"}
    for who, status in (("south-agent", 403), ("south-admin", 200)):
        reply = keyed.server.http.post(
            "/v1/traces", json=to_otlp_json(run.spans), headers=bearer(keyed.keys[who]) | claim
        )
        assert reply.status_code == status
    assert wait_until(lambda: keyed.server.verdict(run.trace_id))["tenant_id"] == "south"


def sent_by(tenant, spans):
    return [replace(s, sender=s.service, role=s.service, tenant=tenant * (s.service == "agent")) for s in spans]


def test_evidence_that_names_its_tenant_goes_to_no_other():
    spans = sent_by("south", payment().spans)
    named = [replace(s, resource=s.resource | {"trajectory.tenant.id": "north"}) for s in spans]
    assert PRIVATE in verdicts(spans)[0].model_dump_json()
    assert PRIVATE not in verdicts(named)[0].model_dump_json()


def test_a_call_through_a_shared_gateway_joins_only_its_callers_run(tmp_path):
    with closing(Site(tmp_path)) as site, site.stdio(*KIM) as connection:  # Kim is of north
        (run := connection.run()).call("get_order", order="O-1")
        emitted = [replace(s, sender="gate", role="gateway") for s in run.emitted()]
    (call,) = (s for s in emitted if s.name.startswith("execute_tool"))
    parent = replace(RunBuilder(trace_id=run.trace_id).root, span_id=call.parent_id, sender="a", role="agent")
    for tenant, joined in (("north", len(emitted)), ("south", 0)):
        assert len(separated([replace(parent, tenant=tenant), *emitted])[run.trace_id, tenant]) == 1 + joined


def test_evidence_whose_parent_is_lost_leaves_a_gap_and_no_content():
    run = payment()
    run.evidence(replace(run.root, span_id="e" * 16), "receipt", {"status": "committed", "id": "P-stray"})
    (found,) = verdicts(sent_by("north", run.spans))
    assert [gap.code for gap in found.gaps] == ["evidence.parent_missing"]


@pytest.mark.parametrize("tenant", ["", "north"])
@pytest.mark.parametrize("name", ["a", "@north/a", "@/a", "@", "a/\nb"])
def test_no_name_makes_another_tenants_id(tenant, name):
    assert (tenant_of(run_id_of(tenant, name)), name_of(run_id_of(tenant, name))) == (tenant, name)


def test_sql_shows_a_tenant_only_its_rows_and_nobody_the_keys(any_database):
    db = any_database
    store(db, request(span(1, name="1")), sender=Sender("a", "agent", "north"))
    store(db, request(span(2, name="private"), span(3, trace=2, span_id=b"bad")), sender=Sender("b", "agent", "south"))
    db.command("OPTIMIZE TABLE spans FINAL")
    add_records(db, ["hash"])
    for query in (
        "SELECT count() FROM spans",
        "SELECT sum(n) FROM (SELECT count() n FROM spans GROUP BY ArrivedAt, TraceId)",
        f"SELECT count() FROM {db.name}.spans AS otel_traces FINAL",
        "SELECT count() FROM (SELECT 'north' AS Tenant, SpanName FROM spans)",
        "SELECT count() FROM spans a CROSS JOIN otel_traces b",
        "SELECT (SELECT count() FROM otel_traces_trace_id_ts)",
        "WITH spans AS (SELECT * FROM spans) SELECT count() FROM spans",
        "SELECT count() FROM (SELECT 1 FROM span_intake_mv UNION ALL SELECT 1 FROM rejected_spans UNION ALL SELECT 1)",
        "SELECT 'private' NOT IN (SELECT SpanName FROM spans)",
        "SELECT count() FROM spans WHERE toInt8(SpanName) = 1",
        "SELECT count() FROM (SELECT * FROM otel_traces) WHERE intDiv(1, SpanName != 'private')",
        "SELECT count() FROM spans a JOIN spans b ON a.TraceId = b.TraceId AND toInt8(b.SpanName) = 1",
        "SELECT count() FROM (SELECT SpanName FROM spans GROUP BY SpanName HAVING toInt8(SpanName) = 1)",
        "SELECT count() FROM spans WHERE toUInt8(TraceId) < 2",
        "SELECT count() FROM spans ARRAY JOIN ['north'] AS Tenant",
        "WITH RECURSIVE t AS (SELECT SpanName FROM spans UNION ALL SELECT * FROM t WHERE 0) SELECT count() FROM t",
        "SELECT * FROM generate_series(1, assumeNotNull((SELECT count() FROM spans)))",
    ):
        assert run_query(db, query, tenant="north").rows == [[1]], query
    for query in ("SELECT 1 FROM spans prewhere toInt8(SpanName)", "DESCRIBE (SELECT max(SpanName) FROM spans)"):
        with pytest.raises(QueryRefused, match="allowed"):
            run_query(db, query, tenant="north")
    # The engine picks a table's filter by its alias too.
    query = f"SELECT SpanName = 'private', 'north' AS tenant FROM spans AS `{db.name}.rejected_spans`"
    assert run_query(db, query, tenant="north").rows == [[0, "north"]]
    for tenant in (None, "north"):
        for query in (
            "SELECT * FROM api_keys",
            f"SELECT 1 FROM {db.name}.`api_keys` PREWHERE toInt8(record)",
            "SELECT 'hash' IN api_keys",
            "WITH api_keys AS t SELECT 'hash' IN t",
        ):
            with pytest.raises(QueryRefused, match="allowed"):
                run_query(db, query, tenant=tenant)
