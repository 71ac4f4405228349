"""The target's transactions, each of which also moves the mirror's row in `flowledger_mirrors`.

A runner writes its own token into that row, and commits nothing once the row has another's.
"""

import json
import time
from contextlib import ExitStack
from typing import Any, NamedTuple
from uuid import uuid4

from sqlalchemy import inspect

from domain.task_types.columns import TEXT, ColumnType
from domain.task_types.replicate import MYSQL, POSTGRES, Mirrored
from infra.databases.connecting import Result, connect
from infra.task_types.replicate.logs.log import MIRRORS, Shape
from infra.task_types.sync.engines import store_of
from infra.task_types.sync.engines.store import Columns, Store
from infra.worker.running import Failed, RunningTask

TURN_SECONDS = 0.15  # in which others that wait for a DuckDB file can take it
# The source forgets what the target has committed, so a commit must be on the disk. And the locks
# of a runner whose machine has vanished must not keep the next one waiting for hours.
_POSTGRES_SESSION = (
    "SET DateStyle = ISO; SET IntervalStyle = postgres; SET client_encoding = UTF8; "
    "SET bytea_output = hex; SET extra_float_digits = 3; SET jit = off; "
    "SET tcp_keepalives_idle = 30; SET tcp_keepalives_interval = 10; SET tcp_keepalives_count = 3; "
    "SELECT set_config('synchronous_commit', 'on', false) "
    "WHERE current_setting('synchronous_commit') = 'off'"
)
ASKED, TAKEN = "asked", "taken "
"""A hold is first ASKED, then a position, and then that position after TAKEN."""


class Known(NamedTuple):
    """A table that the mirror writes, or wrote."""

    shape: Shape
    types: Columns
    """Those that its columns were to have in the target."""
    is_made: bool
    """By the mirror, which may therefore alter it."""
    is_current: bool
    """It has the source's rows as of the position."""

    @classmethod
    def from_json(cls, found: list[Any]) -> "Known":
        (origin, columns, key, marks), types, *flags = found
        return cls(Shape(origin, _columns(columns), key, marks), _columns(types), *flags)


class State(NamedTuple):
    log: str
    resyncs: int
    position: str | None
    tables: dict[str, Known]

    @property
    def current(self) -> dict[str, Shape]:
        return {table: known.shape for table, known in self.tables.items() if known.is_current}


class Held(Exception):
    """A comparison asks the mirror to stop at a position."""


class Target:
    def __init__(self, task: RunningTask, to: Mirrored) -> None:
        self._task, self._to, self._stack = task, to, ExitStack()
        self._table = to.prefix + MIRRORS
        self._mine = {"mirror": task.job.task_id, "runner": uuid4().hex}
        self._store: Store | None = None
        self.is_writing = False

    @property
    def store(self) -> Store:
        if self._store is None:
            database = self._stack.enter_context(connect(self._task, self._to.source))
            self._store = store_of(database, writes=True)
            if database.engine in POSTGRES:
                database.execute(_POSTGRES_SESSION)
                database.connection.commit()
        return self._store

    def close(self) -> None:
        """What is not committed is rolled back."""
        self._store, self.is_writing = None, False
        self._stack.close()

    def commit(self) -> None:
        self.store.database.connection.commit()
        self.is_writing = False
        if self.store.database.engine == "duckdb":  # whoever has its file open keeps readers out
            self.close()
            time.sleep(TURN_SECONDS)

    def take_over(self) -> None:
        """It waits for the transaction of an earlier runner to end."""
        store, schema = self.store, self._to.prefix.removesuffix(".")
        if not store.has(self._table):
            self._create(store, schema)
        if not self._set("runner = :runner, hold = NULL", fenced=False):
            self._run("INSERT INTO {} (mirror, runner) VALUES (:mirror, :runner)")
        self.commit()

    def _create(self, store: Store, schema: str) -> None:
        if store.database.engine in POSTGRES:  # two mirrors may start at once
            store.execute("SELECT pg_advisory_xact_lock(hashtext('flowledger_mirrors'))")
        if schema and schema not in inspect(store.database.connection).get_schema_names():
            store.execute(f"CREATE SCHEMA IF NOT EXISTS {store.name(schema)}")
        text, engine = store.spelling(TEXT), " ENGINE = InnoDB" * (store.database.engine in MYSQL)
        store.execute(
            f"CREATE TABLE IF NOT EXISTS {store.table(self._table)} (mirror varchar(100) PRIMARY "
            f"KEY, runner varchar(32), log_position {text}, hold {text}, state {text}){engine}"
        )

    def state(self) -> State:
        if not self.store.has(self._table):
            return _state(None, None)
        query = "SELECT log_position, state FROM {} WHERE mirror = :mirror"
        return _state(*(self._run(query).first() or (None, None)))

    def others(self) -> dict[str, str]:
        """The tables that other mirrors write here, and the task of each."""
        found = self._run("SELECT mirror, state FROM {} WHERE mirror <> :mirror").all()
        return {table: mirror for mirror, state in found for table in _state(None, state).current}

    def begin(self, despite_hold: bool = False) -> Store:
        if not self.is_writing:
            self._set("runner = :runner")
            if not despite_hold and self.hold()[0]:
                raise Held
            self.is_writing = True
        return self.store

    def save(self, state: State) -> None:
        written = json.dumps([state.log, state.resyncs, state.tables])
        position = state.position or ""
        self._set("state = :state, log_position = :position", state=written, position=position)

    def move_to(self, position: str) -> None:
        self._set("log_position = :position", position=position)

    def hold(self) -> tuple[str, str | None]:
        """What a comparison has asked for, and the position."""
        hold, position = self._run("SELECT hold, log_position FROM {} WHERE mirror = :mirror").one()
        return hold or "", position

    def release(self, position: str) -> None:
        """End the hold at a position, whether or not the mirror has taken it."""
        self.close()
        query = "UPDATE {} SET hold = NULL WHERE mirror = :mirror AND hold IN (:asked, :taken)"
        self._run(query, asked=position, taken=TAKEN + position)
        self.commit()

    def set_hold(self, hold: str, was: str | None = None) -> bool:
        condition = "" if was is None else " AND hold = :was"
        query = f"UPDATE {{}} SET hold = :hold WHERE mirror = :mirror{condition}"
        is_set = self._change(query, hold=hold, was=was or "")
        self.commit()
        return is_set

    def _set(self, changes: str, fenced: bool = True, **values: str) -> bool:
        query = f"UPDATE {{}} SET {changes} WHERE mirror = :mirror"
        is_set = self._change(query + " AND runner = :runner" * fenced, **values)
        if fenced and not is_set:
            raise Failed("Another runner has taken this mirror over, so this one writes no more.")
        return is_set

    def _change(self, query: str, **values: str) -> bool:
        result = self._run(query, **values)
        return bool(result.scalar_one() if result.returns_rows else result.rowcount)

    def _run(self, query: str, **values: str) -> Result:
        return self.store.execute(query.format(self.store.table(self._table)), self._mine | values)


def _state(position: str | None, written: str | None) -> State:
    if not written:
        return State("", 0, None, {})
    log, resyncs, tables = json.loads(written)
    known = {table: Known.from_json(each) for table, each in tables.items()}
    return State(log, resyncs, position or None, known)


def _columns(found: dict[str, Any]) -> Columns:
    return {name: ColumnType(*type) for name, type in found.items()}
