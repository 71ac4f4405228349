"""Checking the target against the source by checksums, both as of one position."""

import json
import re
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from decimal import Context, Decimal
from hashlib import blake2b

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc

from domain.task_types.columns import ColumnType
from infra.task_types.replicate.layout import DELETED_AT
from infra.task_types.replicate.logs.log import RESYNC, Log, Snapshot
from infra.task_types.replicate.mirror import POLL_SECONDS
from infra.task_types.replicate.target import ASKED, TAKEN, Known, Target
from infra.task_types.replicate.writing import Conversion
from infra.task_types.sync.engines.store import Store
from infra.task_types.sync.rows import Array, Batch, typed
from infra.worker.running import Failed, RunningTask

ANSWER_SECONDS, CATCH_UP_SECONDS = 15, 600
_BUCKETS, _SHOWN = 2**16, 10
_EXACT = Context(prec=200_000)

Row = tuple[str | None, ...]


def compare(task: RunningTask, log: Log, target: Target) -> None:
    if log.origin.topic:
        raise Failed("A topic has no table to compare its target with.")
    log.locate(target.store)
    state, shapes = target.state(), log.shapes()
    if not state.position:
        raise Failed(
            "The mirror has not finished its first snapshot, so there is nothing to compare."
        )
    tables = {
        table: known
        for table, known in state.tables.items()
        if known.is_current and table in shapes and target.store.has(table)
        if known.shape.columns == shapes[table].columns
    }
    differing, total = [table for table in shapes if table not in tables], 0
    for table in differing:
        print(f"{table} is missing, or has other columns than {shapes[table].origin}.")
    target.set_hold(ASKED)
    hold = ASKED
    try:
        with log.snapshot({table: shapes[table] for table in tables}, is_first=False) as snapshot:
            is_level = _await_mirror(log, target, hold := snapshot.position)
            store = _frozen(reader := Target(task, log.to))
            try:
                is_level = is_level and reader.hold()[1] == snapshot.position
                if store.database.engine not in ("sqlite", "duckdb"):  # there a reader blocks it
                    target.release(hold)
                for table, known in tables.items():
                    known = known._replace(shape=shapes[table])
                    is_same, count = _compare(store, table, known, log, snapshot)
                    differing += [] if is_same else [table]
                    total += count
            finally:
                reader.close()
    finally:
        target.release(hold)
    if differing:
        advice = RESYNC if is_level else "The mirror is not following, so it may only be behind."
        raise Failed(f"{', '.join(differing[:20])} differs from the source. {advice}")
    task.set_outputs({"tables": str(len(tables)), "rows": str(total)})


def _await_mirror(log: Log, target: Target, position: str) -> bool:
    """Whether it has stopped at `position`. One that is not running never answers."""
    target.set_hold(position, was=ASKED)
    started = time.monotonic()
    while True:
        hold, reached = target.hold()
        target.commit()
        if reached == position:
            return True
        patience = {position: ANSWER_SECONDS, TAKEN + position: CATCH_UP_SECONDS}.get(hold)
        if patience is None or (time.monotonic() > started + patience and hold != position):
            raise Failed("The mirror did not stop at the snapshot's position. Compare again.")
        if time.monotonic() > started + patience:
            print("The mirror does not answer. Comparing its target as it stands.")
            return False
        time.sleep(POLL_SECONDS)


def _frozen(reader: Target) -> Store:
    """The store of `reader`, in a transaction that sees one moment."""
    store = reader.store
    store.database.connection.rollback()
    if store.database.engine not in ("sqlite", "duckdb"):
        store.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
    store.database.connection.execution_options(only_reads=True)
    return store


def _compare(
    store: Store, table: str, known: Known, log: Log, snapshot: Snapshot
) -> tuple[bool, int]:
    convert = Conversion(store, table, known, log)
    live = f" WHERE {DELETED_AT} IS NULL" * (log.settings.deletes == "mark")
    query = f"SELECT {', '.join(map(store.name, convert.names))} FROM {store.table(table)}{live}"

    def theirs() -> Iterator[list[Row]]:
        return _rows(map(convert, snapshot.read(known.shape).batches), convert.types)

    def ours() -> Iterator[list[Row]]:
        return _rows(store.read(query, {}).batches, convert.types)

    (expected, count), (found, held) = _sums(theirs()), _sums(ours())
    if count == held and (expected == found).all():
        print(f"{table} is the same: {count:,} rows, checksum {int(found.sum()):016x}.")
        return True, count
    print(f"{table} differs: it has {held:,} rows, and the source {count:,}.")
    buckets = set(np.flatnonzero(expected != found)[:_SHOWN].tolist())
    wanted, there = _in_buckets(theirs(), buckets), _in_buckets(ours(), buckets)
    for where, rows in (("the source", wanted - there), ("the target", there - wanted)):
        for row in list(rows)[:_SHOWN]:
            values = zip(convert.names, row, strict=True)
            print(f"  Only in {where}:", ", ".join(f"{n} = {v and v[:60]!r}" for n, v in values))
    return False, count


def _sums(
    batches: Iterable[list[Row]],
) -> tuple["np.ndarray[tuple[int], np.dtype[np.uint64]]", int]:
    """Rows may come in any order, and twice."""
    sums, count = np.zeros(_BUCKETS, np.uint64), 0
    for rows in batches:
        hashes = np.array(list(map(_hash, rows)), np.uint64)
        np.add.at(sums, hashes % _BUCKETS, hashes)
        count += len(rows)
    return sums, count


def _in_buckets(batches: Iterable[list[Row]], buckets: set[int]) -> Counter[Row]:
    return Counter(row for rows in batches for row in rows if _hash(row) % _BUCKETS in buckets)


def _hash(row: Row) -> int:
    return int.from_bytes(blake2b(orjson.dumps(row), digest_size=8).digest())


def _rows(batches: Iterable[Batch], types: list[ColumnType]) -> Iterator[list[Row]]:
    for batch in batches:
        yield list(zip(*map(_spelled, batch, types), strict=True))


def _spelled(texts: Array, type: ColumnType) -> list[str | None]:
    """One spelling for each value, whichever engine it comes from."""
    if respell := _RESPELLED.get(type.kind):
        return [text and respell(text) for text in texts.to_pylist()]
    if type.kind in ("text", "binary"):
        return list(texts.to_pylist())
    try:
        values = typed(texts, type)
    except ValueError:  # such as infinity
        if len(texts) == 1:
            return [_clock(texts[0].as_py())]
        half = len(texts) // 2
        return _spelled(texts[:half], type) + _spelled(texts[half:], type)
    if type.kind == "float":  # not every engine has a negative zero
        values = pc.add(values, 0.0)
    return list(values.cast(pa.string()).to_pylist())


def _decimal(text: str) -> str:
    with suppress(ArithmeticError):
        return str(Decimal(text).normalize(_EXACT) or 0)
    return text


def _clock(text: str) -> str:
    return re.sub(r"\.0*$|(\.\d*[1-9])0+$", r"\1", text)


def _json(text: str) -> str:
    def number(text: str) -> list[str | None]:
        return [None, "number", _decimal(text)]

    with suppress(ValueError, RecursionError):
        return json.dumps(json.loads(text, parse_float=number, parse_int=number), sort_keys=True)
    return text


_RESPELLED: dict[str, Callable[[str], str]] = {
    "decimal": _decimal,
    "json": _json,
    "boolean": lambda text: {"t": "true", "1": "true", "f": "false", "0": "false"}.get(text, text),
    "time": _clock,
}
