"""Each task's outline, written only when it changes: a save of new code leaves it alone."""

from collections.abc import Sequence

import orjson

from domain.tasks.outlines import Outline, Wiring, outline_of
from domain.tasks.task import Task
from projections.tables import ID, Connection, Projection, Row

OUTLINES = Projection("outlines", {"id": ID, "outline": "json"})


@OUTLINES.mirrors(Task, if_changed=True)
def outline(task: Task) -> Row:
    return {"id": task.id, "outline": outline_of(task)}


def stored_outlines(connection: Connection, ids: Sequence[str]) -> list[Outline]:
    # One row, since psycopg would spend more on a thousand than PostgreSQL does.
    query = """SELECT json_agg((SELECT outline FROM outlines WHERE id = wanted.id)) AS found
               FROM json_array_elements_text(%s::json) AS wanted(id)"""
    [row] = connection.execute(query, [orjson.dumps(ids).decode()])
    return [
        Outline._make((*own, Wiring(*draft), live and Wiring(*live)))
        for *own, draft, live in row["found"] or ()
    ]
