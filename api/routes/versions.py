"""Versions of tasks and workflows, and the differences between them."""

from functools import partial
from typing import Annotated, Any

import fastapi

from api.http.calls import Query
from api.http.finding import current
from api.http.inputs import Described, Order, by_position
from api.http.routing import PROJECT, Routes
from commands.tasks import editing
from commands.work import Work
from commands.workflows import submitting
from domain.kernel.model import AsWritten, Model
from domain.tasks.definition import TaskDefinition
from domain.tasks.diffs import Difference
from domain.tasks.task import Task
from domain.workflows.workflow import Workflow
from projections.outlines import stored_outlines
from projections.paging import Page, Paging
from projections.queries import diffs as comparing
from projections.tasks import TASKS, TaskView
from projections.versions import Kind, VersionView, versions
from projections.workflows import WORKFLOWS, WorkflowView

routes = Routes("Versions", PROJECT)

From = Annotated[str, fastapi.Query(alias="from")]


class VersionContent(Model):
    version: str
    definition: AsWritten[TaskDefinition]


@routes.query("/tasks/{task}/versions", Page[VersionView])
def list_task_versions(
    query: Query, task: str, paging: Paging, kind: Kind | None = None, order: Order = "oldest"
) -> Page[Any]:
    found = current(query, TASKS, task, or_deleted=True)
    return versions(query.connection, found, kind, by_position(order), paging)


@routes.query("/tasks/{task}/versions/{version}", VersionContent)
def get_task_version(query: Query, task: str, version: str) -> VersionContent:
    id = current(query, TASKS, task, or_deleted=True)["id"]
    with query.reader() as reader:
        found = comparing.version_named(reader, reader.load(Task, id), version)
    return VersionContent(version=found.version, definition=found.written)


@routes.command("PATCH", "/tasks/{task}/versions/{version}", TaskView)
def describe_task_version(
    work: Work, project: str, task: str, version: str, body: Described
) -> Task:
    """The old description stays in the history."""
    return editing.describe_version(work, project, task, version, body.description)


@routes.query("/tasks/{task}/diff", Difference, costly=True)
def diff_task(query: Query, task: str, old: From = "production", to: str = "draft") -> Difference:
    """Between any two of `s1`, `s2`…, `v1`, `v2`…, `draft` and `production`."""
    id = current(query, TASKS, task, or_deleted=True)["id"]
    with query.reader() as reader:
        return comparing.compare_task(reader, reader.load(Task, id), old, to)


@routes.query("/workflows/{workflow}/versions", Page[VersionView])
def list_workflow_versions(
    query: Query, workflow: str, paging: Paging, order: Order = "oldest"
) -> Page[Any]:
    found = current(query, WORKFLOWS, workflow, or_deleted=True)
    return versions(query.connection, found, None, by_position(order), paging)


@routes.command("PATCH", "/workflows/{workflow}/versions/{version}", WorkflowView)
def describe_workflow_version(
    work: Work, project: str, workflow: str, version: str, body: Described
) -> Workflow:
    return submitting.describe_version(work, project, workflow, version, body.description)


@routes.query("/workflows/{workflow}/diff", Difference, costly=True)
def diff_workflow(
    query: Query, workflow: str, old: From = "production", to: str = "draft"
) -> Difference:
    """Its settings and membership, between any two of `v1`, `v2`…, `draft` and `production`."""
    id = current(query, WORKFLOWS, workflow, or_deleted=True)["id"]
    with query.reader() as reader:
        outlines = partial(stored_outlines, query.connection)
        return comparing.compare_workflow(reader, outlines, reader.load(Workflow, id), old, to)
