from typing import Literal

from pydantic import Field

from domain.kernel.model import Model

TableKind = Literal["table", "view"]


class Reached(Model):
    version: str
    milliseconds: int = Field(description="To connect, and to get an answer.")


class TableEntry(Model):
    name: str
    kind: TableKind


class Catalogue(Model):
    schemas: list[str]
    schema_: str | None = Field(alias="schema", description="The one that `tables` are in.")
    tables: list[TableEntry]


class Column(Model):
    name: str
    type: str
    nullable: bool
    primary_key: bool
    default: str | None
    comment: str | None


class Described(TableEntry):
    schema_: str | None = Field(alias="schema")
    columns: list[Column]
    select: str
    ddl: str


class EngineFunction(Model):
    name: str
    signature: str | None
    description: str | None


class EngineFunctions(Model):
    functions: list[EngineFunction]
