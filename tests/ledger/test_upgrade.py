import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psycopg
import pytest

from domain.kernel.errors import Rebuilding, Unavailable
from domain.kernel.indexes import INDEXES
from infra.audit import inspection
from infra.audit.backups import restoring, taking
from infra.ledger import envelope, rebuild, upgrade
from infra.ledger.reading import Reads, snapshot
from infra.ledger.streams import advance
from projections.tables import PROJECTIONS
from tests.histories.library import recordings
from tests.support.client import shell
from tests.support.clock import eventually
from tests.support.projections import projected_rows

HEAVY = ["instances", "operations", "snapshots", "stuck_instances"]
TABLES = "SELECT relname, oid FROM pg_class WHERE relnamespace = 'flowledger_views'::regnamespace"


@pytest.fixture(autouse=True)
def large(monkeypatch):
    monkeypatch.setattr(upgrade, "FEW_EVENTS", 0)
    # All that import it, or one that is first imported meanwhile would keep the 5 for good.
    for module in (rebuild, upgrade, inspection, restoring, taking):
        monkeypatch.setattr(module, "CHUNK", 5)


def outdate(database_url, names):
    """As a release with other versions of these would have left it. Returns the tables' ids."""
    with psycopg.connect(database_url) as connection:
        older = "UPDATE flowledger.projection_versions SET version = 'older' WHERE name = ANY(%s)"
        assert connection.execute(older, [names]).rowcount == len(names)
        connection.execute("UPDATE flowledger.installation SET views_version = 'older'")
        return dict(connection.execute(TABLES))


def upgraded(world, database_url, names):
    outdate(database_url, names)
    upgrade.upgrade(world.ledger)
    world.ledger.unbuilt(afresh=True)
    world.restart()


def with_history(world):
    """Two days have succeeded. On the third, one instance is queued and one waits for it."""
    tasks = {"a": shell(), "b": shell(after=["a"])}
    world.apply("w", tasks, schedule={"cycle": "day", "at": "02:00"})
    for day in (4, 5):
        world.go_to(f"2027-01-0{day}T02:00:00Z")
        world.run_all()
    world.go_to("2027-01-06T02:00:00Z")


def assert_as_rebuilt(world, database_url):
    live = projected_rows(database_url)
    rebuild.rebuild(world.ledger)
    assert live == projected_rows(database_url)


def test_a_server_serves_and_runs_tasks_while_it_rebuilds(start_server, database_url, held_back):
    server = start_server()
    server.admin.apply("w", {"a": shell("echo hello"), "b": shell(after=["a"])})
    server.admin.run("w")
    server.stop()
    before = outdate(database_url, [*HEAVY, "workflows"])

    api = start_server().admin

    assert api.http.get("/readyz").status_code == 200
    assert len(api.items("tasks")) == 2
    refused = api.send("GET", "workflows")
    assert (refused.status_code, refused.headers["retry-after"]) == (503, "1")
    assert refused.json()["rebuilding"]["read_models"] == ["workflows"]
    assert api.get("/ledger/verification", expect=503)["rebuilding"]["total"] > 0
    assert api.get("evidence", expect=503)["rebuilding"]["read_models"] == ["operations"]
    scraped = api.http.get("/metrics", headers={"Authorization": f"Bearer {api.token}"})
    assert "flowledger_read_models_rebuilding 5" in scraped.text
    api.post("workflows/w/run", {})
    eventually(lambda: {run["state"] for run in api.items("runs")} == {"succeeded"})
    api.get("instances", expect=503)

    held_back.set()

    eventually(lambda: api.send("GET", "instances").status_code == 200)
    assert [each["state"] for each in api.items("instances")] == ["succeeded"] * 4
    assert api.log("w.a") == "hello\n"
    assert '"verified":true' in api.send("GET", "/ledger/verification").text
    with psycopg.connect(database_url) as connection:
        after = dict(connection.execute(TABLES))
    remade = {table.name for table in PROJECTIONS if after[table.name] != before[table.name]}
    assert remade == {*HEAVY, "workflows"}


