"""What lies between a server and its PostgreSQL."""

import socket
from contextlib import closing

import pytest
from psycopg.conninfo import make_conninfo

from api.composition import open_ledger
from infra.ledger.schema import UnusableDatabase
from tests.support.cli import invoke
from tests.support.client import shell
from tests.support.pgbouncer import PgBouncer
from tests.support.proxy import CuttingProxy


@pytest.fixture
def tcp_url(database_url, cleanup):
    return cleanup.enter_context(CuttingProxy(database_url)).url


def patience_of(connection):
    with socket.fromfd(connection.fileno(), socket.AF_INET, socket.SOCK_STREAM) as tcp:
        assert tcp.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)
        names = ("TCP_KEEPIDLE", "TCP_KEEPINTVL", "TCP_KEEPCNT", "TCP_USER_TIMEOUT")
        return [tcp.getsockopt(socket.IPPROTO_TCP, getattr(socket, name)) for name in names]


@pytest.mark.parametrize(("given", "timeout"), [({}, 25_000), ({"tcp_user_timeout": 9000}, 9000)])
def test_every_connection_gives_up_a_silent_peer(tcp_url, given, timeout):
    with (
        closing(open_ledger(make_conninfo(tcp_url, **given))) as ledger,
        ledger.datastore.connect() as own,
        ledger.datastore.get_connection() as pooled,
    ):
        assert patience_of(own) == patience_of(pooled) == [10, 5, 3, timeout]


@pytest.mark.parametrize(
    "settings",
    [
        {"pool_mode": "transaction"},
        {"pool_mode": "transaction", "server_round_robin": 1, "min_pool_size": 3},
        {"pool_mode": "statement", "default_pool_size": 1},
    ],
)
def test_a_pooler_that_shares_sessions_is_refused(start_server, tcp_url, tmp_path, settings):
    with (
        PgBouncer(tmp_path, tcp_url, **settings) as pooler,
        pytest.raises(UnusableDatabase, match="pool_mode = session"),
    ):
        start_server(database_url=pooler.url)


def test_the_verbs_that_open_the_database_refuse_it_in_words(start_server, tcp_url, tmp_path):
    start_server().stop()
    with PgBouncer(tmp_path, tcp_url, pool_mode="transaction") as pooler:
        for verb in (["backup", tmp_path / "backup"], ["rebuild"]):
            result = invoke(
                *verb, "--data-dir", tmp_path / "data", FLOWLEDGER_DATABASE_URL=pooler.url
            )
            assert result.code and "pool_mode = session" in result.err, result


def test_a_pooler_in_session_mode_serves(start_server, tcp_url, tmp_path, cleanup):
    pooler = cleanup.enter_context(PgBouncer(tmp_path, tcp_url, pool_mode="session"))
    admin = start_server(database_url=pooler.url).admin

    admin.apply("w", {"a": shell()})

    assert admin.run("w")["state"] == "succeeded"
    assert admin.post("/ledger/rebuild")["position"]
