"""Triggers that the brokers lose are never lost silently."""

import psycopg
import pytest

from domain.triggers.bookmarks import Bookmark, Extent, find_gap
from tests.support.clock import eventually
from tests.support.kafka import MockCluster


def messages(*ids, **more):
    return [{"project": "default", "trigger": "orders", "id": id, **more} for id in ids]


def wait_for(admin, id):
    def taken():
        ids = [each["id"] for each in admin.items("triggers/orders/occurrences", limit=1000)]
        return id in ids and ids[::-1]

    return eventually(taken)


@pytest.fixture
def start_on(start_server):
    return lambda cluster: start_server(**cluster.settings)


@pytest.fixture
def read_so_far(cleanup, start_on):
    """A cluster whose messages a and b were taken in by a server that has stopped since."""
    cluster = cleanup.enter_context(MockCluster())
    server = start_on(cluster)
    server.admin.put("triggers/orders", {"cycle": "day"})
    cluster.send(*messages("a", "b"))
    wait_for(server.admin, "b")
    server.stop()
    return cluster


@pytest.mark.parametrize("ids", ["c", "cd", "bcde"])
@pytest.mark.slow
def test_a_topic_that_was_made_anew_is_read_from_its_start(read_so_far, cleanup, start_on, ids):
    anew = cleanup.enter_context(MockCluster())
    anew.send(*messages(*ids))

    admin = start_on(anew).admin

    assert wait_for(admin, ids[-1]) == sorted({"a", "b", *ids})
    [gap] = admin.items("/set-aside")
    assert (gap["fault"], gap["offset"]) == ("missed", 2)
    assert "made anew" in gap["reason"]
    assert [alert["kind"] for alert in admin.items("alerts")] == ["triggers_missed"]


def test_messages_that_retention_took_are_counted(read_so_far, start_on):
    for number in range(120):  # the mock keeps 5 MiB of each partition
        read_so_far.send(messages(str(number))[0], headers={"padding": "x" * 60_000})

    admin = start_on(read_so_far).admin

    lost = int(wait_for(admin, "119")[2])
    [gap] = admin.items("/set-aside")
    assert f"offsets 2 to {lost + 1} before they were read, so up to {lost} " in gap["reason"]
    [alert] = admin.items("alerts")
    assert gap["reason"] in alert["text"]


@pytest.mark.parametrize("format", [1, 2])
@pytest.mark.slow
def test_a_restart_is_no_gap(read_so_far, start_on, database_url, format):
    if format == 1:  # whose bookmark is only an offset
        with psycopg.connect(database_url) as connection:
            statement = "UPDATE flowledger.attachments SET content = '2' WHERE content LIKE '2,%'"
            assert connection.execute(statement).rowcount == 1
    read_so_far.send(*messages("c"))

    admin = start_on(read_so_far).admin

    assert wait_for(admin, "c") == ["a", "b", "c"]
    assert admin.items("/set-aside") == admin.items("alerts") == []


@pytest.mark.parametrize(
    ("stored", "extent", "resumes_at"),
    [
        (b"5", Extent(0, 9, "new"), None),
        (b"5", Extent(5, 5, ""), None),
        (b"5,old,x", Extent(0, 9, "old"), None),
        (b"5,old,x", Extent(0, 9, ""), None),
        (b"5,old,x", Extent(0, 9, "new"), 0),
        (b"5", Extent(2, 4, ""), 2),
        (b"5", Extent(6, 9, ""), 6),
    ],
)
def test_where_reading_goes_on(stored, extent, resumes_at):
    gap = find_gap(Bookmark.parse(stored), extent)

    assert (gap and gap.resume.offset) == resumes_at


@pytest.mark.parametrize(
    ("last", "follows"),
    [("", True), ("17+3", True), ("17-9f", True), ("17+4", False), ("1-9f", False)],
)
def test_a_bookmark_knows_the_message_before_it(last, follows):
    assert Bookmark(5, "", last).follows("17+3") == follows
