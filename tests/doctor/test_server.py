"""A server that cannot hold the store is refused before any change, and `doctor` says what to change."""

import json
import re

import clickhouse_connect
import pytest

from support.clickhouse_front import running_front
from support.clickhouse_rules import documented_grants
from support.command import tracegrade
from tracegrade_store.engine.database import Database, StoreError

pytestmark = pytest.mark.server


def is_untouched(url):
    client = clickhouse_connect.get_client(dsn=url, autogenerate_session_id=False)
    return not client.query("SELECT name FROM system.databases WHERE name LIKE 'tracegrade%'").result_rows


def refusal(url, query=""):
    """What `doctor` prints, once it and `serve` have refused the server in the same words."""
    doctor = tracegrade("doctor", "--clickhouse", url + query)
    problems = json.loads(tracegrade("doctor", "--clickhouse", url + query, "--format", "json").out)["server"][
        "problems"
    ]
    serve = tracegrade("serve", "--clickhouse", url + query, "--http-port", 0, "--grpc-port", 0)
    assert (doctor.code, serve.code) == (2, 2) and problems and is_untouched(url)
    for problem in problems:
        assert " ".join(f"{problem['what']} {problem['remedy']}".split()) in " ".join(serve.err.split())
    return doctor.out


@pytest.fixture(autouse=True)
def settings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TRACEGRADE_REDACTION_KEY", "k" * 32)


def test_a_server_with_the_documented_grants_is_ready_and_left_empty(tmp_path):
    with running_front(tmp_path / "front", grants=documented_grants()) as url:
        done = tracegrade("doctor", "--clickhouse", url)
        assert done.code == 0 and "is ready" in done.out and is_untouched(url)
        Database.server(url).close()
        report = json.loads(tracegrade("doctor", "--clickhouse", url, "--format", "json").out)
        assert report["server"]["has_store"] and not report["server"]["problems"]


def test_an_older_version_is_refused(tmp_path):
    with running_front(tmp_path / "front", version="25.8.11.66") as url:
        assert "This is ClickHouse 25.8.11.66, and tracegrade needs 26.3 or later." in refusal(url)


def test_grants_on_the_database_alone_are_not_enough(tmp_path):
    with running_front(tmp_path / "front", grants=["GRANT ALL ON tracegrade.*"]) as url:
        assert re.findall(r"GRANT .*", refusal(url)) == ["GRANT SELECT ON system.parts TO `default`;"]


@pytest.mark.parametrize("query", ["", "?cluster=lone"])
def test_the_grants_that_it_prints_are_enough(tmp_path, query):
    had = ["GRANT SELECT, INSERT ON tracegrade.*"]
    with running_front(tmp_path / "before", grants=had, cluster=bool(query)) as url:
        printed = re.findall(r"GRANT (?:ON CLUSTER 'lone' )?(.*) TO `default`;", refusal(url, query))
    assert not any("INSERT" in each for each in printed if "`tracegrade`." in each)
    with running_front(
        tmp_path / "after", grants=had + [f"GRANT {each}" for each in printed], cluster=bool(query)
    ) as url:
        Database.server(url + query).close()


@pytest.mark.parametrize(
    ("profile", "expected"),
    [
        ("<readonly>1</readonly>", ["has readonly = 1"]),
        (
            "<max_memory_usage>1000000000</max_memory_usage><constraints>"
            "<max_memory_usage><max>1000000000</max></max_memory_usage><max_threads><readonly/></max_threads>"
            "<max_partition_size_to_drop><readonly/></max_partition_size_to_drop></constraints>",
            [
                "not allow max_memory_usage = 2147483648",
                "fixes max_threads",
                "not allow max_partition_size_to_drop = 0",
            ],
        ),
    ],
)
def test_a_profile_that_forbids_our_settings_is_refused(tmp_path, profile, expected):
    with running_front(tmp_path / "front", profile=profile) as url:
        printed = refusal(url)
    assert all(each in printed for each in expected) and printed.count("profile") == len(expected)


def test_a_profile_cannot_cut_an_answer_short_in_silence(tmp_path):
    profile = "<max_rows_to_read>100000</max_rows_to_read><read_overflow_mode>break</read_overflow_mode>"
    with (
        running_front(tmp_path / "front", profile=profile) as url,
        Database.server(url) as db,
        pytest.raises(StoreError, match="Limit for rows"),
    ):
        db.rows("SELECT sum(number) FROM numbers(1000000)")


@pytest.mark.parametrize(("name", "expected"), [("absent", "no cluster absent"), ("doubled", "internal_replication")])
def test_a_cluster_that_is_laid_out_wrongly_is_refused(tmp_path, name, expected):
    with running_front(tmp_path / "front", cluster=True) as url:
        assert expected in refusal(url, f"?cluster={name}")
