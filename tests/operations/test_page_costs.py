"""A page costs what its size does, measured in the buffers that PostgreSQL touches."""

from domain.search.line import parse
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

        _check_sets_of_tasks(connection, world.clock.now)


def _check_sets_of_tasks(connection, now):
    """Their pages are those of a plain sort, and having no instance is found out at once."""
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

    connection.execute("""UPDATE task_facets SET id = id || 'x', owner = 'idle'
                          WHERE priority = 0 AND type = 'python'""")
    metered = Metered(connection)
    page = instances(metered, "default", parse("instances", "owner:idle"), now, Paging(ROWS))
    assert page.items == []
    assert metered.buffers < 4000
