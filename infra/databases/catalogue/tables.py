"""Schemas, tables and columns. A name that a user gave is used only once the database has listed
it, because some dialects paste names into their queries.
"""

from contextlib import suppress
from difflib import get_close_matches
from itertools import takewhile
from typing import Any

from sqlalchemy import Dialect, Inspector, MetaData, Table, inspect
from sqlalchemy.engine.interfaces import ReflectedColumn
from sqlalchemy.schema import CreateIndex, CreateTable, ExecutableDDLElement
from sqlalchemy.types import NullType, TypeEngine, UserDefinedType

from infra.databases.connecting import Database
from infra.databases.names import quoted
from infra.worker.running import Failed

_POSTGRES_TYPES = """
    SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute
    WHERE attrelid = CAST(:table AS regclass) AND attnum > 0
"""
_STORED_DDL = {
    "sqlite": """
        SELECT sql FROM sqlite_master WHERE tbl_name = :table AND sql NOT NULL ORDER BY rowid
    """,
    "duckdb": """
        SELECT sql FROM (
            SELECT 1 AS n, database_name, schema_name, table_name, sql FROM duckdb_tables()
            UNION ALL SELECT 1, database_name, schema_name, view_name, sql FROM duckdb_views()
            UNION ALL SELECT 2, database_name, schema_name, table_name, sql FROM duckdb_indexes()
        ) WHERE database_name = current_database() AND schema_name = :schema AND table_name = :table
        ORDER BY n
    """,
}
_SHOW_THEIR_DDL = ("mysql", "mariadb", "hive", "spark", "impala", "trino")
# PyHive's dialect misreads Spark's lists, knows no views, and drops a type's details.
_THROUGH_PYHIVE = ("hive", "spark")


def catalogue(database: Database, schema: str | None, containing: str) -> dict[str, Any]:
    inspector = inspect(database.connection)
    schemas, schema = _schemas(database, inspector, schema)
    kinds = _tables(database, inspector, schema) if schema else {}
    names = sorted(name for name in kinds if containing.casefold() in name.casefold())
    tables = [{"name": name, "kind": kinds[name]} for name in names]
    return {"schemas": schemas, "schema": schema, "tables": tables}


def describe(database: Database, schema: str | None, table: str) -> dict[str, Any]:
    inspector = inspect(database.connection)
    if (schema := _schemas(database, inspector, schema)[1]) is None:
        raise Failed("This source has no default schema. Say which one the table is in.")
    kinds = _tables(database, inspector, schema)
    _require(table, list(kinds), f"table {table!r} in {schema}")
    # One that writes a percent sign as it is, whatever the driver needs.
    dialect = type(inspector.dialect)(paramstyle="named")  # type: ignore[call-arg]
    quote = dialect.identifier_preparer.quote
    full_name = f"{quote(schema)}.{quote(table)}"
    if database.engine in _THROUGH_PYHIVE:
        found = _described_columns(database, full_name)
    else:
        found = inspector.get_columns(table, schema)
    types = {column["name"]: _type_name(column["type"], dialect) for column in found}
    if database.engine in ("postgresql", "postgres"):  # SQLAlchemy knows only the common ones
        rows = database.execute(_POSTGRES_TYPES, {"table": full_name})
        types = {str(name): str(type) for name, type in rows}
    key = (inspector.get_pk_constraint(table, schema) or {}).get("constrained_columns") or ()
    columns = [
        {
            "name": column["name"],
            "type": types[column["name"]],
            "nullable": bool(column.get("nullable", True)),
            "primary_key": column["name"] in key,
            "default": column.get("default"),
            "comment": column.get("comment"),
        }
        for column in found
    ]
    ddl = _engines_own_ddl(database, schema, table, full_name, kinds[table]) or _reflected_ddl(
        inspector, dialect, schema, table, full_name, kinds[table], types
    )
    listed = ",\n".join(f"  {quote(column['name'])}" for column in found)
    return {
        "schema": schema,
        "name": table,
        "kind": kinds[table],
        "columns": columns,
        "select": f"SELECT\n{listed}\nFROM {full_name}",
        "ddl": "\n".join(f"{statement.strip().removesuffix(';')};" for statement in ddl),
    }


