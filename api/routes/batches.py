from typing import Any

from api.http.answers import shown
from api.http.calls import Query
from api.http.finding import current
from api.http.routing import PROJECT, Routes
from commands.batches import running
from commands.batches.operations import AnyOperation
from commands.work import Work
from domain.batches.batch import Batch, Item
from domain.kernel.model import Model
from projections.batches import BATCHES, BatchView
from projections.paging import Page, Paging, Where

routes = Routes("Batches", f"{PROJECT}/batches")


class BatchOutcome(Model):
    id: str | None = None
    """Of its record. A batch that changes nothing leaves none."""
    items: list[Item]


class BatchRecord(BatchView):
    items: list[Item]


@routes.command("POST", "", BatchView, BatchOutcome)
def run_batch(work: Work, project: str, body: AnyOperation) -> dict[str, Any]:
    """One operation over a selection of tasks; all or nothing unless `atomic` is false."""
    batch, items = running.run_batch(work, project, body)
    return {**shown(work, batch, BatchView), "items": items}


@routes.query("", Page[BatchView])
def list_batches(query: Query, paging: Paging) -> Page[Any]:
    return BATCHES.page(query.connection, Where(project=query.project), paging, "id DESC")


@routes.query("/{id}", BatchRecord)
def get_batch(query: Query, id: str) -> dict[str, Any]:
    view = current(query, BATCHES, id)
    with query.reader() as reader:
        return {**view, "items": running.items_of(reader, reader.load(Batch, view["id"]))}
