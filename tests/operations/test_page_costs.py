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
