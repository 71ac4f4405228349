"""Applying the changes of one table, with a few statements however many they are."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import UTC, datetime
from functools import cached_property
from itertools import count

import numpy as np
import pyarrow as pa

from domain.task_types.columns import TEXT, ColumnType
from domain.task_types.replicate import MYSQL, POSTGRES
from domain.task_types.sync import Origin
from infra.task_types.replicate.changes import DELETED, INSERTED, UPDATED, Changes, Net, Vector, net
from infra.task_types.replicate.layout import DELETED_AT
from infra.task_types.replicate.logs.log import RESYNC, Log
from infra.task_types.replicate.target import Known
from infra.task_types.sync.converting import Converter
from infra.task_types.sync.engines.store import Store
from infra.task_types.sync.mapping import among, zone_of
from infra.task_types.sync.rows import Array, Batch, Rows
from infra.worker.running import Failed, Halted

_GROUP, _ALIKE = "flowledger_group", "flowledger_alike"
_numbers = count()


class Conversion:
    """From the texts of a table's origin to those that its target takes, by sync's rules."""

    def __init__(self, store: Store, table: str, known: Known, log: Log) -> None:
        settings, stored, shape = log.settings, store.columns(table), known.shape
        self.table, self.key = table, [list(shape.columns).index(name) for name in shape.key]
        self.names = [among(stored, name, table) for name in shape.columns]
        declared = [settings.declared_type(table, name) for name in shape.columns]
        self.types = [
            stored[ours] if TEXT not in (stored[ours], given) else known.types[theirs]
            for theirs, ours, given in zip(shape.columns, self.names, declared, strict=True)
        ]
        found = list(shape.columns.values())
        is_alike = store.database.engine in {"postgresql": POSTGRES, "mysql": MYSQL}.get(
            log.name, ()
        )
        # PostgreSQL reads back whatever it wrote.
        self.is_needless = (
            is_alike
            and log.name == "postgresql"
            and known.is_made
            and found == self.types
            and not log.origin.missing
        )
        self._waiting: deque[Batch] = deque()
        rows = Rows(self.names, self.types, iter(self._waiting.popleft, None))
        converter = Converter(
            Origin(file=table, missing=log.origin.missing),
            zone_of(settings.timezone),
            comma_is_likely=False,
            oddities=store.oddities if is_alike else None,
        )
        waived = [name for name, given in zip(self.names, declared, strict=True) if given == TEXT]
        rows = rows._replace(batches=converter.batches(rows, found))
        self._converted = iter(store.checked(table, rows, waived).batches)

    def __call__(self, batch: Batch) -> Batch:
        if self.is_needless:
            return batch
        self._waiting.append(batch)
        try:
            return next(self._converted)
        except Failed as error:
            cause = str(error).partition(", ")[2] or error  # its number for the row means nothing
            raise Halted(
                f"{self.table} cannot take a row. In {cause} {RESYNC}", error.detail
            ) from None


class Writer:
    """It lasts as long as its store's connection, in which it keeps a temporary table."""

    def __init__(self, store: Store, table: str, known: Known, log: Log) -> None:
        self.store, self._table, self._target = store, table, store.table(table)
        self._convert = Conversion(store, table, known, log)
        self._names, self._types = self._convert.names, self._convert.types
        self._places = self._convert.key
        self._key = [self._names[place] for place in self._places]
        self._marks = DELETED_AT in known.types and DELETED_AT not in known.shape.columns
        self._live = f"{self._target}.{DELETED_AT} IS NULL" if self._marks else "1 = 1"
        self._stored_names = [*self._names, *[DELETED_AT] * self._marks]
        self._repeats_inserts = log.repeats_inserts

    def replace_all(self, found: Rows, on_batch: Callable[[int], None]) -> int:
        """With the rows of a snapshot, whose number it gives. `on_batch` hears of those so far."""
        count = 0

        def batches() -> Iterator[Batch]:
            nonlocal count
            for batch in found.batches:
                on_batch(count := count + len(batch[0]))
                yield batch

        if self._marks and self._key and self.store.has_rows(self._table):
            self.truncate()
            for batch in batches():
                self.apply(Changes(self._table, np.full(len(batch[0]), INSERTED), batch))
            return count
        self.store.delete(self._table, self._live)
        rows = Rows(self._names, self._types, map(self._convert, batches()))
        if self._convert.is_needless:
            rows = self.store.direct(found, found.names, rows)
        return self.store.write(self._table, rows)

    def truncate(self) -> None:
        self._remove("1 = 1")

    def apply(self, changes: Changes) -> None:
        kinds, columns = changes.kinds, self._convert(changes.columns)
        may_be_there = self._key and (self._marks or self._repeats_inserts)
        if (kinds == INSERTED).all() and not may_be_there:
            self._write(self._table, [columns])
        elif self._key:
            self._merge(net(changes._replace(columns=columns), self._places, self._marks))
        else:
            self._apply_without_key(kinds, columns)

    def _merge(self, found: Net) -> None:
        """A row that has moved to another key takes its kept values before any row changes."""
        store, total = self.store, len(found.is_live)
        stage = self._stage_with_history if found.kept else self._stage
        matching = self._matching(stage, self._key)
        groups = list(self._stage_rows(stage, found)) if total else []
        for condition, kept, has_moved, size in groups:
            if has_moved:
                earlier = f"{self._matching(stage, self._earlier_key)} AND {condition}"
                update = store.update(stage, self._target, earlier, map(store.name, kept))
                self._require(store.change(update) == size)
        if len(found.gone[0]):
            types = [self._types[place] for place in self._places]
            store.write(self._gone, Rows(self._key, types, [found.gone]))
            gone = f"SELECT {self._listed(self._key, self._gone)} FROM {self._gone}"
            self._remove(f"({self._listed(self._key, self._target)}) IN ({gone})")
            self._clear(self._gone)
        updated = 0
        for condition, kept, has_moved, size in groups:
            spared = {*self._key, *(() if has_moved else kept)}
            given = [name for name in self._stored_names if name not in spared]
            names = map(store.name, given or self._key[:1])
            done = store.change(
                store.update(self._target, stage, f"{matching} AND {condition}", names)
            )
            self._require(done == size or has_moved or not kept)
            updated += done
        if updated < total:
            new = store.unmatched(stage, self._target, matching, store.name(self._key[0]))
            self._insert(self._stored_names, stage, new)
        if total:
            self._clear(stage)

    def _stage_rows(self, stage: str, found: Net) -> Iterator[tuple[str, list[str], bool, int]]:
        """Yield each group of rows that lack the same values: its condition, those columns,
        whether its rows have moved, and how many they are.
        """
        names, types, columns = [*self._names], [*self._types], [*found.rows]
        if self._marks:
            names.append(DELETED_AT)
            types.append(ColumnType("timestamptz"))
            columns.append(_now(~found.is_live))
        if not found.kept:
            self.store.write(stage, Rows(names, types, [columns]))
            yield "1 = 1", [], False, len(found.is_live)
            return
        traits = np.column_stack([*found.kept.values(), found.has_moved])
        kinds, groups, sizes = np.unique(traits, axis=0, return_inverse=True, return_counts=True)
        names += [*self._earlier_key, _GROUP]
        types += [*(self._types[place] for place in self._places), ColumnType("integer")]
        columns += [*found.earlier_keys, pa.array(groups.ravel()).cast(pa.string())]
        self.store.write(stage, Rows(names, types, [columns]))
        for group, (*lacks, has_moved) in enumerate(kinds.tolist()):
            kept = [
                self._names[place] for place, is_it in zip(found.kept, lacks, strict=True) if is_it
            ]
            yield f"{stage}.{_GROUP} = {group}", kept, has_moved and bool(kept), sizes[group]

    def _apply_without_key(self, kinds: Vector, columns: Batch) -> None:
        """Rows that are alike cannot be told apart, so all go, and the rest of them come back."""
        store, stage, target = self.store, self._stage, self._target

        def rows(which: Vector) -> Batch:
            return [column.filter(which) for column in columns]

        def content(of: str) -> str:
            names = (f"{of}.{store.name(name)}" for name in self._names)
            return store.fingerprint(dict(zip(names, self._types, strict=True)))

        self._write(self._table, [rows(kinds <= UPDATED)])
        self._write(stage, [rows(kinds > UPDATED)])
        staged = f"SELECT {content(stage)} AS content FROM {stage}"
        is_alike = f"{self._live} AND {content(target)} IN ({staged})"
        numbered = (
            f"SELECT {self._listed(self._names, target)}, {content(target)} AS flowledger_content, "
            f"row_number() OVER (PARTITION BY {content(target)}) AS flowledger_copy "
            f"FROM {target} WHERE {is_alike}"
        )
        store.create_temporary(_ALIKE, numbered, self._table, ())
        removed = self._delete(is_alike) - self._insert(
            self._names,
            _ALIKE,
            f"{_ALIKE} JOIN (SELECT content, count(*) AS copies FROM ({staged}) AS a GROUP BY "
            "content) AS gone ON gone.content = flowledger_content "
            "AND flowledger_copy > gone.copies",
        )
        self._require(removed == (kinds > UPDATED).sum())
        store.execute(f"DROP {'TEMPORARY ' * store.ddl_commits}TABLE {_ALIKE}")
        self._clear(stage)
        if self._marks and (is_deleted := kinds == DELETED).any():
            batch = [*rows(is_deleted), _now(is_deleted[is_deleted])]
            types = [*self._types, ColumnType("timestamptz")]
            store.write(self._table, Rows([*self._names, DELETED_AT], types, [batch]))

    def _remove(self, condition: str) -> None:
        if not self._marks:
            self._delete(condition)
            return
        is_mysql = self.store.database.engine in MYSQL
        now = "NOW(6)" if is_mysql else f"'{datetime.now(UTC)}'"
        # With a second table, MariaDB joins the subquery rather than run it for each row.
        tables = self._target + ", (SELECT 1) AS one" * is_mysql
        self.store.execute(
            f"UPDATE {tables} SET {DELETED_AT} = {now} WHERE {self._live} AND {condition}"
        )

    def _delete(self, condition: str) -> int:
        joined = self._target * (self.store.database.engine in MYSQL)  # likewise
        return self.store.change(f"DELETE {joined} FROM {self._target} WHERE {condition}")

    def _insert(self, names: Sequence[str], of: str, origin: str) -> int:
        insert = self.store.insert(self._table, names)
        return self.store.change(f"{insert} SELECT {self._listed(names, of)} FROM {origin}")

    def _write(self, table: str, batches: Iterable[Batch]) -> None:
        self.store.write(table, Rows(self._names, self._types, batches))

    def _require(self, is_found: bool) -> None:
        if not is_found:
            raise Halted(
                f"{self._table} lacks a row that the source has changed, so something else has "
                f"written to it. {RESYNC}"
            )

    @cached_property
    def _stage(self) -> str:
        return self._temporary(self._listed(self._stored_names, "t"))

    @cached_property
    def _stage_with_history(self) -> str:
        pairs = zip(map(self.store.name, self._key), self._earlier_key, strict=True)
        earlier = ", ".join(f"t.{name} AS {other}" for name, other in pairs)
        return self._temporary(f"{self._listed(self._stored_names, 't')}, {earlier}, {_GROUP}")

    @cached_property
    def _gone(self) -> str:
        return self._temporary(self._listed(self._key, "t"))

    @property
    def _earlier_key(self) -> list[str]:
        return [f"flowledger_key{place}" for place in self._places]

    def _temporary(self, columns: str) -> str:
        """The outer join lets each column take null, which in MySQL it otherwise may not."""
        name = f"flowledger_stage{next(_numbers)}"
        joined = f"(SELECT 1 AS {_GROUP}) AS a LEFT JOIN {self._target} AS t ON 1 = 0"
        query = f"SELECT {columns} FROM {joined} LIMIT 0"
        self.store.create_temporary(name, query, self._table, self._key)
        return name

    def _clear(self, stage: str) -> None:
        """Nothing vacuums a temporary table of PostgreSQL's."""
        is_postgres = self.store.database.engine in POSTGRES
        self.store.execute(f"{'TRUNCATE' if is_postgres else 'DELETE FROM'} {stage}")

    def _matching(self, stage: str, staged: Sequence[str]) -> str:
        pairs = zip(map(self.store.name, self._key), map(self.store.name, staged), strict=True)
        return " AND ".join(f"{self._target}.{a} = {stage}.{b}" for a, b in pairs)

    def _listed(self, names: Iterable[str], of: str) -> str:
        return ", ".join(f"{of}.{self.store.name(name)}" for name in names)


def _now(where: Vector) -> Array:
    return pa.array([str(datetime.now(UTC))]).take(pa.array(where * 0, mask=~where))
