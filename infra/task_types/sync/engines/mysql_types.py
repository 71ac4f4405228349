"""MySQL's types of column: what each is to us, and what it alters even in a strict session."""

import re

from domain.task_types.columns import TEXT, ColumnType, column_type
from infra.task_types.sync import limits
from infra.task_types.sync.limits import Limit, where

ZEROS = r"^0000-|^\d{4}-00-|^\d{4}-\d\d-00"
"""Dates with no year, month or day."""

# By their codes in the protocol.
FLOAT, TIMESTAMP, TIME, BIT = 4, 7, 11, 16
IN_RESULTS = {
    **dict.fromkeys([1, 2, 3, 8, 9, 13, BIT], ColumnType("integer")),
    **dict.fromkeys([FLOAT, 5], ColumnType("float")),
    TIMESTAMP: ColumnType("timestamptz"),
    10: ColumnType("date"),
    TIME: ColumnType("time"),
    12: ColumnType("timestamp"),
    245: ColumnType("json"),
    246: ColumnType("decimal"),
}
ANY_SCALE = 31

_ESCAPED = {r"\n": "\n", r"\r": "\r", r"\0": "\0"}
_FINITE = Limit("is NaN or infinite, which MySQL lacks. List it as `missing` in `from`.", "[nN]")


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
