"""What the API shows of an aggregate. The same view answers a command, a list and `as_of`."""

from collections.abc import Callable, Collection, Sequence
from functools import cache, partial
from typing import Annotated, Any, Self, cast

import orjson
from pydantic import AliasPath, BeforeValidator, Field

from domain.kernel.aggregates import A, Aggregate
from domain.kernel.model import Model
from domain.kernel.remembering import remembered
from domain.kernel.stored import load
from projections.paging import Page, Paging, Where, select_page
from projections.tables import ID, Connection, Projection, Row


class View(Model):
    """Its fields are read from the state's attributes of the same name, or else as `at` says."""

    @classmethod
    def of(cls, state: Aggregate) -> Self:
        return cast(Self, _viewer(cls)(state))


class Replaceable(View):
    """Of what a PUT replaces whole. That PUT then honours `If-Match`."""

    etag: str = Field(description="For If-Match, on the next PUT.")


@cache
def _viewer(view: type[View]) -> Callable[[Aggregate], View]:
    """A command's answer and its row in a list show the same state."""
    return remembered(partial(load, view, from_attributes=True))


def at(*path: str, **options: Any) -> Any:
    return Field(validation_alias=AliasPath(*path), **options)


Present = Annotated[bool, BeforeValidator(bool)]


class Listing(Projection):
    """A row for each aggregate of a kind, with its view ready to send."""

    def __init__(
        self,
        name: str,
        kind: type[A],
        view: type[View],
        columns: dict[str, str] | None = None,
        values: Callable[[A], Row] = lambda state: {},
        indexes: Sequence[str] = ("(project, name)",),
    ) -> None:
        common = {"id": ID, "project": ID, "name": ID, "deleted": "boolean", "view": "json"}
        super().__init__(name, common | (columns or {}), indexes=indexes, shapes=lambda: [view])
        self.has_names = any(index.startswith("(project, name") for index in indexes)
        self.noun = kind.stream_kind

        @self.mirrors(kind)
        def row(state: A) -> Row:
            return {
                "id": state.id,
                "project": state.scope,
                "name": state.label,
                "deleted": vars(state).get("deleted", False),
                "view": orjson.Fragment(view.of(state).model_dump_json()),
                **values(state),
            }

    def page(
        self, connection: Connection, where: Where, paging: Paging, order: str = "name, id"
    ) -> Page[Any]:
        return select_page(connection, self, "view", where.add("NOT deleted"), order, paging)

    def ids(self, connection: Connection, project: str) -> list[str]:
        query = f"SELECT id FROM {self.name} WHERE project = %s AND NOT deleted ORDER BY name"
        return [row["id"] for row in connection.execute(query, [project])]

    def find(
        self, connection: Connection, project: str | None, name: str, or_deleted: bool = False
    ) -> Row | None:
        """By name or id. A name means its present holder, or failing that the last one."""
        by_name = "project = %(project)s AND name = %(name)s" if self.has_names else "false"
        query = f"""
            SELECT id, view FROM {self.name} WHERE (id = %(name)s OR {by_name})
            AND project IS NOT DISTINCT FROM %(project)s AND (NOT deleted OR %(or_deleted)s)
            ORDER BY deleted, id DESC LIMIT 1
        """
        values = {"name": name, "project": project, "or_deleted": or_deleted}
        row = connection.execute(query, values).fetchone()
        if row or not self.packed:
            return row
        if row := self.packed_rows(connection, [name]).get(name):
            return row if row["project"] == project else None
        return connection.execute(query, values).fetchone()  # it may just have been reopened

    def packed_rows(self, connection: Connection, ids: Collection[str]) -> dict[str, Row]:
        return self.packed.rows(connection, ids) if self.packed else {}
