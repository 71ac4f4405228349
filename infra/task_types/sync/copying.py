"""One sync of rows, from its origin to its commit."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from itertools import chain
from pathlib import Path

from sqlalchemy.exc import SQLAlchemyError

from domain.sql.statements import statements
from domain.task_types.columns import TEXT
from domain.task_types.sync import Origin, Sync, Target
from infra.databases.connecting import connect, failure
from infra.task_types.sync import loading
from infra.task_types.sync.cursors import Mark, mark_of, newer
from infra.task_types.sync.engines import store_of
from infra.task_types.sync.engines.store import Columns, Store
from infra.task_types.sync.files import read_file, write_file
from infra.task_types.sync.mapping import among, mapped, type_for
from infra.task_types.sync.replacing import replacing
from infra.task_types.sync.rows import Batch, Rows
from infra.worker.running import Failed, RunningTask


def copy_rows(task: RunningTask, sync: Sync, origin: Origin, to: Target) -> None:
    with ExitStack() as stack:
        copy = _Copy(task, sync, origin, stack)
        try:
            if origin.source:
                copy.reader = copy.store(origin.source, writes=False)
            if to.source:
                copy.to_tables(copy.store(to.source, writes=True))
            else:
                copy.to_file(to)
        except Exception as error:
            if not isinstance(error, (SQLAlchemyError, *copy.driver_errors)):
                raise
            raise failure(f"{copy.doing} failed: ", error, sync.model_dump_json()) from None
    task.set_outputs({"rows": str(copy.count)})


class _Copy:
    def __init__(self, task: RunningTask, sync: Sync, origin: Origin, stack: ExitStack) -> None:
        self._task, self._sync, self._origin, self._stack = task, sync, origin, stack
        self.count = 0
        self.reader: Store | None = None
        self.driver_errors: list[type[Exception]] = []
        self.doing = "The sync"

    def store(self, source: str, writes: bool) -> Store:
        database = self._stack.enter_context(connect(self._task, source))
        self.driver_errors.append(database.connection.dialect.loaded_dbapi.Error)
        return store_of(database, writes)

    def to_file(self, to: Target) -> None:
        path, existing, old = Path(to.file or ""), None, None
        with replacing(path) as file:
            if self._sync.mode == "append" and path.exists() and path.stat().st_size:
                there = Origin(
                    file=to.file, format=to.file_format, delimiter=to.delimiter, skip_lines=0
                )
                old = read_file(there, self._stack)
                existing = dict(zip(old.names, old.types, strict=True))
            rows = self._read(self._origin.table)
            if rows.names:
                rows = mapped(rows, self._sync, self._origin, existing)
            elif old:  # a file of JSON Lines with no lines
                rows = old._replace(batches=())
            elif to.file_format != "jsonl":
                raise Failed(f"{self._origin.file} is empty, so there are no columns to write.")
            rows = rows._replace(batches=self._counted(rows.batches, str(path)))
            if old is None:
                write_file(file, rows, to)
            elif to.file_format == "jsonl":  # read as columns, a line would take its column's type
                write_file(file, _after(old._replace(batches=()), rows), to, keeps_lines=True)
            else:
                write_file(file, _after(old, rows), to.replace(delimiter=old.delimiter))

    def to_tables(self, target: Store) -> None:
        """Every table is made before any is filled, since in MySQL making one commits."""
        pairs = [(name, str(table)) for name, table in self._sync.pairs()]
        new = [table for _, table in pairs if not target.has(table)]
        made = []
        try:
            loads = {}
            for name, table in pairs:
                self.doing = f"The sync to {table}"
                loads[table] = self._rows_for(target, name, table, table in new)
                if table in new and loads[table].names:
                    loading.create(target, table, loads[table])
                    made.append(table)
            if self._sync.mode == "overwrite":
                for _, table in reversed(pairs):  # those that refer to others are listed later
                    if table not in new:
                        target.execute(f"DELETE FROM {target.table(table)}")
            for table, rows in loads.items():
                self._load(target, table, rows)
            if self.reader:  # in SQLite a reader would hold up the commit
                self.reader.database.connection.rollback()
            target.database.connection.commit()
        except BaseException:
            if made and target.ddl_commits:
                self._drop(made)
            raise

    def _rows_for(self, target: Store, name: str | None, table: str, is_new: bool) -> Rows:
        sync, origin, existing, mark = self._sync, self._origin, None, None
        if not is_new:
            target.claim(table, alone=sync.mode in ("overwrite", "incremental") or bool(sync.key))
            existing = target.columns(table)
        if sync.cursor and existing:
            cursor = among(existing, sync.cursor, "The target")
            if (type := type_for(cursor, TEXT, sync, existing)) != TEXT:
                mark = mark_of(target, table, cursor, type)
        found = self._read(name, mark)
        if not found.names:  # a file of JSON Lines with no lines
            return found
        rows = mapped(found, sync, origin, existing)
        if not sync.cursor:
            return rows
        cursor = among(rows.names, sync.cursor, "What is copied")
        type = rows.types[rows.names.index(cursor)]
        mark = mark or mark_of(target, None if is_new else table, cursor, type)
        return rows._replace(batches=newer(rows, cursor, mark, or_equal=bool(sync.key)))

    def _load(self, target: Store, table: str, rows: Rows) -> None:
        self.doing = f"The sync to {table}"
        rows = rows._replace(batches=self._counted(rows.batches, table))
        if not rows.names:
            list(rows.batches)
        elif self._sync.key:
            key = [among(rows.names, name, "What is copied") for name in self._sync.key]
            loading.merge(target, table, rows, key)
        else:
            target.write(table, rows)

    def _read(self, table: str | None, mark: Mark | None = None) -> Rows:
        if (store := self.reader) is None:
            return read_file(self._origin, self._stack)
        if table:
            query, values = f"SELECT * FROM {store.table(table)}", {}
        elif len(found := statements(self._origin.query or "", store.database.syntax)) == 1:
            query, values = found[0].text, self._task.values
        else:
            raise Failed(f"The query must be one statement, and it is {len(found)}.")
        if mark and (cursor := self._sync.cursor):
            cursor = self._sync.columns.get(cursor, cursor)
            type = store.cursor_types(table, query, values).get(cursor)
            if condition := mark.condition(store.name(cursor), type):
                query = f"SELECT * FROM ({query}\n) AS q WHERE {condition}"
        rows = store.read(query, values)
        return _as_declared(rows, store.declared(table)) if table else rows

    def _counted(self, batches: Iterable[Batch], target: str) -> Iterator[Batch]:
        before = self.count
        for batch in batches:
            self.count += len(batch[0])
            yield batch
        print(f"{self.count - before:,} rows for {target}.")

    def _drop(self, tables: list[str]) -> None:
        """On a new connection, since a kill ends the one that made them."""
        with suppress(Exception):
            self._stack.close()
        with connect(self._task, str(self._sync.to and self._sync.to.source)) as database:
            for table in tables:
                database.execute(f"DROP TABLE {Store(database).table(table)}")


def _as_declared(rows: Rows, declared: Columns) -> Rows:
    types = [declared.get(name, type) for name, type in zip(rows.names, rows.types, strict=True)]
    return rows._replace(types=types)


def _after(old: Rows, new: Rows) -> Rows:
    if absent := [name for name in old.names if name not in new.names]:
        raise Failed(f"The file has a column {absent[0]!r}, and the new rows do not.")
    places = [new.names.index(name) for name in old.names]
    in_order = ([batch[place] for place in places] for batch in new.batches)
    return old._replace(batches=chain(old.batches, in_order))
