import os
import uuid

import pytest

from support.clickhouse_front import running_front
from support.runs import SHOP_POLICY
from support.zookeeper import ZooKeeper
from tracegrade_store.engine.database import Database

SERVER_FIXTURES = {"clickhouse_url", "cluster_url"}
SERVER_PARAMETERS = ("server_database", "server", "cluster")


def pytest_itemcollected(item):
    parameters = list(item.callspec.params.values()) if hasattr(item, "callspec") else []
    is_embedded = "embedded" in parameters or "database" in parameters
    if not is_embedded and (
        SERVER_FIXTURES & set(item.fixturenames) or any(each in parameters for each in SERVER_PARAMETERS)
    ):
        item.add_marker("server")


@pytest.fixture
def database(tmp_path):
    """An empty embedded store. It is closed after the test, since a process can have only one folder open."""
    with Database.embedded(tmp_path / "store") as db:
        yield db


@pytest.fixture(scope="session")
def clickhouse_url(tmp_path_factory):
    """The server that TRACEGRADE_TEST_CLICKHOUSE names (a URL with no database), else our front over chdb."""
    if url := os.environ.get("TRACEGRADE_TEST_CLICKHOUSE"):
        yield url.rstrip("/")
    else:
        with running_front(tmp_path_factory.mktemp("front")) as url:
            yield url


@pytest.fixture
def server_database(clickhouse_url):
    """An empty store behind the HTTP client, in a database of its own."""
    with Database.server(f"{clickhouse_url}/test_{uuid.uuid4().hex}") as db:
        yield db
        db.command(f"DROP DATABASE {db.name}")


@pytest.fixture(params=["database", "server_database"], ids=["embedded", "server"])
def any_database(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def cluster_url(tmp_path_factory):
    """The only server of the cluster `lone`."""
    with running_front(tmp_path_factory.mktemp("cluster"), cluster=True) as url:
        yield url


@pytest.fixture(scope="session")
def zookeeper(tmp_path_factory):
    with ZooKeeper(tmp_path_factory.mktemp("zookeeper")) as server:
        yield server


@pytest.fixture
def policy(tmp_path):
    """The shop's policy, alone in its folder."""
    file = tmp_path / "policies" / "shop.yaml"
    file.parent.mkdir()
    file.write_text(SHOP_POLICY)
    return file
