"""A page costs what its size does, measured in the buffers that PostgreSQL touches."""

import pytest

from domain.search.line import parse
from domain.search.terms import Search, Term
from projections import instance_bounds
from projections.instance_search import instances
from projections.paging import Paging
from projections.task_facets import tasks
from tests.support.bulk import BUSY_TASK, Metered, fill

ROWS = 25
DEEP = "2026-01-01 01:00:00+00,instance_"


def test_neither_a_rare_match_nor_a_deep_page_costs_more(world):
    with world.ledger.datastore.get_connection() as connection:
        fill(connection, tasks=10_000, instances=70_000)

        for subject, lister, line, cursor in [
            ("instances", instances, f"task:{BUSY_TASK} failed", None),
            ("instances", instances, f"task:{BUSY_TASK}", DEEP),
            ("instances", instances, "failed", None),
            ("instances", instances, "", DEEP),
            ("instances", instances, "sort by time", DEEP),
            ("tasks", tasks, "", "f,task_"),
            ("tasks", tasks, "owner:user7", None),
            ("tasks", tasks, "sort by task type", "shell,f"),
        ]:
            metered, paging = Metered(connection), Paging(ROWS, cursor)
            page = lister(metered, "default", parse(subject, line), world.clock.now, paging)

            assert len(page.items) == ROWS, line
            assert metered.buffers < 16 * ROWS, line  # the instances alone fill over 5,000

        _check_idle_tasks(connection, world.clock.now)


@pytest.mark.parametrize("listed_first", [25_000, 15])
def test_pages_of_a_set_of_tasks_are_those_of_a_plain_sort(world, monkeypatch, listed_first):
    monkeypatch.setattr(instance_bounds, "MOST_TASKS_LISTED_FIRST", listed_first)
    monkeypatch.setattr(instance_bounds, "MOST_LOOKUPS", 200)
    with world.ledger.datastore.get_connection() as connection:
        fill(connection, tasks=1000, instances=35_000)
        _compare_with_a_plain_sort(connection, world.clock.now)


def test_very_many_tasks_without_instances_cost_no_walk_through_all(world, monkeypatch):
    monkeypatch.setattr(instance_bounds, "MOST_TASKS_LISTED_FIRST", 100)
    monkeypatch.setattr(instance_bounds, "MOST_LOOKUPS", 20)
    with world.ledger.datastore.get_connection() as connection:
        fill(connection, tasks=6000, instances=40_000)
        _check_idle_tasks(connection, world.clock.now)


def test_every_part_of_a_name_is_found_by_its_index(world):
    names = ["ab", "abc", "w_1.Straße 50%", "売上.日次集計", "aaaa.aa"]
    parts = {name[a:b] for name in names for b in range(len(name) + 1) for a in range(b)}
    with world.ledger.datastore.get_connection() as connection:
        fill(connection, tasks=3000, instances=0)
        connection.execute("UPDATE task_facets SET folded_name = 'zzzzzz'")
        for number, name in enumerate(names):
            rename = "UPDATE task_facets SET folded_name = %s WHERE id = %s"
            connection.execute(rename, [name.casefold(), f"task_{number:020}"])
        connection.execute("ANALYZE task_facets")

        def found(part, through=connection):
            search = Search(terms=(Term(field="name", values=(part,)),))
            page = tasks(through, "default", search, world.clock.now, Paging(ROWS))
            return {names[int(item["id"].removeprefix("task_"))] for item in page.items}

        for part in (*parts, "b/b", "ba", "STRASSE"):
            assert found(part) == {n for n in names if part.casefold() in n.casefold()}, part
        metered = Metered(connection)
        assert found("日次", metered) == {"売上.日次集計"}
        assert metered.buffers < 60


def _compare_with_a_plain_sort(connection, now):
    plainly = """SELECT i.id FROM instances i JOIN task_facets t ON t.id = task_id
                 WHERE owner = ANY(%s) ORDER BY scheduled_at {0}, i.id {0} LIMIT 300"""
    for owners, sort, direction in [
        ("user7", "", "DESC"),
        ("user1,user2", "sort by time", "ASC"),
        (",".join(f"user{n}" for n in range(20)), "", "DESC"),
    ]:
        search, cursor, found = parse("instances", f"owner:{owners} {sort}"), None, []
        for limit in (1, 150, 7, 142):
            page = instances(connection, "default", search, now, Paging(limit, cursor))
            found, cursor = found + page.items, page.next
        expected = connection.execute(plainly.format(direction), [owners.split(",")])
        assert [item["id"] for item in found] == [row["id"] for row in expected], owners


def _check_idle_tasks(connection, now):
    """That they have no instance is found out at once."""
    connection.execute("""UPDATE task_facets SET id = id || 'x', owner = 'idle'
                          WHERE priority = 0 AND type = 'python'""")
    metered = Metered(connection)
    page = instances(metered, "default", parse("instances", "owner:idle"), now, Paging(ROWS))
    assert page.items == []
    assert metered.buffers < 4000
