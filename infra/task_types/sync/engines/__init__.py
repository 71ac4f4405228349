"""How rows get into and out of each engine. Trino, and any that is not here, can only be read."""

from infra.databases.connecting import Database
from infra.task_types.sync.engines.duckdb import DuckDb
from infra.task_types.sync.engines.mysql import MySql
from infra.task_types.sync.engines.postgres import Postgres
from infra.task_types.sync.engines.sqlite import Sqlite
from infra.task_types.sync.engines.store import Store
from infra.task_types.sync.engines.trino import Trino
from infra.worker.running import Failed


def store_of(database: Database, writes: bool) -> Store:
    dialect = database.connection.dialect
    kinds = {"psycopg": Postgres, "pymysql": MySql, "pysqlite": Sqlite}
    by_engine = {"duckdb": DuckDb, "trino": Trino}
    kind = by_engine.get(database.engine) or kinds.get(dialect.driver, Store)
    if writes and kind in (Store, Trino):
        raise Failed(f"A sync cannot write to {dialect.name} through {dialect.driver}.")
    store = kind(database)
    store.prepare(writes)
    return store