def _schemas(
    database: Database, inspector: Inspector, wanted: str | None
) -> tuple[list[str], str | None]:
    default = inspector.default_schema_name
    if database.engine == "duckdb":  # its dialect lists those of its inner databases too
        query = "SELECT schema_name FROM duckdb_schemas() WHERE database_name = current_database()"
        names, default = [str(name) for name in database.execute(query).scalars()], "main"
    else:
        names = inspector.get_schema_names()
    if wanted is not None:
        _require(wanted, names, f"schema {wanted!r}")
    return sorted(names), wanted or default or inspector.engine.url.database


def _tables(database: Database, inspector: Inspector, schema: str) -> dict[str, str]:
    if database.engine in _THROUGH_PYHIVE:
        return {
            row[:2][-1]: kind  # Spark gives the schema first
            for kind in ("table", "view")
            for row in database.execute(f"SHOW {kind}s IN {quoted(database, schema)}")
        }
    views: list[str] = []
    for names in (inspector.get_view_names, inspector.get_materialized_view_names):
        with suppress(NotImplementedError):  # how a dialect says that it has no such views
            views += names(schema)
    return dict.fromkeys(inspector.get_table_names(schema), "table") | dict.fromkeys(views, "view")


def _described_columns(database: Database, full_name: str) -> list[ReflectedColumn]:
    rows = (
        [(cell or "").strip() for cell in row] for row in database.execute(f"DESCRIBE {full_name}")
    )
    # Headings follow the columns, and under them the partitions' columns once more.
    return [
        ReflectedColumn(
            name=name, type=_Named(type), nullable=True, default=None, comment=comment or None
        )
        for name, type, comment in takewhile(lambda row: row[1], rows)
    ]


def _require(name: str, names: list[str], what: str) -> None:
    if name not in names:
        hints = (f" Did you mean {close!r}?" for close in get_close_matches(name, names, 1))
        raise Failed(f"There is no {what}.{''.join(hints)}")


def _type_name(type: TypeEngine[Any], dialect: Dialect) -> str:
    return "" if isinstance(type, NullType) else type.compile(dialect)


def _engines_own_ddl(
    database: Database, schema: str, table: str, full_name: str, kind: str
) -> list[str]:
    if query := _STORED_DDL.get(database.engine):
        rows = database.execute(query, {"schema": schema, "table": table})
        return [str(sql) for sql in rows.scalars()]
    if database.engine not in _SHOW_THEIR_DDL:
        return []
    kind = "table" if database.engine in _THROUGH_PYHIVE else kind
    lines = database.execute(f"SHOW CREATE {kind.upper()} {full_name}")
    return ["\n".join(str(line[:2][-1]) for line in lines)]  # MySQL gives the name first


class _Named(UserDefinedType[Any]):
    cache_ok = True

    def __init__(self, name: str) -> None:
        self.name = name

    def get_col_spec(self, **_: Any) -> str:
        return self.name


def _reflected_ddl(
    inspector: Inspector,
    dialect: Dialect,
    schema: str,
    name: str,
    full_name: str,
    kind: str,
    types: dict[str, str],
) -> list[str]:
    if kind == "view":
        query, what = inspector.get_view_definition(name, schema).strip(), "VIEW"
        if name not in inspector.get_view_names(schema):
            what = "MATERIALIZED VIEW"
        is_whole = query.upper().startswith("CREATE")
        return [query if is_whole else f"CREATE {what} {full_name} AS\n{query}"]
    table = Table(name, MetaData(), schema=schema)
    inspector.reflect_table(table, None)
    for column in table.columns:
        if isinstance(column.type, NullType):
            column.type = _Named(types[column.name])
    indexes = sorted(table.indexes, key=lambda index: str(index.name))
    parts: list[ExecutableDDLElement] = [CreateTable(table), *map(CreateIndex, indexes)]
    return [
        str(part.compile(dialect=dialect)).replace(" \n", "\n").replace("\n\t", "\n  ")
        for part in parts
    ]
