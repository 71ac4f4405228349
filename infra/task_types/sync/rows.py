"""Rows on their way. Every value travels as text, which no step rounds, shifts or guesses at."""

import math
import tempfile
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, time
from decimal import Decimal
from functools import partial
from itertools import zip_longest
from operator import length_hint
from types import MappingProxyType, NoneType
from typing import Any, NamedTuple

import orjson
import pyarrow as pa
import pyarrow.compute as pc

from domain.task_types.columns import TEXT, ColumnType, Kind
from infra.databases.values import text_of
from infra.worker.running import Failed

Array = Any
Batch = list[Array]

BATCH_ROWS = 10_000
BATCH_BYTES = 4 * 2**20
_ARROW: dict[Kind, Any] = {
    "integer": pa.int64(),
    "float": pa.float64(),
    "boolean": pa.bool_(),
    "date": pa.date32(),
    "timestamp": pa.timestamp("us"),
    "timestamptz": pa.timestamp("us", "UTC"),
    "binary": pa.binary(),
}
_WRITERS: dict[type | None, Callable[[Any], str]] = {
    float: repr,
    Decimal: str,  # right unless it has an exponent
    **{each: each.isoformat for each in (date, time, datetime)},
}
_FLAT = frozenset([NoneType, str, bytes, int, bool, float, Decimal, date, time, datetime])


class Rows(NamedTuple):
    names: list[str]
    types: list[ColumnType]
    batches: Iterable[Batch]
    delimiter: str | None = None
    """That of the CSV file which they come from."""
    natives: Mapping[str, str] = MappingProxyType({})
    """The types that the origin states, as SQL spells them."""
    untyped: Collection[str] = ()
    """The columns that are text only for want of a value."""
    is_sparse: bool = False
    """A column that no row has a value for may be left out, as in JSON Lines."""
    is_regular: bool = False
    """An engine wrote the texts from values of these types, and its finite ones are standard."""

    @property
    def comma_is_likely(self) -> bool:
        """It is a CSV file of the kind that is saved where 1.234 is a thousand and more."""
        return self.delimiter == ";"


def require_distinct(names: Sequence[str]) -> None:
    for name, count in Counter(name.casefold() for name in names).items():
        if count > 1:
            raise Failed(
                f"{count} columns are named alike. Give each a name of its own.",
                f"The name is {name!r}.",
            )


def refusal(row: int, column: str, text: str, cause: str) -> Failed:
    return Failed(
        f"Row {row:,}, column {column}: the value {cause}", f"The value is {text[:100]!r}."
    )


def may_contain(texts: Array, *letters: bytes) -> bool:
    """Many times quicker than a pattern. Of a slice, it looks at the whole."""
    content = bytes(texts.buffers()[2] or b"")
    return any(letter in content for letter in letters)


def without(markers: Sequence[str], texts: Array) -> Array:
    is_missing = pc.is_in(texts, pa.array(markers, pa.string()))
    return pc.if_else(is_missing, None, texts) if is_missing.true_count else texts


def arrow_type(type: ColumnType) -> Any:
    if type.precision:
        decimal = pa.decimal128 if type.precision <= 38 else pa.decimal256
        return decimal(type.precision, type.scale)
    return _ARROW.get(type.kind, pa.string())


def typed(texts: Array, type: ColumnType) -> Array:
    """Raises ValueError rather than lose anything."""
    if type.kind == "binary":
        hexes = texts.to_pylist()
        return pa.array([x and bytes.fromhex(x.removeprefix("\\x")) for x in hexes], pa.binary())
    return texts.cast(arrow_type(type))


def from_arrow(schema: Any, batches: Iterable[Any]) -> Rows:
    types = [_type_of_arrow(field.type) for field in schema]
    texts = (list(map(_texts_of, schema.names, batch.columns)) for batch in batches)
    natives = {field.name: _native(field.type) for field in schema}
    untyped = [field.name for field in schema if pa.types.is_null(field.type)]
    return Rows(schema.names, types, texts, natives=natives, untyped=untyped)


