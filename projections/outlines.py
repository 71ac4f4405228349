"""Each task's outline, written only when it changes: a save of new code leaves it alone."""

from collections.abc import Sequence

from domain.tasks.outlines import Outline, Wiring, outline_of
from domain.tasks.task import Task
from projections.fetching import each_by_id
from projections.tables import ID, Connection, Projection, Row

OUTLINES = Projection("outlines", {"id": ID, "outline": "json"})


@OUTLINES.mirrors(Task, if_changed=True)
def outline(task: Task) -> Row:
    return {"id": task.id, "outline": outline_of(task)}


def stored_outlines(connection: Connection, ids: Sequence[str]) -> list[Outline]:
    return [
        Outline._make((*own, Wiring(*draft), live and Wiring(*live)))
        for *own, draft, live in each_by_id(connection, OUTLINES, "outline", ids)
    ]
