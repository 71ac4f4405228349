"""How rows get into and out of each engine."""

from infra.databases.connecting import Database
from infra.task_types.sync.engines.duckdb import DuckDb
from infra.task_types.sync.engines.generic import Generic
from infra.task_types.sync.engines.mysql import MySql
from infra.task_types.sync.engines.postgres import Postgres
from infra.task_types.sync.engines.sqlite import Sqlite
from infra.task_types.sync.engines.store import Store
from infra.task_types.sync.engines.trino import Trino


def store_of(database: Database, writes: bool) -> Store:
    dialect = database.connection.dialect
    kinds = {"psycopg": Postgres, "pymysql": MySql, "pysqlite": Sqlite}
    by_engine = {"duckdb": DuckDb, "trino": Generic if writes else Trino}
    kind = by_engine.get(database.engine) or kinds.get(dialect.driver, Generic)
    store = kind(database)
    store.prepare(writes)
    return store
