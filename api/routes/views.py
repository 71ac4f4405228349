"""Saved views. A list shows one with `?view=`."""

from typing import Annotated, Any

from pydantic import Field

from api.http.calls import Query
from api.http.finding import current
from api.http.inputs import Reason
from api.http.preconditions import named
from api.http.routing import PROJECT, Routes
from commands.search import saved_views
from commands.work import Work
from domain.kernel.names import Name
from domain.search.line import parse
from domain.search.saved_view import SavedView
from domain.search.terms import Subject
from projections.paging import Page, Paging, Where
from projections.saved_views import SAVED_VIEWS, SavedSearch

routes = Routes("Views", f"{PROJECT}/views")


class SetView(Reason):
    list: Subject = "tasks"
    q: Annotated[str, Field(description="A search line.", examples=["owner:ana frozen"])]


@routes.query("", Page[SavedSearch])
def list_views(query: Query, paging: Paging) -> Page[Any]:
    return SAVED_VIEWS.page(query.connection, Where(project=query.project), paging)


@routes.query("/{name}", SavedSearch)
def get_view(query: Query, name: str) -> Any:
    return current(query, SAVED_VIEWS, name)


@routes.command("PUT", "/{name}", SavedSearch, exists=named(SavedView))
def set_view(work: Work, project: str, name: Name, body: SetView) -> SavedView:
    """A line that cannot be read is refused."""
    parse(body.list, body.q)
    return saved_views.set_view(work, project, name, body.list, body.q)


@routes.command("DELETE", "/{name}", SavedSearch)
def delete_view(work: Work, project: str, name: Name, body: Reason = Reason()) -> SavedView:
    return saved_views.delete(work, project, name)
