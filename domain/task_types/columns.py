"""The few types of column that every engine and file format has in common."""

import re
from typing import Literal, NamedTuple

Kind = Literal[
    "text",
    "integer",
    "decimal",
    "float",
    "boolean",
    "date",
    "time",
    "timestamp",
    "timestamptz",
    "json",
    "binary",
]

_SPELLINGS: dict[Kind, str] = {
    "text": r"text|string|(var)?char",
    "integer": r"(tiny|small|medium|big)?int(eger|[248])?",
    "decimal": r"decimal|numeric",
    "float": r"float[48]?|double( precision)?|real",
    "boolean": r"bool(ean)?",
    "date": r"date",
    "time": r"time",
    "timestamp": r"timestamp|datetime",
    "timestamptz": r"timestamptz",
    "json": r"jsonb?",
    "binary": r"(var)?binary|bytea|(tiny|medium|long)?blob",
}
_WRITTEN = re.compile(
    r"([a-z248 ]+?) ?(?:\((\d{1,4})(?:, ?(-?\d{1,4}))?\))?( unsigned)?(?: zerofill)?"
)


class ColumnType(NamedTuple):
    kind: Kind
    precision: int | None = None
    """Only a decimal may have one. Without, it holds any number exactly."""
    scale: int = 0
    bits: int | None = None
    """Of a text that is a string of bits: their number, or 0 if it varies."""
    is_flag: bool = False
    """Of an integer that commonly stands for a boolean, and so also takes its words."""

    def __str__(self) -> str:
        return f"decimal({self.precision},{self.scale})" if self.precision else self.kind


TEXT = ColumnType("text")


def column_type(written: str) -> ColumnType | None:
    """As a task's `types` or a database spells it."""
    found = _WRITTEN.fullmatch(written.strip().lower())
    for kind, spelling in _SPELLINGS.items():
        if found and re.fullmatch(spelling, found[1]):
            if kind == "integer" and found[4] and found[1] == "bigint":
                return ColumnType("decimal", 20)
            if kind == "decimal" and found[2] and 0 <= int(found[3] or 0) <= int(found[2]) <= 76:
                return ColumnType(kind, int(found[2]), int(found[3] or 0))
            return ColumnType(kind)
    return None


def checked_type(written: str) -> str:
    if column_type(written) is None:
        raise ValueError(f"The types are {', '.join(_SPELLINGS)}, and decimal(12,2) and the like.")
    return written
