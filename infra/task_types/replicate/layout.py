"""Making and altering the target's tables, so that each can take its origin's rows."""

from collections.abc import Mapping

from sqlalchemy.exc import DBAPIError

from domain.task_types.columns import TEXT, ColumnType
from domain.task_types.replicate import MYSQL, Replicate
from infra.task_types.replicate.logs.log import RESYNC, Shape
from infra.task_types.replicate.target import Known
from infra.task_types.sync.engines.store import Columns, Store
from infra.task_types.sync.rows import require_distinct
from infra.worker.running import Failed, Halted

DELETED_AT = "_deleted_at"
_INTEGER_DIGITS = 19
_DEPENDED_ON = ("2BP01", "0A000")  # how PostgreSQL refuses to drop or alter what a view uses


def types_for(table: str, shape: Shape, settings: Replicate) -> Columns:
    types = {n: settings.declared_type(table, n) or type for n, type in shape.columns.items()}
    marker = {DELETED_AT: ColumnType("timestamptz")} if settings.deletes == "mark" else {}
    try:
        require_distinct([*types, *marker])
    except Failed as error:
        raise Halted(f"In {table}, {error}", error.detail) from None
    return types | marker


def misfit(store: Store, table: str, known: Known, shape: Shape, types: Columns) -> str | None:
    """Why adding columns is not enough for the table to take the rows of `shape`."""
    for name, type in known.types.items():
        if name not in types:
            return f"{shape.origin} no longer has the column {name}"
        if types[name] != type and not _is_stored_as(store, table, name, types[name]):
            return f"The column {name} of {shape.origin} was {type}, and is now {types[name]}"
    if known.shape.key != shape.key:
        return f"The key of {shape.origin} is now {', '.join(shape.key) or 'all its columns'}"
    return None


def _is_stored_as(store: Store, table: str, name: str, type: ColumnType) -> bool:
    """Someone may have altered the column already."""
    return type != TEXT and store.columns(table).get(name) == type


def only_widens(known: Known, shape: Shape, types: Columns) -> bool:
    """Whether each column is still there, and takes all the values that it took. A table may
    gain a key, as many do once they are filled.
    """

    def takes_all(old: ColumnType, new: ColumnType | None) -> bool:
        if new is None or new.kind != "decimal" or old.kind not in ("integer", "decimal"):
            return new is not None and new._replace(is_flag=False) == old._replace(is_flag=False)
        digits = _INTEGER_DIGITS if old.kind == "integer" else old.precision
        if not (digits and new.precision):
            return not new.precision
        return new.scale >= old.scale and new.precision - new.scale >= digits - old.scale

    is_wider = all(takes_all(type, types.get(name)) for name, type in known.types.items())
    return is_wider and known.shape.key in ([], shape.key)


def unused_types(tables: Mapping[str, Known], settings: Replicate) -> list[str]:
    used = {
        spelling
        for table, known in tables.items()
        for name in known.types
        for spelling in (name, f"{table.rpartition('.')[2]}.{name}")
    }
    return [name for name in settings.types if name not in used]


def claim(store: Store, table: str, known: Known | None, writer: str | None) -> bool:
    """Whether the mirror makes it, or made it. `writer` is another mirror that has it."""
    if not store.has(table):
        return True
    if not known and (writer or store.has_rows(table)):
        raise Failed(
            f"{table} is written by the mirror {writer}. If that is gone, drop the table."
            if writer
            else f"{table} has rows that this mirror did not write. Empty it, or drop it."
        )
    if known and known.is_made:
        return True
    store.claim(table, alone=False)
    for reference in store.references(table):
        if reference.follows_deletes or reference.follows_updates:
            raise Failed(
                f"Rows of {reference.table} would change with those of {table}, though they do "
                "not in the source. Drop that foreign key in the target."
            )
    return False


def lay_out(store: Store, table: str, old: Known | None, new: Known, settings: Replicate) -> None:
    if old and new.is_made and store.has(table) and misfit(store, table, old, new.shape, new.types):
        try:
            _refit(store, table, old, new)
        except DBAPIError as error:
            if getattr(error.orig, "sqlstate", None) not in _DEPENDED_ON:
                raise
            raise Failed(
                f"{table} must change as {new.shape.origin} has, but something depends on it. Drop "
                "that, and make it again once the mirror has gone on.",
                str(error.orig),
            ) from None
    if not store.has(table):
        _create(store, table, new)
        return
    present = {name.casefold() for name in store.natives(table)}
    for name, type in new.types.items():
        if name.casefold() in present:
            continue
        if not (new.is_made or settings.new_columns == "add"):
            raise Failed(f"{table} has no column {name}. Add it, or give `new_columns: add`.")
        store.execute(f"ALTER TABLE {store.table(table)} ADD COLUMN {_column(store, name, type)}")
        print(f"Added the column {name} to {table}.")


def _refit(store: Store, table: str, old: Known, new: Known) -> None:
    """Widen its numbers in place, which keeps its indexes, grants and marked rows, or drop it."""
    spellings = {
        name: store.spelling(type)
        for name, type in new.types.items()
        if store.spelling(type) != store.spelling(old.types.get(name, type))
    }
    is_wider = only_widens(old, new.shape, new.types) and old.shape.key == new.shape.key
    if is_wider and store.spelling(TEXT) not in spellings.values():
        change = "MODIFY {} {}" if store.database.engine in MYSQL else "ALTER {} TYPE {}"
        for name, spelling in spellings.items():
            store.execute(
                f"ALTER TABLE {store.table(table)} {change.format(store.name(name), spelling)}"
            )
    elif DELETED_AT in store.natives(table) and store.has_rows(table, f"{DELETED_AT} IS NOT NULL"):
        raise Halted(
            f"{table} must be made anew, and has deleted rows that the source cannot give "
            f"again. Rename it to keep them, or drop it. {RESYNC}"
        )
    else:
        store.drop(table)
        print(f"{table} is made anew, without the indexes and grants that it was given.")


def _create(store: Store, table: str, known: Known) -> None:
    parts = [_column(store, name, type) for name, type in known.types.items()]
    key, is_mysql = known.shape.key, store.database.engine in MYSQL
    long = [n for n in key if is_mysql and store.spelling(known.types[n]).startswith("long")]
    listed = [store.name(name) + "(100)" * (name in long) for name in key]
    if long:  # MySQL indexes only their beginning
        parts.append(f"INDEX ({', '.join(listed[:6])})")
    elif key and store.database.engine != "duckdb":  # whose index lives in memory, and is not used
        parts = [  # MySQL refuses a key that is declared to take null
            part.removesuffix(" NULL") if name in key else part
            for name, part in zip(known.types, parts, strict=True)
        ]
        parts.append(f"PRIMARY KEY ({', '.join(listed)})")
    engine = " ENGINE = InnoDB" * is_mysql
    store.execute(f"CREATE TABLE {store.table(table)} ({', '.join(parts)}){engine}")


def _column(store: Store, name: str, type: ColumnType) -> str:
    return f"{store.name(name)} {store.spelling(type)}"