def test_scheduling_goes_on_before_during_and_after_a_build(world, database_url):
    with_history(world)
    upgraded(world, database_url, HEAVY)
    [first] = world.start()

    def write_meanwhile(done, total):
        if world.running:
            pool.submit(world.finish, first).result()

    with ThreadPoolExecutor(1) as pool:
        assert rebuild.build_missing(world.ledger, write_meanwhile)

    assert [each.task for each in world.run_all()] == ["w.b"]
    assert [each["state"] for each in world.instances()] == ["succeeded"] * 6
    assert_as_rebuilt(world, database_url)


def test_an_interrupted_build_shows_its_progress_and_resumes(world, database_url):
    with_history(world)
    upgraded(world, database_url, HEAVY)
    reads, resumed = Reads(world.ledger), []

    def interrupt(done, total):
        if done == 20:
            raise InterruptedError

    with suppress(InterruptedError):
        rebuild.build_missing(world.ledger, interrupt)
    upgrade.upgrade(world.ledger)
    with pytest.raises(Rebuilding) as refused:
        asyncio.run(reads.run(lambda connection: connection.execute("SELECT FROM instances")))
    reads.close()
    rebuild.build_missing(world.ledger, lambda done, total: resumed.append(done))

    progress = {"read_models": ["instances"], "done": 15, "total": world.ledger.head()}
    assert refused.value.details == {"rebuilding": progress}
    assert resumed[0] == 20
    assert_as_rebuilt(world, database_url)


def test_a_build_that_another_version_overtakes_is_not_put_in_place(world, database_url):
    with_history(world)
    upgraded(world, database_url, ["instances"])

    with pytest.raises(Unavailable, match="Another version"):
        rebuild.build_missing(world.ledger, lambda done, total: outdate(database_url, []))

    assert world.ledger.unbuilt() == {"instances"}


def test_a_snapshot_from_before_a_table_was_put_in_place_is_refused(world, database_url):
    with_history(world)
    upgraded(world, database_url, ["instances"])

    def read_across_the_build():
        with world.ledger.datastore.connect() as connection, snapshot(connection):
            connection.execute("SELECT FROM tasks")
            rebuild.build_missing(world.ledger, lambda done, total: None)
            return connection.execute("SELECT FROM instances").rowcount

    with pytest.raises(psycopg.errors.SerializationFailure):
        read_across_the_build()


@pytest.mark.parametrize(
    ("names", "reads_all"),
    [
        (["index:queue", "index:waiters", "index:task_named", "instances"], False),
        (["index:cursors", "index:slots", "instances"], True),
        (["index_entries", *HEAVY], True),
    ],
)
def test_a_changed_index_is_built_before_any_command(world, database_url, caplog, names, reads_all):
    with_history(world)
    caplog.set_level("INFO")

    upgraded(world, database_url, names)

    assert (f"from {world.ledger.head()} events" in caplog.text) == reads_all
    assert [each.task for each in world.run_all()] == ["w.a", "w.b"]
    rebuild.build_missing(world.ledger, lambda done, total: None)
    assert_as_rebuilt(world, database_url)


def test_each_index_declares_all_the_streams_that_it_is_made_from(world):
    for envelopes in recordings().values():
        streams = {}
        for fact in map(envelope.decode, envelopes):
            stream, _, changed = advance(streams.get(fact.subject), fact)
            streams[fact.subject] = stream
            for index in (INDEXES[entry.index_name] for entry in changed):
                assert not index.streams or fact.event.stream_kind in index.streams, index.name
            if fact.event.stream_kind in {kind.stream_kind for kind in upgrade.FINISHING}:
                left = stream.entries if isinstance(fact.event, upgrade.FINISHING) else ()
                for entry in (*left, *fact.event.entries(fact)):
                    assert INDEXES[entry.index_name].history, entry
