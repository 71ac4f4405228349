"""A topic as the source."""

from decimal import Decimal
from itertools import count

import pytest

from infra.worker.running import Halted
from tests.support.clock import eventually
from tests.support.kafka import MockCluster
from tests.task_types.warehouse import execute

_numbers = count()


@pytest.fixture(scope="module")
def cluster():
    with MockCluster() as started:
        yield started


@pytest.fixture
def new_topic(cluster, new_mirror):
    def create(target="postgresql", **settings):
        cluster.create(topic := f"orders.v{next(_numbers)}")
        url = f"kafka://{cluster.servers}?api_version=2.3&fetch_max_wait_ms=10"
        mirror = new_mirror(url, target, origin={"topic": topic}, to={"table": "t"}, **settings)
        return mirror, lambda *rows, **details: cluster.send(*rows, topic=topic, **details)

    return create


@pytest.mark.slow
def test_rows_are_appended_once_and_new_fields_become_columns(new_topic):
    mirror, send = new_topic()
    mirror.start().settle()
    send({"n": 1, "later": None}, {"n": 1})
    send({"n": 2}, partition=1)
    mirror.settle().stop()
    send('{"n": 3, "later": 0.10, "tags": ["a"]}', partition=2)
    assert mirror.start().settle().rows("SELECT n, later, tags FROM t ORDER BY n") == [
        *[(n, None, None) for n in (1, 1, 2)],
        (3, Decimal("0.10"), ["a"]),
    ]
    assert mirror.resync().settle().rows("SELECT count(*) FROM t") == [(4,)]
    assert "no table to compare" in mirror.refusal("compare")


def test_with_a_key_a_row_replaces_its_earlier_one_and_a_tombstone_deletes_it(new_topic):
    mirror, send = new_topic("sqlite", key="id")
    send({"id": 1, "v": "a"}, {"id": 2, "v": "b"}, {"id": 3, "v": "c"}, {"id": 1, "v": "again"})
    mirror.start().settle()
    send(None, key="2")
    send(None, key='{"id": 3}')
    send({"id": 3, "v": "back"})
    assert mirror.settle().rows("SELECT * FROM t ORDER BY id") == [(1, "again"), (3, "back")]


@pytest.mark.slow
def test_a_message_that_is_no_row_halts_the_mirror_unless_such_are_skipped(new_topic):
    mirror, send = new_topic("sqlite")
    send({"n": 1}, "not json", "[1]", '{"n": 1, "n": 2}', r'{"n": "\ud800"}', {"": 1})
    send(b'\xef\xbb\xbf{"N": 2}\r\n')
    assert "offset 1 of partition 0 is not JSON" in mirror.start().failure(Halted)
    mirror.settings["bad_messages"] = "skip"
    assert mirror.start().settle().rows("SELECT n FROM t") == [(1,), (2,)]


@pytest.mark.slow
def test_expired_messages_halt_the_mirror_and_a_resync_keeps_its_rows(new_topic):
    mirror, send = new_topic("sqlite")
    send({"n": 0})
    mirror.start().settle().stop()
    for n in range(1, 9):  # the mock keeps 5 MB
        send({"n": n, "padding": "x" * 900_000})
    assert "they have expired" in mirror.start().failure(Halted)
    kept = [n for (n,) in mirror.resync().settle().rows("SELECT n FROM t")]
    assert kept == [0, *range(kept[1], 9)] and kept[1] > 1


@pytest.mark.slow
def test_the_offsets_of_one_cluster_are_not_used_in_another(new_topic):
    mirror, send = new_topic("sqlite")
    send({"n": 1})
    mirror.start().settle().stop()
    with MockCluster() as other:
        other.create(topic := mirror.settings["from"]["topic"])
        other.send({"n": 2}, {"n": 3}, topic=topic)
        mirror.job.secrets["shop"] = f"kafka://{other.servers}?api_version=2.3"
        assert "or another cluster" in mirror.start().failure(Halted)
        assert mirror.resync().settle().rows("SELECT n FROM t") == [(2,), (3,)]
        mirror.stop()


@pytest.mark.slow
def test_a_topic_is_mirrored_by_a_worker_and_its_source_can_be_tested(api, cluster, tmp_path):
    cluster.create("clicks")
    cluster.send({"n": 1}, topic="clicks")
    warehouse = f"sqlite:///{tmp_path}/warehouse.db"
    for name, url in (("events", f"kafka://{cluster.servers}?api_version=2.3"), ("to", warehouse)):
        api.put(f"sources/{name}", {"url": url})
    assert api.post("sources/events/test")["ok"]
    task = {"from": {"source": "events", "topic": "clicks"}, "to": {"source": "to"}}
    api.apply("mirror", {"clicks": {"type": "replicate", **task}}, type="continuous")
    instance = f"instances/{api.instance('mirror.clicks')['id']}"
    eventually(lambda: (api.get(instance)["progress"] or {}).get("rows") == {"clicks": 1})
    assert execute(warehouse, "SELECT n FROM clicks") == [(1,)]
    count = {"type": "sql", "source": "to", "code": "SELECT 1", "after": ["mirror.clicks"]}
    api.apply("daily", {"count": count}, schedule={"cycle": "day"})
    run = api.post("backfills", {"workflow": "daily", "from": "2020-01-01", "to": "2020-01-01"})
    api.instance("daily.count", "succeeded", run=run["id"])
    api.post("tasks/daily.count/offline")
    api.post("tasks/mirror.clicks/offline")
