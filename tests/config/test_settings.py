import os
import re
from pathlib import Path

import pytest

from support.command import tracegrade
from tracegrade.common.errors import UserError
from tracegrade.config.settings import Settings, load_settings
from tracegrade.config.zookeeper import Address


@pytest.fixture(autouse=True)
def clean_slate(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith("TRACEGRADE_")]:
        monkeypatch.delenv(name)


def test_defaults_keep_to_loopback_and_a_local_folder():
    settings = load_settings(None)
    assert (settings.host, settings.data) == ("127.0.0.1", Path(".tracegrade"))
    assert settings.roles == {"collector", "worker", "api"}


def test_flags_win_over_variables_which_win_over_the_file(monkeypatch):
    Path("tracegrade.yaml").write_text("http_port: 1\ngrpc_port: 1\nsettle: 1\n")
    monkeypatch.setenv("TRACEGRADE_HTTP_PORT", "2")
    monkeypatch.setenv("TRACEGRADE_GRPC_PORT", "2")
    settings = load_settings(None, http_port=0, grpc_port=None)
    assert (settings.http_port, settings.grpc_port, settings.settle) == (0, 2, 1)


def test_paths_in_the_file_are_relative_to_it(tmp_path, monkeypatch):
    (tmp_path / "etc").mkdir()
    (tmp_path / "etc/other.yaml").write_text("policy: rules\ndata: /var/tg\n")
    monkeypatch.setenv("TRACEGRADE_CONFIG", "etc/other.yaml")
    settings = load_settings(None)
    assert (settings.policy, settings.data) == (Path("etc/rules"), Path("/var/tg"))


def test_a_file_saved_on_windows_and_typed_loosely_reads_the_same():
    Path("tracegrade.yaml").write_bytes(
        b"\xef\xbb\xbfHTTP-Port: 9\r\n\r\nroles: API, worker\r\nsettle: 2m\r\ntasks:\r\n"
    )
    assert load_settings(None) == Settings(http_port=9, roles=["api", "worker"], settle=120)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("host: a\nsetle: 1", "tracegrade.yaml:2: unknown setting `setle`"),
        ("http_port: 70000", "tracegrade.yaml:1: http_port: input should be less than or equal to 65535"),
        ("settle: 1\nsettle: 2", "tracegrade.yaml:2: `settle` is set twice"),
        ("keep_spans: 6M", "tracegrade.yaml:1: keep_spans: `6M` is ambiguous, as it could be minutes or months"),
        ("keep_spans: 6m", "write 6min, or 180d"),
        ("keep_verdicts: 6 m", "keep_verdicts: `6 m` is ambiguous"),
        ("keep_raw: 1m", "keep_raw: `1m` is ambiguous"),
        ("alert_interval: 1M", "alert_interval: `1M` is ambiguous"),
        ("keep_spans: 6 months", "give the duration in days"),
        ("keep_spans: 1y", "give the duration in days"),
        ("max_run_spans: on", "max_run_spans: input should be a valid integer"),
        ("review_sample: yes", "review_sample: input should be a valid number"),
        ("model_grader:\n  key: hunter2\n  key: b", "tracegrade.yaml:3: `key` is set twice"),
        ("redaction_key: ${THE_KEY_FOR_TOKENS}", "tracegrade.yaml:1: `${...}` is not filled in for `redaction_key`"),
        ("alerts: {url: 'http://h', secret: hunter2-hunter2-hunter2-hunter2}", "the `secret` is not base64"),
        ("settle: .nan", "tracegrade.yaml:1: settle: expected a duration"),
        ("zookeeper: zk://keeper:9181", "tracegrade.yaml:1: zookeeper: expected host:port"),
        ("zookeeper: me:hunter2@keeper:port", "tracegrade.yaml:1: zookeeper: expected host:port"),
        ("zookeeper: tls://me:hunter2@keeper?ca=none.pem", "zookeeper: the file after `ca=` does not exist"),
        ("zookeeper: keeper:99999", "tracegrade.yaml:1: zookeeper: expected host:port"),
        ("roles: [judge]", "tracegrade.yaml:1: roles: input should be 'collector', 'worker' or 'api'"),
        ("clickhouse: u:hunter2@db:8123", "tracegrade.yaml:1: clickhouse: expected a URL"),
        ("redaction_key: hunter2", "tracegrade.yaml:1: redaction_key: "),
        ("host: localhost:80", "tracegrade.yaml:1: host: expected an address or a host name, without a port"),
        ("host: [", "tracegrade.yaml:1: not valid YAML"),
        ("- a", "tracegrade.yaml: expected `name: value` lines"),
    ],
)
def test_a_mistake_in_the_file_names_its_line_and_no_secret(content, message):
    Path("tracegrade.yaml").write_text(content)
    with pytest.raises(UserError, match=re.escape(message)) as raised:
        load_settings(None)
    assert "hunter2" not in raised.value.message


