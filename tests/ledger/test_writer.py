"""Many commands in one commit, each in a layer of its own."""

import orjson
import psycopg
import pytest

from api.composition import open_ledger
from commands.access import users
from commands.projects import settings
from commands.tasks import editing
from domain.audit.merkle import Frontier
from domain.kernel.errors import Conflict, Invalid, NotFound, TooLarge, Unavailable
from domain.tasks.events import VersionDescribed
from domain.tasks.task import TASKS_IN, Task
from domain.workflows.definition import TaskEntry
from infra.ledger import committed
from infra.ledger.batch import Command, Done
from infra.ledger.reading import Reads
from infra.ledger.schema import MIGRATIONS, UnusableDatabase
from projections import tables
from projections.tables import Rows, Table
from tests.support.ledger import lines_of
from tests.support.world import ADMIN, World


def new_user(name, **options):
    return Command(ADMIN, lambda work: users.create(work, name).name, **options)


def save(name, code="true"):
    return lambda work: editing.put(work, "default", name, TaskEntry(type="shell", code=code), "*")


def user_names(world):
    return [row["name"] for row in world.sql("SELECT name FROM users ORDER BY name")]


def test_each_command_sees_the_events_of_those_before_it(world):
    first, second = world.writer.commit([new_user("ana"), new_user("ana")]).outcomes

    assert first.value == "ana"
    assert isinstance(second, Conflict)


def crash_after_recording(work):
    users.create(work, "half")
    raise ZeroDivisionError


def oversized_key(work):
    work.attach("".join(f"{hash(str(n)):x}" for n in range(3000)), b"")


@pytest.mark.parametrize(
    ("bad", "error"),
    [
        (new_user("x", reason="nul \0"), Invalid),
        (new_user("x", reason="half a pair \ud83d"), Invalid),
        (new_user("x", reason="long" * 200_000), TooLarge),
        (Command(ADMIN, lambda work: work.get(Task, "nul \0")), Invalid),
        (Command(ADMIN, oversized_key), Invalid),
        (Command(ADMIN, crash_after_recording), ZeroDivisionError),
        (Command(ADMIN, lambda work: next(iter(()))), RuntimeError),
    ],
    ids=[
        "nul",
        "surrogate",
        "too large",
        "nul in a lookup",
        "refused by PostgreSQL",
        "crash",
        "StopIteration",
    ],
)
def test_a_bad_command_fails_alone_and_leaves_no_gap(world, bad, error):
    before, failed, after = world.writer.commit([new_user("ana"), bad, new_user("bo")]).outcomes

    assert isinstance(failed, error)
    assert (before.position, after.position) == (4, 5)
    assert user_names(world) == ["admin", "ana", "bo"]
    assert [orjson.loads(each)["position"] for each in lines_of(world)] == list("12345")


def test_a_dry_run_is_invisible_to_the_command_after_it(world):
    dry, real = world.writer.commit([new_user("ana", dry_run=True), new_user("ana")]).outcomes

    assert (dry, real) == (Done("ana", 3), Done("ana", 4))


def test_undoing_a_part_keeps_what_was_put_off_before_it(world):
    def handle(work):
        work.afterwards(users.create, "ana")
        with work.tentatively(keep=False):
            work.afterwards(users.create, "undone")
            work.settle()

    world.do(handle)

    assert user_names(world) == ["admin", "ana"]


def test_rows_merge_within_a_commit_as_they_do_across_commits(world):
    table, rows = Table("pairs", {"k": "int", "a": "int", "b": "int"}, ["k"], "merge"), Rows()
    rows.put(table, {"k": 1, "a": 2, "b": None})
    rows.put(table, {"k": 1, "a": None, "b": 3})

    with world.ledger.datastore.get_connection() as connection:
        connection.execute("CREATE TABLE pairs (k int PRIMARY KEY, a int, b int)")
        rows.write(connection)

    assert world.sql("SELECT a, b FROM pairs") == [{"a": 2, "b": 3}]


def test_stored_hashes_are_those_of_the_bytes_whoever_wrote_them(world, database_url, clock):
    with World(database_url, clock) as other:
        for number in range(20):
            (world, other)[number % 3 == 0].do(users.create, f"u{number}")

    tree = Frontier()
    stored = world.sql("SELECT hashes FROM events ORDER BY notification_id")
    assert list(map(tree.append, lines_of(world))) == [row["hashes"] for row in stored]


def test_a_server_forgets_what_another_has_outdated(world, database_url, clock):
    world.do(save("a", "one"))
    with World(database_url, clock) as other:
        other.do(save("a", "two"))
        other.do(save("b"))

    assert world.do(save("a", "three")).id == world.do(save("a", "four")).id
    assert world.do(lambda work: len(list(work.scan(TASKS_IN, "default")))) == 2
    assert world.sql("SELECT view FROM tasks WHERE name = 'a'")[0]["view"]["version"] == "s4"


