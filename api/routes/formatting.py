from typing import Literal

from pydantic import Field

from api.http.calls import Call
from api.http.finding import current
from api.http.routing import PROJECT, Routes
from domain.kernel.model import Model, Written
from domain.parameters.values import ParamName
from domain.sql.syntax import syntax_of
from domain.tasks.definition import Code
from infra.server.formatting import programs, sql
from projections.projects import SOURCES

routes = Routes("Data tools", PROJECT)


class Format(Written):
    type: Literal["sql", "python", "shell"]
    code: Code
    source: ParamName | None = Field(None, description="Whose SQL it is. Default: PostgreSQL's.")


class Formatted(Model):
    code: str


@routes.query("/format", Formatted, method="POST")
async def format_code(call: Call, body: Format) -> Formatted:
    """The code laid out. Nothing is saved."""
    engine = await call.query(
        lambda query: (
            current(query, SOURCES, body.source)["engine"] if body.source else "postgresql"
        )
    )
    if body.type == "sql":
        return Formatted(code=await call.in_thread(sql.formatted, body.code, syntax_of(engine)))
    lay_out = programs.formatted_python if body.type == "python" else programs.formatted_shell
    return Formatted(code=await call.in_thread(lay_out, body.code))
