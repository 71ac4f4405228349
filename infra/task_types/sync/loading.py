"""Putting rows into tables, all in one transaction."""

from collections.abc import Sequence

from infra.task_types.sync.engines.store import Store
from infra.task_types.sync.rows import Rows
from infra.worker.running import Failed

_STAGE = "flowledger_stage"


def create(store: Store, table: str, rows: Rows) -> None:
    columns = (
        f"{store.name(name)} {store.spelling(type)}"
        for name, type in zip(rows.names, rows.types, strict=True)
    )
    store.execute(f"CREATE TABLE {store.table(table)} ({', '.join(columns)})")


def merge(store: Store, table: str, rows: Rows, key: Sequence[str]) -> None:
    """Rows are updated in place, so their other columns stay, and so does what refers to them."""
    target, keys = store.table(table), [store.name(name) for name in key]
    columns = [store.name(name) for name in rows.names]
    listed, by_key = ", ".join(columns), ", ".join(keys)
    store.execute(f"CREATE TEMPORARY TABLE {_STAGE} AS SELECT {listed} FROM {target} LIMIT 0")
    store.write(_STAGE, rows)
    is_absent = " OR ".join(f"{name} IS NULL" for name in keys)
    for unusable in store.execute(
        f"SELECT {by_key} FROM {_STAGE} GROUP BY {by_key} "
        f"HAVING count(*) > 1 OR {is_absent} LIMIT 1"
    ).all():
        shown = ", ".join(f"{name} = {value}" for name, value in zip(key, unusable, strict=True))
        raise Failed(
            "Each row needs a key of its own, and one is empty or repeated.", f"The key is {shown}"
        )
    matching = " AND ".join(f"{target}.{name} = {_STAGE}.{name}" for name in keys)
    if others := [name for name in columns if name not in keys]:
        store.execute(store.update(target, _STAGE, matching, others))
    store.execute(
        f"INSERT INTO {target} ({listed}) SELECT {', '.join(f'{_STAGE}.{c}' for c in columns)} "
        f"FROM {_STAGE} LEFT JOIN {target} ON {matching} WHERE {target}.{keys[0]} IS NULL"
    )
    store.execute(f"DROP {'TEMPORARY ' * store.ddl_commits}TABLE {_STAGE}")