def test_a_bad_value_names_its_variable_or_flag(monkeypatch):
    monkeypatch.setenv("TRACEGRADE_SETTLE", "soon")
    with pytest.raises(UserError, match=r"^TRACEGRADE_SETTLE: "):
        load_settings(None)
    with pytest.raises(UserError, match=r"^--settle: "):
        load_settings(None, settle="-1")


def test_yaml_guesses_no_type():
    Path("tracegrade.yaml").write_text(
        "http_port: 010\nallow_open: no\nhigh_risk_tools:\n- on, pay\nalert_interval: 1H30M\n"
        "model_grader: {url: 'http://h', model: 4.10, options: {top_p: 0.50, store: false, user: '7'}}"
    )
    settings = load_settings(None)
    assert (settings.http_port, settings.allow_open, settings.high_risk_tools) == (10, False, ("on", "pay"))
    assert (settings.alert_interval.total_seconds(), settings.model_grader.model) == (5400, "4.10")
    assert settings.model_grader.options == {"top_p": 0.5, "store": False, "user": "7"}


def test_months_are_never_read_as_minutes_elsewhere():
    Path("gateway.yaml").write_text("retention: 6m")
    Path("policy.yaml").write_text("tools: {pay: {effect: write, approval: {max_age: 6M}}}")
    for words in (
        ["gateway", "--config", "gateway.yaml"],
        ["policy", "check", "policy.yaml"],
        ["report", "--deadline", "6M"],
    ):
        done = tracegrade(*words)
        assert (done.code, "could be minutes or months" in done.err) == (2, True)


def test_a_named_file_must_exist():
    with pytest.raises(UserError, match=r"cannot read the settings file gone\.yaml"):
        load_settings(Path("gone.yaml"))


def test_the_docs_list_each_setting():
    page = (Path(__file__).parents[2] / "docs/service.md").read_text()
    tables = page.partition("\n## Settings\n")[2].partition("\n## ")[0]
    limits = re.findall(r"`(max_\w+)`", (Path(__file__).parents[2] / "docs/limits.md").read_text())
    assert {*re.findall(r"(?m)^\| `(\w+)`", tables), *limits} == set(Settings.model_fields)


def test_a_no_break_space_is_named(tmp_path):
    (file := tmp_path / "tracegrade.yaml").write_text("keep_spans:\N{NO-BREAK SPACE}30d\nsettle: 5\n", "utf-8")
    with pytest.raises(UserError, match="no-break spaces"):
        load_settings(file)


@pytest.mark.parametrize("typed", ["a:2181,b/prod", " a:2181, b/prod/ ", ["a:2181", "b/prod"]])
def test_a_coordinators_servers_may_be_typed_in_any_usual_way(typed):
    assert Settings(zookeeper=typed).zookeeper == Address("a:2181,b", "/prod")


@pytest.mark.parametrize("password", ["hunter2:@/?, x", "hunter2%3A%40%2F%3F%2C%20x"])
def test_a_coordinators_password_may_hold_anything_and_is_not_shown(password):
    settings = Settings(zookeeper=f"TLS://me:{password}@a:2281,[::1]:2281")
    assert settings.zookeeper == Address("a:2281,[::1]:2281", login="me:hunter2:@/?, x", has_tls=True)
    assert "hunter2" not in repr(settings)
