"""The Compose file and the manifests, held to the product's own command line and settings. No container is run."""

import json
import os
import re
import shlex
import shutil
import subprocess
import uuid
from contextlib import contextmanager
from unittest.mock import patch
from urllib.parse import urlsplit
from xml.etree import ElementTree

import httpx2
import kubernetes_validate
import pytest
import typer
import yaml

from support.command import tracegrade
from support.deploy import DEPLOY, dockerfile, documented, image_environment
from support.runs import RunBuilder, to_otlp_json
from support.server import bearer, wait_until
from tracegrade.cli import app
from tracegrade.common.errors import UserError
from tracegrade.config.settings import Settings, load_settings
from tracegrade.config.zookeeper import parse_address
from tracegrade.server.listeners import DRAIN_SECONDS
from tracegrade.server.service import running

MANIFESTS = [
    manifest
    for file in yaml.safe_load((DEPLOY / "kubernetes/kustomization.yaml").read_text())["resources"]
    for manifest in yaml.safe_load_all((DEPLOY / "kubernetes" / file).read_text())
]
PODS = [manifest["spec"]["template"] for manifest in MANIFESTS if manifest["kind"] == "Deployment"]


def settings_of(arguments, environment):
    """What `tracegrade` in the image makes of them."""
    environment = image_environment() | environment
    assert environment.keys() <= {f"TRACEGRADE_{name.upper()}" for name in Settings.model_fields}
    assert arguments[0] == "serve"
    flags = typer.main.get_command(app).commands["serve"].make_context("serve", arguments[1:]).params
    with patch.dict(os.environ, environment | {"TRACEGRADE_CONFIG": os.devnull}, clear=True):
        return load_settings(**{name: value for name, value in flags.items() if value is not False})


def settings_of_pod(pod):
    (secret,) = documented("kubectl create secret generic tracegrade")
    (url,) = documented("export")
    secret = secret.replace("$TRACEGRADE_CLICKHOUSE", url.removeprefix("TRACEGRADE_CLICKHOUSE="))
    values = dict(re.findall(r"--from-literal=([\w-]+)=(.*)", word)[0] for word in shlex.split(secret))
    (container,) = pod["spec"]["containers"]
    environment = {
        each["name"]: each.get("value") or values[each["valueFrom"]["secretKeyRef"]["key"]] for each in container["env"]
    }
    return settings_of(container["args"], environment)


@pytest.fixture
def compose(tmp_path, policy):
    """Its services, after setup.sh."""
    subprocess.run([shutil.copy(DEPLOY / "compose/setup.sh", tmp_path), policy.parent], check=True)
    values = dict(line.split("=", 1) for line in shlex.split((tmp_path / ".env").read_text()))
    text = re.sub(r"\$\{(\w+):\?[^}]*}", lambda found: values[found[1]], (DEPLOY / "compose/compose.yaml").read_text())
    assert "$" not in text
    return yaml.safe_load(text)["services"]


@pytest.fixture
def store(clickhouse_url):
    return f"{clickhouse_url}/test_{uuid.uuid4().hex}"


@pytest.fixture
def start(tmp_path, policy, store):
    """Runs a container's settings on loopback."""

    @contextmanager
    def started(settings, host="127.0.0.1"):
        here = {"host": host, "http_port": 0, "grpc_port": 0, "metrics_port": None, "drain_notice": 0}
        here |= {"clickhouse": store, "data": tmp_path / "absent", "policy": policy.parent}
        with running(settings.model_copy(update=here)) as service, httpx2.Client(base_url=service.url) as http:
            yield http

    return started


def make_keys(commands, store):
    """By role."""
    arguments = [shlex.split(command) for command in commands]
    made = {each[-1]: tracegrade("keys", "create", *each, "--clickhouse", store) for each in arguments}
    assert all(done.code == 0 for done in made.values()), made
    return {role: bearer(done.out.strip()) for role, done in made.items()}


def assert_grades(collector, api, keys):
    run = RunBuilder()
    run.call("unheard_of")
    body = to_otlp_json(run.end())
    assert collector.post("/v1/traces", json=body).status_code == 401
    collector.post("/v1/traces", json=body, headers=keys["agent"]).raise_for_status()
    wait_until(lambda: api.get(f"/api/v1/runs/{run.trace_id}", headers=keys["admin"]).is_success)


def test_the_image_serves_on_the_ports_that_it_exposes_as_a_plain_user():
    settings = settings_of(json.loads(*dockerfile("CMD")), {})
    assert set(map(int, dockerfile("EXPOSE")[0].split())) == {settings.http_port, settings.grpc_port}
    assert (settings.host, [str(settings.data)]) == ("0.0.0.0", dockerfile("VOLUME"))
    users = {"{runAsUser}:{runAsGroup}".format(**pod["spec"]["securityContext"]) for pod in PODS}
    assert users == set(dockerfile("USER")) == {"10001:10001"}


