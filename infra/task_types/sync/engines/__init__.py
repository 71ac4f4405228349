"""How rows get into and out of each engine. Any other than these four can only be read."""

from infra.databases.connecting import Database
from infra.task_types.sync.engines.duckdb import DuckDb
from infra.task_types.sync.engines.mysql import MySql
from infra.task_types.sync.engines.postgres import Postgres
from infra.task_types.sync.engines.sqlite import Sqlite
from infra.task_types.sync.engines.store import Store
from infra.worker.running import Failed


def store_of(database: Database, writes: bool) -> Store:
    dialect = database.connection.dialect
    kinds = {"psycopg": Postgres, "pymysql": MySql, "pysqlite": Sqlite}
    kind = DuckDb if database.engine == "duckdb" else kinds.get(dialect.driver, Store)
    if writes and kind is Store:
        raise Failed(f"A sync cannot write to {dialect.name} through {dialect.driver}.")
    store = kind(database)
    store.prepare(writes)
    return store
