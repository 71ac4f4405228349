"""Reading what a sync copies: files, a query, or tables."""

from collections.abc import Iterable
from contextlib import ExitStack

from domain.sql.statements import statements
from domain.task_types.sync import Origin, Sync
from infra.task_types.sync.cursors import Mark, time_lookback
from infra.task_types.sync.engines.store import Columns, Query, Store
from infra.task_types.sync.file_sets import FileSet
from infra.task_types.sync.rows import Rows
from infra.worker.running import Failed


class Reader:
    """A table of None stands for the files or the query."""

    def __init__(
        self,
        sync: Sync,
        origin: Origin,
        place: Store | FileSet,
        values: dict[str, str],
        stack: ExitStack,
    ) -> None:
        self.origin, self._place = origin, place
        self.store = place if isinstance(place, Store) else None
        self.files = place if isinstance(place, FileSet) else None
        self._sync, self._values, self._stack = sync, values, stack
        self._settled: dict[str | None, Query] = {}
        mapped = (each for name, each in sync.columns.items() if _alike(name, sync.cursor))
        self._cursor = next(mapped, sync.cursor)

    def read(
        self, table: str | None, bound: Mark | None = None, columns: Iterable[str] = ()
    ) -> Rows:
        """It may leave out rows whose cursor is less than `bound`. `columns` are the target's."""
        if isinstance(store := self._place, FileSet):
            sync = self._sync
            expected = [*sync.columns.values()] or [*columns, *sync.types, *sync.key]
            return store.read(self._stack, expected)
        query, values = self._settled.get(table) or self._query(store, table)
        natives = store.stated(table, query, values)
        for name, type in store.cursor_types(table, query, values).items() if bound else ():
            if bound and _alike(name, self._cursor):
                if condition := bound.condition(store.name(name), type):
                    query = f"SELECT * FROM ({query}\n) AS q WHERE {condition}"
                break
        rows = store.read(query, values)._replace(natives=natives)
        return _as_declared(rows, store.declared(table)) if table else rows

    def await_writers(self) -> None:
        """Before the target is claimed, since one of them may be about to write that too."""
        if (store := self.store) and self._cursor:
            tables = [name for name, _ in self._sync.pairs()]
            queries = [self._query(store, table) for table in tables]
            settled = store.settled(
                queries, self._cursor, lambda: time_lookback(self._sync.lookback)
            )
            self._settled = dict(zip(tables, settled, strict=True))

    def primary_key(self, table: str | None) -> list[str]:
        """By the names that the target has for them. It is empty if one is not copied."""
        key = self.store.primary_key(table) if self.store and table else []
        if not self._sync.columns:
            return key
        names = {theirs.casefold(): ours for ours, theirs in self._sync.columns.items()}
        found = [names[name.casefold()] for name in key if name.casefold() in names]
        return found if len(found) == len(key) else []

    def _query(self, store: Store, table: str | None) -> Query:
        if table:
            return Query(f"SELECT * FROM {store.table(table)}", {})
        if len(found := statements(self.origin.query or "", store.database.syntax)) != 1:
            raise Failed(f"The query must be one statement, and it is {len(found)}.")
        return Query(found[0].text, self._values)


def _alike(name: str, other: str | None) -> bool:
    return other is not None and name.casefold() == other.casefold()


def _as_declared(rows: Rows, declared: Columns) -> Rows:
    types = [declared.get(name, type) for name, type in zip(rows.names, rows.types, strict=True)]
    return rows._replace(types=types)