def test_time_never_goes_back(world, clock):
    clock.advance(hours=-1)
    world.restart()
    world.do(users.create, "ana")

    assert len({orjson.loads(each)["time"] for each in lines_of(world)}) == 1


def test_a_bucket_longer_than_a_page_is_read_whole_with_pending_entries(world, monkeypatch):
    monkeypatch.setattr(committed, "PAGE_SIZE", 3)

    def add_and_list(work, name):
        save(name)(work)
        return list(work.scan(TASKS_IN, "default"))

    for number in range(1, 12):
        world.clock.advance(seconds=1)
        listed = world.do(add_and_list, f"t{number}")
        assert (len(listed), listed) == (number, sorted(set(listed)))


def test_a_long_stream_loads_from_its_snapshot(world):
    for number in range(70):
        task = world.do(save("a", f"echo {number}"))
    world.restart()

    assert world.do(lambda work: work.load(Task, task.id)).draft.definition.code == "echo 69"
    assert world.do(lambda work: work.at_version(task, "s40")).draft.definition.code == "echo 39"
    assert len(world.sql("SELECT FROM snapshots")) == 2


@pytest.mark.parametrize(
    "statement", ["UPDATE events SET topic = ''", "DELETE FROM events", "TRUNCATE events"]
)
def test_stored_events_cannot_be_rewritten(world, statement):
    with pytest.raises(psycopg.errors.RaiseException, match="append-only"):
        world.sql(statement)


def test_the_library_takes_no_settings_from_the_environment(database_url, clock, monkeypatch):
    monkeypatch.setenv("CIPHER_KEY", "c2VjcmV0c2VjcmV0c2VjcmV0c2VjcmV0")
    monkeypatch.setenv("PERSISTENCE_MODULE", "eventsourcing.popo")

    with World(database_url, clock) as world:
        assert orjson.loads(lines_of(world)[0])["type"] == "flowledger.user.created"


def test_a_newer_schema_stops_this_code(world, database_url):
    world.sql("UPDATE installation SET schema_version = %s RETURNING id", len(MIGRATIONS) + 1)

    with pytest.raises(Unavailable, match="Another version"):
        world.do(settings.create, "later")
    with pytest.raises(UnusableDatabase, match="newer Flowledger"):
        open_ledger(database_url)


def test_an_empty_database_is_migrated(databases, clock):
    with World(databases("template1"), clock) as world:
        assert user_names(world) == ["admin"]


def test_a_slow_read_is_not_taken_for_a_paused_writer(world):
    reads = Reads(world.ledger)
    with world.ledger.datastore.get_connection() as connection, reads.reader(connection, ADMIN):
        [limit] = connection.execute("SHOW idle_in_transaction_session_timeout").fetchone().values()

    assert limit == "0"


def test_migrations_are_numbered_without_gaps_since_a_database_stores_only_their_count():
    assert [int(file.name[:4]) for file in MIGRATIONS] == list(range(1, len(MIGRATIONS) + 1))


def test_a_command_is_decided_under_the_lock(world):
    query = """SELECT FROM pg_locks JOIN pg_database d ON d.oid = database
               WHERE locktype = 'advisory' AND datname = current_database()"""

    assert world.do(lambda work: world.sql(query))


def test_a_command_conflicts_with_what_another_server_wrote(world, database_url, clock):
    with World(database_url, clock) as other:
        other.do(users.create, "ana")
        with pytest.raises(Conflict):
            world.do(users.create, "ana")

    assert user_names(world) == ["admin", "ana"]


def test_a_refusal_is_not_made_from_an_outdated_cache(world, database_url, clock):
    with World(database_url, clock) as other:
        with pytest.raises(NotFound):
            world.do(editing.lock, "default", "a", False)
        other.do(save("a"))

    assert world.do(editing.lock, "default", "a", False).locked_by == "admin"


def test_a_running_writer_stops_at_a_newer_schema(world):
    world.sql("UPDATE installation SET schema_version = %s RETURNING id", len(MIGRATIONS) + 1)

    with pytest.raises(Unavailable, match="Another version"):
        world.do(settings.create, "later")


def test_a_commit_too_large_for_one_statement_is_still_all_or_nothing(world, monkeypatch):
    monkeypatch.setattr(tables, "MOST_ROWS_A_STATEMENT", 2)
    monkeypatch.setattr(tables, "ROWS_A_SLICE", 2)

    def create(work, last):
        for name in "bcdef":
            users.create(work, name)
        work.attach("kept", b"")
        last(work)

    def oversized_version(work):  # refused after the events have been written
        key = "".join(f"{hash(str(n)):x}" for n in range(3000))
        task = save("a")(work)
        work.record(task, [VersionDescribed(task="a", version=key, description="x", previous=None)])

    with pytest.raises(Invalid, match="cannot be stored"):
        world.do(create, oversized_version)
    assert (user_names(world), world.sql("SELECT FROM attachments")) == (["admin"], [])

    world.do(create, save("a"))
    assert user_names(world) == ["admin", *"bcdef"]
