"""MySQL's types of column: what each is to us, how it is spelled, and what it alters unasked."""

import re
from collections.abc import Callable
from datetime import date, datetime

import pyarrow as pa
import pyarrow.compute as pc

from domain.task_types.columns import TEXT, ColumnType, column_type
from infra.task_types.sync import limits
from infra.task_types.sync.limits import Limit, where
from infra.task_types.sync.rows import Array, may_contain, typed

ZEROS = r"^0000-|^\d{4}-00-|^\d{4}-\d\d-00"
"""Dates with no year, month or day."""

# By their codes in the protocol.
FLOAT, TIMESTAMP, DATE, TIME, DATETIME, BIT = 4, 7, 10, 11, 12, 16
IN_RESULTS = {
    **dict.fromkeys([1, 2, 3, 8, 9, 13, BIT], ColumnType("integer")),
    **dict.fromkeys([FLOAT, 5], ColumnType("float")),
    TIMESTAMP: ColumnType("timestamptz"),
    DATE: ColumnType("date"),
    TIME: ColumnType("time"),
    DATETIME: ColumnType("timestamp"),
    245: ColumnType("json"),
    246: ColumnType("decimal"),
}
ANY_SCALE = 31

_ESCAPED = {r"\n": "\n", r"\r": "\r", r"\0": "\0"}
_FINITE = Limit("is NaN or infinite, which MySQL lacks. List it as `missing` in `from`.", "[nN]")


def decoders() -> dict[int, Callable[[str], object]]:
    """In place of the driver's, which take a pattern to each time. A zero date stays text."""

    def or_text(parse: Callable[[str], date]) -> Callable[[str], object]:
        def decode(text: str) -> object:
            try:
                return parse(text)
            except ValueError:
                return text

        return decode

    return {TIME: str, DATE: or_text(date.fromisoformat), DATETIME: or_text(datetime.fromisoformat)}


def literals(texts: Array, type: ColumnType, escapes: bool) -> Array:
    """Instants are in UTC. `escapes` says whether the session takes a backslash for one."""
    if type.kind in ("integer", "boolean"):
        return typed(texts, type).cast(pa.int64()).cast(pa.string())
    if type.kind == "float":  # without an exponent it would be read as a decimal
        plain = typed(texts, type).cast(pa.string())
        return pc.if_else(pc.match_substring(plain, "e"), plain, _between("", plain, "e0"))
    if type.precision:  # and with one, as a float
        if not may_contain(plain := (numbers := typed(texts, type)).cast(pa.string()), b"E"):
            return plain
        return pa.array([None if x is None else f"{x:f}" for x in numbers.to_pylist()], pa.string())
    if type.kind == "binary":
        values = typed(texts, type).to_pylist()
        return pa.array([None if x is None else f"X'{x.hex()}'" for x in values], pa.string())
    if type.kind == "timestamptz":
        is_zero = pc.starts_with(texts, "0000")
        in_utc = typed(pc.if_else(is_zero, None, texts), type).cast(pa.timestamp("us"))
        texts = pc.if_else(is_zero, texts, in_utc.cast(pa.string()))
    if escapes:
        texts = pc.replace_substring(texts, "\\", "\\\\")
    return _between("'", pc.replace_substring(texts, "'", "''"), "'")


def _between(before: str, texts: Array, after: str) -> Array:
    return pc.binary_join_element_wise(before, texts, after, "")


def type_of(native: str) -> ColumnType:
    if native in ("tinyint(1)", "tinyint(1) unsigned", "bit(1)"):
        return ColumnType("integer", is_flag=True)
    if native == "bit(64)":
        return ColumnType("decimal", 20)
    if native.startswith(("bit", "year")):
        return ColumnType("integer")
    if native.startswith("timestamp"):
        return ColumnType("timestamptz")
    return column_type(native.partition(" /*")[0]) or TEXT


def limit_of(native: str) -> Limit | None:
    match re.split(r"\W", native)[0], limits.sizes_in(native):
        case "enum" | "set" as kind, _:
            return _listed(native, several=kind == "set")
        case "float" | "double" as kind, sizes:
            finite = _FINITE._replace(then=limits.SINGLE if kind == "float" else None)
            return limits.places(sizes[1])._replace(then=finite) if sizes[1:] else finite
        case "time" | "datetime" | "timestamp", sizes:
            return limits.second_digits(sizes[0] if sizes else 0)
        case "year", _:
            return Limit("would be taken for a year of four digits.", r"^0*[1-9]\d?$")
        case "varchar", [most]:
            return limits.length(most)
        case "tinytext" | "text" as kind, _:
            most = 2**8 - 1 if kind == "tinytext" else 2**16 - 1
            cause = f"is longer than the {most:,} bytes that its column keeps. Make that wider."
            return Limit(cause, r"\s$", where(lambda text: len(text.encode()) > most))
        case "char", [width]:  # one that fills the column is padded, as another char gives it
            cause = "ends in a space, which a char column drops. Make that a varchar."
            return Limit(cause, " $", where(lambda text: len(text) != width))
        case "binary", [width]:
            cause = f"would be padded to {width} bytes. Make that column a varbinary."
            return Limit(cause, "", where(lambda text: len(text) < len("\\x") + 2 * width))
    return None


def members_of(native: str) -> list[str]:
    """Of an enum or a set, in their order."""
    found = re.findall(r"'((?:[^']|'')*)'", native)
    return [re.sub(r"''|\\.", lambda x: _ESCAPED.get(x[0], x[0][1]), each) for each in found]


def _listed(native: str, several: bool) -> Limit:
    """It would take a member in another case, or the number of one."""
    members = set(members_of(native))

    def is_unlisted(text: str) -> bool:
        return not members.issuperset(filter(None, text.split(",") if several else [text]))

    return Limit("is not among those that its column lists.", "", where(is_unlisted))