def from_values(rows: Iterable[Sequence[object]]) -> Iterator[Batch]:
    return (list(map(_texts, columns)) for columns in _in_batches(rows))


def spooled(names: list[str], rows: Iterable[Sequence[object]]) -> Rows:
    """For values whose types only they can tell: all are seen first, and wait on the disk.

    `names` may grow while the rows are read.
    """
    kinds: dict[int, set[Kind]] = {}

    def noted(columns: list[Sequence[object]]) -> Batch:
        for place, values in enumerate(columns):
            if found := _kinds_of(values):
                kinds.setdefault(place, set()).update(found)
        return list(map(_texts, columns))

    batches, _ = on_disk(names, map(noted, _in_batches(rows)))
    types = [common_type({*map(ColumnType, kinds.get(n, ()))}) for n in range(len(names))]
    return Rows(names, types, batches, untyped=[x for n, x in enumerate(names) if n not in kinds])


def on_disk(names: list[str], batches: Iterable[Batch]) -> tuple[Iterator[Batch], int]:
    """The same, once all have been read, and the number of their rows."""

    def replayed() -> Iterator[Batch]:
        with spool:
            spool.seek(0)
            for schema, size in written:
                batch = pa.ipc.read_record_batch(pa.py_buffer(spool.read(size)), schema)
                absent = pa.nulls(len(batch), pa.string())
                yield batch.columns + [absent] * (len(names) - len(schema))

    spool, written, count = tempfile.TemporaryFile(dir="."), [], 0  # noqa: SIM115
    for columns in filter(None, batches):
        batch = pa.record_batch(columns, names[: len(columns)])
        written.append((batch.schema, spool.write(batch.serialize())))
        count += len(batch)
    return replayed(), count


def common_type(types: set[ColumnType]) -> ColumnType:
    """One that holds the values of them all."""
    kinds = {type.kind for type in types}
    if len(types) == 1:
        return next(iter(types))
    if kinds == {"date", "timestamp"}:
        return ColumnType("timestamp")
    if kinds == {"decimal"} and all(type.precision for type in types):
        scale = max(type.scale for type in types)
        precision = scale + max((type.precision or 0) - type.scale for type in types)
        return ColumnType("decimal", precision, scale) if precision <= 76 else ColumnType("decimal")
    return ColumnType("decimal") if kinds and kinds <= {"integer", "decimal", "float"} else TEXT


class _Json(str):
    """A nested value, written out early so that its size is known."""

    __slots__ = ()


def _in_batches(rows: Iterable[Sequence[object]]) -> Iterator[list[Sequence[object]]]:
    """The columns of each. Work on a whole column needs no Python for each value."""
    some, size = [], 0
    for given in rows:
        row = given if _FLAT.issuperset(map(type, given)) else list(map(_flat, given))
        some.append(row)
        size += sum(map(length_hint, row)) + 16 * len(row)
        if len(some) == BATCH_ROWS or size > BATCH_BYTES:
            yield list(zip_longest(*some))
            some, size = [], 0
    if some:
        yield list(zip_longest(*some))


def _flat(value: object) -> object:
    return _Json(_json_of(value)) if isinstance(value, dict | list) else value


def _class_of(values: Sequence[object]) -> type | None:
    """The one that they all have, if they do."""
    classes = set(map(type, values)) - {NoneType}
    return classes.pop() if len(classes) == 1 else None


def _texts(values: Sequence[Any]) -> Array:
    found = _class_of(values)
    if found in (str, int, bool):
        with suppress(OverflowError):
            return pa.array(values, _ARROW.get(_kind_of(found()), pa.string())).cast(pa.string())
    if write := _WRITERS.get(found):
        texts = pa.array([None if x is None else write(x) for x in values], pa.string())
        if not may_contain(texts, b"E"):
            return texts
    return pa.array(list(map(_text, values)), pa.string())


def _kinds_of(values: Sequence[Any]) -> set[Kind]:
    found, present = _class_of(values), [value for value in values if value is not None]
    if found is int:
        present = [min(present), max(present)]
    elif found is datetime:
        present = list({value.tzinfo is None: value for value in present}.values())
    elif found in _FLAT:
        del present[1:]
    return set(map(_kind_of, present))


