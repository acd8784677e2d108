"""A real ZooKeeper that asks for a password, or speaks TLS."""

import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
import trustme
from cryptography.hazmat.primitives import serialization

from support.server import wait_until
from support.zookeeper import ZooKeeper
from tracegrade.config.zookeeper import parse_address
from tracegrade.worker import coordinator
from tracegrade.worker.coordinator import NotOwner, Session


def joined(address, name):
    with closing(Session(parse_address(address), "store")) as session:
        session.join(name)
        with session.fencing():
            session.confirm()
        return session.members()[0]


@pytest.mark.parametrize("login", ["", "me:hunter3@"])
def test_nodes_that_were_made_with_a_password_need_it(zookeeper, caplog, login):
    caplog.set_level(1)
    assert joined(f"me:hunter2@{zookeeper.address}/locked", "a") == ["a"]
    with pytest.raises(NotOwner, match="the same user and password") as refusal:
        joined(f"{login}{zookeeper.address}/locked", "b")
    assert "hunter" not in f"{refusal.value}{caplog.text}"


def test_tls_checks_the_servers_certificate_and_shows_its_own(tmp_path, monkeypatch):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(ca := tmp_path / "ca.pem")
    issued = authority.issue_cert("127.0.0.1")
    key = serialization.load_pem_private_key(issued.private_key_pem.bytes(), None).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    (own := tmp_path / "own.pem").write_bytes(key + issued.cert_chain_pems[0].bytes())
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    settings = {"secureClientPort": port, "secureClientPortAddress": "127.0.0.1"}
    settings |= {"serverCnxnFactory": "org.apache.zookeeper.server.NettyServerCnxnFactory"}
    settings |= {"ssl.keyStore.location": own, "ssl.trustStore.location": ca}
    with ZooKeeper(tmp_path, settings):
        monkeypatch.setattr(coordinator, "CONNECT_SECONDS", 60)
        assert joined(f"tls://me:secret@127.0.0.1:{port}?ca={ca}&cert={own}", "a") == ["a"]
        monkeypatch.setattr(coordinator, "CONNECT_SECONDS", 1.5)
        for untrusted in (f"127.0.0.1:{port}?cert={own}", f"localhost:{port}?ca={ca}&cert={own}"):
            with pytest.raises(NotOwner, match="certificate"):
                joined(f"tls://{untrusted}", "b")


def test_threads_that_lose_their_session_together_all_see_an_outage(zookeeper, monkeypatch):
    session = Session(parse_address(zookeeper.address), "store")
    ticket, client = session.enqueue([2]), session._client
    is_stopping, may_stop, send = threading.Event(), threading.Event(), client._connection._send_request

    def slowly(*arguments):
        is_stopping.set()
        may_stop.wait(60)
        return send(*arguments)

    monkeypatch.setattr(client._connection, "_send_request", slowly)
    with ThreadPoolExecutor(1) as pool:
        closed = pool.submit(session.close)
        try:
            assert is_stopping.wait(60) and wait_until(client._stopped.is_set)
            session.withdraw(ticket)
            with pytest.raises(NotOwner):
                session.enqueue([4])
        finally:
            may_stop.set()
        closed.result()
