"""What a task costs in rows, and that the entries which share its row are read as cheaply."""

import pytest

from domain.instances.cursors import CURSORS, DUE
from domain.instances.instance import Instance
from projections.index_entries import OF_INSTANCES, first_entries
from tests.support.bulk import Metered, fill
from tests.support.client import shell

COUNT_WRITES = """
    CREATE TABLE public.written (name text);
    CREATE FUNCTION public.note() RETURNS trigger LANGUAGE plpgsql AS $$
        BEGIN INSERT INTO public.written VALUES (TG_TABLE_NAME); RETURN NULL; END $$;
    DO $$ DECLARE name text; BEGIN
        FOR name IN SELECT schemaname || '.' || tablename FROM pg_tables
                    WHERE schemaname LIKE 'flowledger%' LOOP
            EXECUTE format('CREATE TRIGGER note AFTER INSERT OR UPDATE OR DELETE ON %s
                            FOR EACH ROW EXECUTE FUNCTION public.note()', name);
        END LOOP;
    END $$;
"""


def written_by_a_day_of(world, width, ending):
    """Each task waits for its tick, an upstream and a slot, with a commit for each step."""
    tasks = {"first": shell(), **{f"t{n}": shell(after=["first"]) for n in range(width)}}
    world.apply(f"w{width}", tasks, schedule={"cycle": "day", "at": f"0{width}:00"})
    world.sql("DELETE FROM public.written RETURNING name")
    world.go_to(f"2027-01-04T0{width}:00:00Z")
    world.run_all(lambda instance: "succeeded" if instance.task.endswith("first") else ending)
    return [row["name"] for row in world.sql("SELECT name FROM public.written")]


@pytest.mark.parametrize("ending", ["succeeded", "error"])
def test_a_task_writes_thirteen_rows_at_most(world, ending):
    with world.ledger.datastore.get_connection() as connection:
        connection.execute(COUNT_WRITES)

    few, more = written_by_a_day_of(world, 5, ending), written_by_a_day_of(world, 6, ending)

    extra = {name: count for name in more if (count := more.count(name) - few.count(name))}
    assert extra == {"events": 4, "operations": 4, "instances": 4, "index_entries": 1}


def test_an_instances_row_gives_back_the_entries_of_its_state(world):
    tasks = {"a": shell(), "b": shell(after=["a"]), "c": shell(retries=1), "d": shell()}
    world.apply("w", tasks | {"e": shell()}, schedule={"cycle": "day", "at": "05:00"})
    world.apply("late", {"a": shell()}, schedule={"cycle": "day", "at": "09:00"})
    world.apply("v", {"a": shell(after=["late.a"])}, schedule={"cycle": "day", "at": "05:00"})
    world.go_to("2027-01-04T05:00:00Z")
    for assignment in world.start(slots=3):
        if assignment.instance.task != "w.a":
            world.finish(assignment, "error")
    ids = [view["id"] for view in world.instances()]
    world.restart()

    instances = world.do(lambda work: work.load_all(Instance, ids))
    entries = sorted(entry for instance in instances for entry in instance.entries())
    for index in OF_INSTANCES:
        keys = {entry.key for entry in entries if entry.index_name == index.name}
        assert keys, index.name
        for key in keys:
            stored = world.do(lambda work, index, key: list(work.scan(index, key)), index, key)
            assert stored == [each.value for each in entries if each[:2] == (index.name, key)]


def test_the_start_of_a_long_index_is_read_without_the_rest(world):
    spread = ", ".join(f"{i.name}_key = '', {i.name}_place = id" for i in OF_INSTANCES)
    cursors = """INSERT INTO index_entries SELECT %s, n, '', json_build_array(n, 9999 - n, 0)
                 FROM generate_series(1, 5000) n"""
    with world.ledger.datastore.get_connection() as connection:
        fill(connection, tasks=1, instances=3000)
        connection.execute(f"UPDATE instances SET {spread}")
        connection.execute(cursors, [CURSORS.name])
        connection.execute("ANALYZE instances, index_entries")

        for index in (*OF_INSTANCES, DUE):
            metered = Metered(connection)
            found = first_entries(metered, index.name, [""], "", 5, unbuilt=())

            assert len(found) == 5
            assert metered.buffers < 12, index.name
        assert [entry["value"][0] for entry in found] == [5000, 4999, 4998, 4997, 4996]


def test_a_cursor_is_found_by_its_task_though_the_statistics_know_of_none(world):
    entries = """INSERT INTO index_entries SELECT %s, n, '', '[0, 0, 0]'
                 FROM generate_series(1, 3000) n"""
    with world.ledger.datastore.get_connection() as connection:
        connection.execute("ALTER TABLE index_entries SET (autovacuum_enabled = off)")
        connection.execute(entries, ["other"])
        connection.execute("VACUUM ANALYZE index_entries")
        world.do(lambda work: [work.find(CURSORS, f"early {n}") for n in range(10)])  # it plans
        connection.execute(entries, [CURSORS.name])

    def rows_read(work):
        count = """SELECT idx_tup_fetch AS n FROM pg_stat_xact_user_tables
                   WHERE relname = 'index_entries'"""
        [before] = world.sql(count)
        assert work.find(CURSORS, "7")
        return world.sql(count)[0]["n"] - before["n"]

    assert world.do(rows_read) == 1