def _text(value: object) -> str | None:
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, dict | list | tuple):
        return _json_of(value)
    return "\\x" * isinstance(value, bytes) + text_of(value)


def _json_of(value: object) -> str:
    """Left to itself, orjson refuses an integer of over 64 bits, and writes null for a NaN."""
    dumps = partial(orjson.dumps, default=_for_json, option=orjson.OPT_NON_STR_KEYS)
    with suppress(TypeError):
        if b"null" not in (written := dumps(value)):
            return written.decode()
    return dumps(_for_json(value)).decode()


def _for_json(value: object) -> object:
    match value:
        case dict():
            return {_text(key): _for_json(each) for key, each in value.items()}
        case list() | tuple():
            return list(map(_for_json, value))
        case None | bool() | str() | date() | time():
            return value
        case int() | Decimal() if Decimal(value).is_finite():
            return orjson.Fragment(str(value))
        case float() if math.isfinite(value):
            return value
    return text_of(value)


def _kind_of(value: object) -> Kind:
    match value:
        case str():
            return "json" if isinstance(value, _Json) else "text"
        case bool():
            return "boolean"
        case int():
            return "integer" if -(2**63) <= value < 2**63 else "decimal"
        case float():
            return "float"
        case Decimal():
            return "decimal"
        case datetime():
            return "timestamptz" if value.tzinfo else "timestamp"
        case date():
            return "date"
        case time():
            return "time"
        case bytes():
            return "binary"
    return "text"


def _native(type: Any) -> str:
    by_width = {"int8": "tinyint", "int16": "smallint", "int32": "integer", "int64": "bigint"}
    known = by_width | {"float": "real", "double": "double", "null": ""}
    if (found := _type_of_arrow(type)).kind in ("integer", "float") or pa.types.is_null(type):
        return known.get(str(type), "")
    return str(found)


def _type_of_arrow(type: Any) -> ColumnType:
    is_a = pa.types
    if is_a.is_dictionary(type):
        return _type_of_arrow(type.value_type)
    if is_a.is_decimal(type):
        return ColumnType("decimal", type.precision, type.scale)
    if is_a.is_uint64(type):
        return ColumnType("decimal", 20)
    if is_a.is_timestamp(type):
        return ColumnType("timestamptz" if type.tz else "timestamp")
    found: dict[Kind, bool] = {
        "integer": is_a.is_integer(type),
        "float": is_a.is_floating(type),
        "boolean": is_a.is_boolean(type),
        "date": is_a.is_date(type),
        "time": is_a.is_time(type),
        "json": is_a.is_nested(type),
        "binary": "binary" in str(type),
    }
    return next((ColumnType(kind) for kind in found if found[kind]), TEXT)


def _texts_of(name: str, values: Array) -> Array:
    kind = _type_of_arrow(values.type).kind
    is_opaque = isinstance(values.type, pa.BaseExtensionType) or pa.types.is_duration(values.type)
    if kind == "decimal" and not may_contain(texts := values.cast(pa.string()), b"E"):
        return texts
    if kind in ("json", "binary", "decimal") or is_opaque:
        return pa.array(map(_text, values.to_pylist()), pa.string())
    if kind == "timestamptz" and _has_odd_offset(values):
        values = values.cast(pa.timestamp(values.type.unit, "UTC"))
    texts = values.cast(pa.string())
    if kind.startswith(("date", "time")) and pc.any(pc.starts_with(texts, "<")).as_py():
        raise Failed(
            f"Column {name} has a value beyond any {kind}, such as infinity. "
            "Read it with a query that casts it to text."
        )
    return texts


def _has_odd_offset(moments: Array) -> bool:
    """Until 1972 some zones had offsets with seconds, which Arrow does not write."""
    if moments.type.tz == "UTC":
        return False
    since = pa.scalar(datetime(1973, 1, 1, tzinfo=UTC), moments.type)
    return bool(pc.any(pc.less(moments, since)).as_py())
