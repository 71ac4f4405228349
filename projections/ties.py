"""Every task that ever named a task or workflow, or was live in a workflow.

Which of them did at some moment is then seen from their states at that moment.
"""

from collections.abc import Iterator

from domain.kernel.aggregates import Change
from domain.tasks.events import TaskRolledBack, TaskSaved, TaskSubmitted
from domain.tasks.task import Task
from projections.tables import ID, Connection, Projection, Row

TIES = Projection(
    "ties",
    {"target": ID, "position": "bigint", "task": ID},
    key=["target", "position"],
    rows="append",
)


@TIES.follows(TaskSaved, TaskRolledBack, TaskSubmitted)
def new_ties(change: Change[Task]) -> Iterator[Row]:
    for target in _targets(change.after) - _targets(change.before):
        yield {"target": target, "position": change.fact.position, "task": change.after.id}


def _targets(task: Task | None) -> set[str]:
    if task is None:
        return set()
    workflow_id = task.submitted and task.submitted.inherited.workflow_id
    return {*task.draft.links.values(), *([workflow_id] if workflow_id else ())}


def ever_tied(connection: Connection, target: str, position: int) -> list[str]:
    query = "SELECT DISTINCT task FROM ties WHERE target = %s AND position <= %s"
    return [row["task"] for row in connection.execute(query, [target, position])]
