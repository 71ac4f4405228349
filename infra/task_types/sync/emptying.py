"""Replacing all rows of a table, or those of one partition, so that no other table changes."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from domain.task_types.columns import ColumnType
from domain.task_types.sync import Origin, Sync
from infra.databases.values import text_of
from infra.task_types.sync.cursors import comparable
from infra.task_types.sync.engines.store import Columns, Reference, Store
from infra.task_types.sync.mapping import among, mapped
from infra.task_types.sync.rows import Array, Batch, Rows, typed
from infra.task_types.sync.staging import STAGE, Stage
from infra.worker.running import Failed

_REMOVES_ROWS = re.compile(r"\b(delete\s+(\w+\s+)?from|truncate\s+[\w\"`])", re.I)


class Slice(NamedTuple):
    """The rows that have these values. With none, it is the whole table."""

    values: dict[str, tuple[str, ColumnType]]

    @classmethod
    def of(cls, sync: Sync, types: Columns) -> "Slice":
        """Its values are read as those of a file would be, so `20270102` is a date."""
        names = [
            among(types, name, "`partition` names what is not copied: it")
            for name in sync.partition
        ]
        given = [pa.array([value], pa.string()) for value in sync.partition.values()]
        row = Rows(names, [types[name] for name in names], [given])
        try:
            plain = sync.replace(columns={}, types={})
            [batch] = mapped(row, plain, Origin(file="partition"), None).batches if names else [[]]
        except Failed as error:
            raise Failed(f"`partition` does not fit its column. {error}", error.detail) from None
        pairs = zip(names, batch, strict=True)
        return cls(
            {name: (_spelled(name, texts, types[name]), types[name]) for name, texts in pairs}
        )

    def checked(self, rows: Rows) -> Iterator[Batch]:
        done = 0
        for batch in rows.batches:
            for name, (value, type) in self.values.items():
                texts = batch[rows.names.index(name)]
                is_inside = pc.equal(
                    comparable(texts, type), comparable(pa.array([value]), type)[0]
                )
                if (place := pc.index(is_inside.fill_null(False), False).as_py()) >= 0:
                    raise Failed(
                        f"Row {done + place + 1:,} lies outside the partition, by its {name}, so a "
                        "rerun would add it again. Read only the partition's rows.",
                        f"Its {name} is {texts[place].as_py()!r}, and the partition's {value!r}.",
                    )
            done += len(batch[0])
            yield batch

    def condition(self, store: Store, table: str) -> str:
        stored, terms = store.columns(table), ["1 = 1"]
        for name, (value, type) in self.values.items():
            column = f"{store.table(table)}.{store.name(name)}"
            terms.append(store.equals(column, stored[name], value, type))
        return " AND ".join(terms)


def empty(store: Store, table: str, part: Slice, names: list[str]) -> list[Reference]:
    """Unless that would reach rows which refer to it. Then it says by what, for `replace`."""
    for trigger, code in store.delete_triggers(table).items():
        if _REMOVES_ROWS.search(code):
            raise Failed(
                f"Emptying {table} would set off its trigger {trigger}, which removes rows "
                "elsewhere. Use `mode: append` with a `key`, which removes none."
            )
    condition = part.condition(store, table)
    references = [
        each
        for each in store.references(table)
        if each.follows_deletes and (part.values or not each.is_own)
    ]
    if references:
        store.keep_referrers_out(table)
    if not (used := [each for each in references if _reaches(store, table, each, condition)]):
        store.delete(table, condition)
    elif not set(used[0].referred) <= set(names):
        raise Failed(
            f"{used[0].table} refers to {table} by {', '.join(used[0].referred)}, which is not "
            "copied, so its rows would be removed or changed. Copy that, or append with a `key`."
        )
    return used


def replace(stage: Stage, part: Slice, references: list[Reference]) -> None:
    """In place: a row that comes again is updated, so what refers to it stays."""
    store, table, key = stage.store, stage.table, references[0].referred
    inside, is_staged = (
        part.condition(store, table),
        f"SELECT 1 FROM {STAGE} WHERE {stage.matching(key)}",
    )
    if part.values and stage.first(
        f"SELECT 1 FROM {stage.target} WHERE ({inside}) IS NOT TRUE AND EXISTS ({is_staged})"
    ):
        raise Failed(f"A row has the {', '.join(key)} of one in another partition of {table}.")
    is_gone = f"{inside} AND NOT EXISTS ({is_staged})"
    for reference in references:
        if _reaches(store, table, reference, is_gone):
            raise Failed(
                f"Rows of {reference.table} refer to rows of {table} that this sync would remove, "
                "and would be removed or changed with them. Remove them first, sync both `tables`, "
                "or use `mode: append` with a `key`."
            )
    store.delete(table, is_gone)
    stage.merge(key)


def _spelled(name: str, texts: Array, type: ColumnType) -> str:
    """In the one way that every engine reads."""
    if type.kind in ("float", "json", "binary"):
        raise Failed(f"{name} is {type}, whose values do not compare well enough for a partition.")
    if (value := typed(texts, type)[0].as_py()) in (None, ""):
        raise Failed(f"`partition` has no value for {name}.")
    return text_of(value)


def _reaches(store: Store, table: str, reference: Reference, condition: str) -> bool:
    if not set(reference.referred) <= set(store.natives(table)):  # a view hides or renames them
        return store.has_rows(table, condition)
    target = store.table(table)
    matching = " AND ".join(
        f"referrer.{store.name(theirs)} = {target}.{store.name(ours)}"
        for theirs, ours in zip(reference.columns, reference.referred, strict=True)
    )
    referrers = f"SELECT 1 FROM {reference.quoted} AS referrer WHERE {matching}{store.locking_read}"
    return store.has_rows(table, f"{condition} AND EXISTS ({referrers})")
