import asyncio
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import psycopg
import pytest

from domain.access.actors import SYSTEM
from domain.instances.cursors import CURSORS, DUE
from domain.kernel.indexes import INDEXES
from infra.ledger import rebuild
from infra.ledger.reading import Reads
from tests.support.client import shell
from tests.support.clock import eventually
from tests.support.projections import projected_rows


def make_history(api, clock, marks):
    tasks = {
        "a": shell(f'echo ran >> "{marks}"; echo n=1 >> $FLOWLEDGER_OUTPUT'),
        "b": shell("exit 1", after=["a"], retries=1),
        "c": shell(after=["b"]),
    }
    api.apply("w", tasks, schedule={"cycle": "day", "at": "02:00"})
    api.run("w")
    clock.set("2027-01-04T02:00:00Z")
    api.finished(api.instance("w.b", "failed", kind="scheduled")["run"])
    ana = api.new_user("developer", "operator")
    for number in range(40):
        ana.save("w.c", shell(f"echo {number}", after=["b"]))
    for verb, body in [
        ("lock", {}),
        ("rollback", {"version": "v1"}),
        ("freeze", {"reason": "why"}),
    ]:
        ana.post(f"tasks/w.c/{verb}", body)


def test_a_rebuild_equals_the_live_projections_and_starts_no_task(
    start_server, clock, database_url, tmp_path, monkeypatch
):
    monkeypatch.setattr(rebuild, "CHUNK", 7)
    monkeypatch.setattr(rebuild, "CACHED_STATES", 4)
    api, marks = start_server(clock).admin, tmp_path / "marks"
    make_history(api, clock, marks)
    live, events = projected_rows(database_url), api.get("/ledger/events")

    api.post("/ledger/rebuild")

    assert projected_rows(database_url) == live
    assert all(live[name] for name in ("tasks", "versions", "operations", "instances", "snapshots"))
    assert api.get("/ledger/events") == events
    assert marks.read_text() == "ran\n" * 2


@pytest.mark.slow
def test_writes_during_a_rebuild_are_in_it(admin, database_url):
    with ThreadPoolExecutor(1) as pool:
        rebuilds = pool.submit(lambda: [admin.post("/ledger/rebuild") for _ in range(3)])
        saved = 0
        while not rebuilds.done():
            saved += 1
            admin.save(f"t{saved}", shell())
            assert admin.get(f"tasks/t{saved}")["version"] == "s1"
    rebuilds.result()

    assert len(admin.items("tasks")) == saved


def test_projections_of_another_version_are_rebuilt_at_the_start(start_server, database_url):
    server = start_server()
    server.admin.apply("w", {"a": shell()})
    server.stop()
    with psycopg.connect(database_url) as connection:
        connection.execute("DROP TABLE flowledger_views.tasks")
        connection.execute("UPDATE flowledger.installation SET views_version = 'older'")

    assert start_server().admin.get("tasks/w.a")["production_version"] == "v1"


def test_a_new_index_is_built_at_the_start(start_server, database_url):
    with mock.patch.dict(INDEXES):  # as a release that lacked it
        del INDEXES[CURSORS.name]
        server = start_server()
        server.admin.apply("w", {"a": shell()}, schedule={"cycle": "year", "months": 1, "days": 1})
        server.stop()
    with psycopg.connect(database_url, autocommit=True) as connection:
        entries = "flowledger_views.index_entries WHERE name = %s"
        assert connection.execute(f"DELETE FROM {entries}", [CURSORS.name]).rowcount == 1

        start_server()

        assert connection.execute(f"SELECT FROM {entries}", [CURSORS.name]).rowcount == 1


@pytest.mark.parametrize("pick", [list, next], ids=["answers", "raises"])
def test_a_snapshot_that_a_rebuild_overtakes_is_read_again(world, pick):
    world.apply("w", {"a": shell()}, schedule={"cycle": "day"})
    rebuilds, reads = [rebuild.rebuild], Reads(world.ledger)

    def read_across_a_rebuild(reader):
        reader.attachment("")  # the snapshot begins here
        while rebuilds:
            pool.submit(rebuilds.pop(), world.ledger).result()
        return pick(reader.scan(DUE))

    async def read():
        return await reads.with_reader(SYSTEM, read_across_a_rebuild)

    with ThreadPoolExecutor(1) as pool:
        assert asyncio.run(read())
    reads.close()


@pytest.mark.parametrize("table", ["instances", "task_facets"])
def test_a_rebuild_holds_no_table_while_it_waits_for_a_reader(world, database_url, table):
    """Or the two would deadlock when the reader goes on to that one."""
    waiting = """SELECT pid FROM pg_stat_activity
                 WHERE datname = current_database() AND wait_event = 'relation'"""
    held = """SELECT relname FROM pg_locks JOIN pg_class ON oid = relation
              WHERE pid = %s AND granted AND mode = 'AccessExclusiveLock'"""

    with ThreadPoolExecutor(1) as pool, psycopg.connect(database_url) as reader:
        reader.execute(f"SELECT FROM flowledger_views.{table}")
        rebuilt = pool.submit(rebuild.rebuild, world.ledger)
        [waiter] = eventually(lambda: world.sql(waiting))

        assert world.sql(held, waiter["pid"]) == []

    assert rebuilt.result() == world.ledger.head()
    assert not world.sql("SELECT FROM pg_namespace WHERE nspname = %s", rebuild.RETIRED_SCHEMA)
