"""A page ends at a size in bytes, and what a client leaves unread is bounded."""

import socket

import orjson
import pytest

from api.http import limits
from api.routes.instance_logs import LOG_MEMORY
from infra.server.logs import read_log
from projections import paging
from projections.log_chunks import BYTES_A_READ
from tests.support.client import shell
from tests.support.clock import eventually

SMALL_PAGE = 4000
LISTS = [
    "/events",
    "tasks",
    "instances",
    "history",
    "changes",
    "production",
    "difference?from=1",
    "workflows/w/lineage",
    "tasks/w.t0/blame",
]


@pytest.fixture(scope="module")
def project(shared_server):
    api = shared_server.admin.new_project()
    tasks = {f"t{n}": {"type": "virtual", "description": "x" * 500} for n in range(120)}
    api.apply("w", tasks | {"t0": shell("true\n" * 100)})
    api.run("w")
    return api


@pytest.mark.parametrize("path", LISTS)
def test_a_page_ends_at_its_bytes_and_the_next_goes_on_from_there(project, monkeypatch, path):
    path, _, since = path.partition("?from=")
    query = {"limit": 1000} | ({"from": since} if since else {})
    query |= {"project": project.project} if path == "/events" else {}
    whole = project.items(path, **query)
    monkeypatch.setattr(paging, "PAGE_BYTES", SMALL_PAGE)

    first = project.get(path, **query)

    assert 1 < len(first["items"]) < len(whole)
    assert len(orjson.dumps(first["items"][:-1])) < 8 * SMALL_PAGE
    assert project.items(path, **query) == whole


def test_an_item_larger_than_a_page_comes_alone(api, monkeypatch):
    api.apply("w", {"a": shell(), "b": shell()})
    monkeypatch.setattr(paging, "PAGE_BYTES", 1)

    first = api.get("tasks")
    last = api.get("tasks", cursor=first["next"])

    assert [task["address"] for task in first["items"] + last["items"]] == ["w.a", "w.b"]
    assert last["next"] is None


def test_a_page_of_large_events_is_a_few_megabytes(api):
    api.apply("w", {f"t{n}": shell(f"# {n}" + "x" * 250_000) for n in range(20)}, submit=False)

    answer = api.send("GET", "/events", project=api.project, limit=1000)

    assert paging.PAGE_BYTES <= len(answer.content) < paging.PAGE_BYTES + 512 * 1024
    assert answer.json()["next"]


def test_downloads_are_whole_however_small_a_page_is(admin, monkeypatch):
    admin.apply("w", {name: shell() for name in "abc"})
    downloads = [("/ledger/events", {}), ("history", {"format": "csv"})]
    whole = [admin.send("GET", path, **query).content for path, query in downloads]
    monkeypatch.setattr(paging, "PAGE_BYTES", 1)

    assert [admin.send("GET", path, **query).content for path, query in downloads] == whole


def test_a_log_is_read_in_small_stretches(world):
    chunks = [bytes([n]) * 100_000 for n in range(10)]
    for n, chunk in enumerate(chunks):
        world.sql("INSERT INTO log_chunks VALUES ('i', 1, %s, %s) RETURNING 1", n * 100_000, chunk)

    log = b""
    with world.ledger.datastore.get_connection() as connection:
        while stretch := read_log(connection, "i", 1, 7 + len(log)):
            assert len(stretch) < BYTES_A_READ + 100_000
            log += stretch

    assert log == b"".join(chunks)[7:]


def left_unread(client, path):
    """A connection that has had the first bytes of its answer."""
    url, connection = client.http.base_url, socket.socket()
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    connection.connect((url.host, url.port))
    head = f"GET /api/v1/projects/{client.project}/{path} HTTP/1.1\r\nHost: {url.host}\r\n"
    connection.sendall(f"{head}Authorization: Bearer {client.token}\r\n\r\n".encode())
    assert connection.recv(12) == b"HTTP/1.1 200"
    return connection


@pytest.mark.parametrize("kind", ["log", "file"])
def test_what_a_user_leaves_unread_is_bounded_until_they_hang_up(api, monkeypatch, kind):
    size = 12_000_000  # more than the kernel's buffers take
    if kind == "log":
        api.apply("w", {"a": shell(f"yes | head -c {size}")})
        api.run("w")
        path, each = f"instances/{api.instance('w.a')['id']}/log", LOG_MEMORY
    else:
        api.put("resources/big", b"y" * size)
        path, each = "resources/big/content", size
    monkeypatch.setattr(limits, "MOST_BYTES_UNREAD", 2 * each)
    user = api.new_user("auditor")

    with left_unread(user, path), left_unread(user, path):
        assert "Finish or close some" in user.get(path, expect=429)["detail"]
        assert user.get("")["name"] == api.project
        assert len(api.send("GET", path).content) == size

    eventually(lambda: len(user.send("GET", path).content) == size)