def test_setup_makes_private_distinct_secrets_and_never_replaces_them(compose, tmp_path):
    file = tmp_path / ".env"
    written = file.read_text()
    assert file.stat().st_mode & 0o777 == 0o600
    assert len(set(re.findall(r"=([0-9a-f]{48})\n", written))) == 5
    again = subprocess.run([tmp_path / "setup.sh", tmp_path], capture_output=True, text=True)
    assert (again.returncode, file.read_text()) == (2, written) and "exists" in again.stderr


def test_the_parts_of_compose_agree(compose):
    service, clickhouse, grafana = compose["tracegrade"], compose["clickhouse"]["environment"], compose["grafana"]
    settings = settings_of(service["command"], service["environment"])
    assert service["ports"] == [f"127.0.0.1:{port}:{port}" for port in (settings.grpc_port, settings.http_port)]
    assert f":{settings.http_port}/readyz" in service["healthcheck"]["test"][-1]
    assert {str(settings.policy), str(settings.data)} == {volume.split(":")[1] for volume in service["volumes"]}
    url = urlsplit(settings.clickhouse)
    assert (url.username, url.password) == (clickhouse["CLICKHOUSE_USER"], clickhouse["CLICKHOUSE_PASSWORD"])

    (source,) = yaml.safe_load((DEPLOY / "grafana/provisioning/datasources/tracegrade.yaml").read_text())["datasources"]
    place = source["jsonData"]
    assert place["host"] == url.hostname in compose and f"/{place['defaultDatabase']}" == url.path
    password = ElementTree.parse(DEPLOY / "grafana/clickhouse-user.xml").find(f"users/{place['username']}/password")
    assert clickhouse[password.get("from_env")] == grafana["environment"][source["secureJsonData"]["password"][1:]]
    mounts = [volume.split(":")[0] for each in compose.values() for volume in each["volumes"] if volume[0] == "."]
    assert mounts and all((DEPLOY / "compose" / mount).exists() for mount in mounts)


def test_compose_grades_once_the_documented_keys_are_made(compose, start, store):
    settings = settings_of(compose["tracegrade"]["command"], compose["tracegrade"]["environment"])
    with pytest.raises(UserError, match="no keys"), start(settings, host=settings.host):
        pass
    keys = make_keys(documented("docker compose run --rm tracegrade keys create"), store)
    with start(settings) as http:
        assert_grades(http, http, keys)


@pytest.mark.parametrize("manifest", MANIFESTS, ids=lambda each: f"{each['kind']}-{each['metadata']['name']}")
def test_manifests_fit_the_kubernetes_schemas(manifest):
    kubernetes_validate.validate(manifest, "1.33", strict=True)


@pytest.mark.parametrize("pod", PODS, ids=lambda pod: pod["spec"]["containers"][0]["name"])
def test_a_pod_agrees_with_its_settings(pod):
    settings, (container,) = settings_of_pod(pod), pod["spec"]["containers"]
    ports = {"http": settings.http_port, "metrics": settings.metrics_port}
    ports |= {"grpc": settings.grpc_port} if "collector" in settings.roles else {}
    assert {port["name"]: port["containerPort"] for port in container["ports"]} == ports
    assert pod["metadata"]["annotations"]["prometheus.io/port"] == str(settings.metrics_port)
    assert {str(settings.policy), str(settings.data.parent)} == {
        each["mountPath"] for each in container["volumeMounts"]
    }
    assert pod["spec"]["terminationGracePeriodSeconds"] > settings.drain_notice + 2 * DRAIN_SECONDS  # HTTP, then gRPC
    services = [each["spec"] for each in MANIFESTS if each["kind"] == "Service"]
    served = [port for each in services if each["selector"] == pod["metadata"]["labels"] for port in each["ports"]]
    assert all(ports[port["targetPort"]] == port["port"] for port in served)
    assert bool(served) == (settings.roles != {"worker"})


def test_the_pods_grade_together_and_answer_their_probes(start, store, zookeeper):
    keys = make_keys(documented("tracegrade keys create"), store)
    collector, worker, api = map(settings_of_pod, PODS)
    assert worker.zookeeper
    worker = worker.model_copy(update={"zookeeper": parse_address(zookeeper.address)})
    with start(collector) as first, start(worker) as second, start(api) as third:
        assert_grades(first, third, keys)
        for pod, http in zip(PODS, (first, second, third), strict=True):
            for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
                target = pod["spec"]["containers"][0][probe]["httpGet"]
                assert (target["port"], http.get(target["path"]).status_code) == ("http", 200)
