"""The operation log by project, actor and type: the right rows, at a cost that follows the page."""

from itertools import product

import pytest

from domain.subscribers.selection import Selection
from projections.operations import operations
from projections.paging import Paging
from projections.selections import About
from tests.support.bulk import Metered

ROWS, EVENTS = 20, 60_000
SAVED, STARTED, LOCKED = (
    f"flowledger.{name}" for name in ("task.saved", "instance.started", "task.locked")
)

# Each value is common, but some never occur together. One project's name begins with another's.
FILL = f"""
    INSERT INTO projects (id, name) VALUES ('project:a', 'a'), ('project:a b', 'a b');
    INSERT INTO operations (position, project, actor, type, stripe)
    SELECT n, project, actor, 'flowledger.' || type, concat(project, '/', actor, '/', type)
    FROM generate_series(100, {EVENTS}) n, LATERAL (
        SELECT (ARRAY['a', 'a b', NULL])[1 + n % 3] AS project,
               CASE WHEN n % 2 = 0 THEN 'worker' WHEN n < 9000 THEN 'ana' ELSE 'anab' END AS actor,
               CASE WHEN n % 2 = 0 THEN 'instance.started'
                    WHEN n % 3 = 1 AND n % 5 = 0 THEN 'task.locked' ELSE 'task.saved' END AS type
    ) chosen;
    ANALYZE operations
"""


@pytest.fixture
def connection(world):
    with world.ledger.datastore.get_connection() as connection:
        connection.execute(FILL)
        yield connection


def test_every_mix_of_filters_finds_its_rows_at_the_cost_of_a_page(connection):
    query = "SELECT position, type, project, actor FROM operations ORDER BY 1"
    rows = connection.execute(query).fetchall()
    mixes = product(
        [None, {"a"}, {"a", "a b"}, set()], [None, {STARTED}, {SAVED, LOCKED}], [None, "ana"]
    )
    for (projects, types, actor), newest in product(mixes, [False, True]):
        expected = [
            row["position"]
            for row in rows[:: -1 if newest else 1]
            if 5000 < row["position"] <= 50_000
            and (projects is None or row["project"] in projects)
            and (types is None or row["type"] in types)
            and actor in (None, row["actor"])
        ]
        selection, cursor, found = Selection(projects, types, actor), None, []
        for _ in range(2):
            metered, paging = Metered(connection), Paging(ROWS, cursor)
            page = operations(metered, selection, About(), (5000, 50_000), newest, paging)
            cursor, found = page.next, found + [item["position"] for item in page.items]

            assert metered.buffers < 16 * ROWS, selection  # the log fills about 900
        assert found == expected[: 2 * ROWS], selection
