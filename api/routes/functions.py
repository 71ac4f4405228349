"""The project's own SQL functions. A task that lists one in `functions` can call it."""

from typing import Any

from api.http.calls import Query
from api.http.finding import current
from api.http.inputs import Reason
from api.http.preconditions import named
from api.http.routing import PROJECT, Routes
from commands.resources import files
from commands.work import Work
from domain.functions.function import Function, FunctionDefinition, FunctionName
from domain.kernel.names import Prose
from projections.functions import FUNCTIONS, FunctionView
from projections.paging import Page, Paging, Where

routes = Routes("Data tools", f"{PROJECT}/functions")


class DefineFunction(FunctionDefinition, Reason):
    description: Prose | None = None


@routes.command("PUT", "/{name}", FunctionView, exists=named(Function))
def define_function(work: Work, project: str, name: FunctionName, body: DefineFunction) -> Function:
    return files.define_function(
        work, project, name, body.narrowed_to(FunctionDefinition), body.description
    )


@routes.query("", Page[FunctionView])
def list_functions(query: Query, paging: Paging) -> Page[Any]:
    return FUNCTIONS.page(query.connection, Where(project=query.project), paging)


@routes.query("/{name}", FunctionView)
def get_function(query: Query, name: str) -> Any:
    return current(query, FUNCTIONS, name)


@routes.command("DELETE", "/{name}", FunctionView)
def delete_function(
    work: Work, project: str, name: FunctionName, body: Reason = Reason()
) -> Function:
    """Tasks in production keep the version that they pinned."""
    return files.delete(work, Function, project, name)
