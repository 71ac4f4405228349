import re
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any, ClassVar

from domain.task_types.columns import TEXT, ColumnType, Kind, column_type
from infra.task_types.sync.engines.store import NUMBERS, TIMES, Columns, Spellings, Store
from infra.task_types.sync.limits import Limit, where
from infra.task_types.sync.rows import Array, Rows

_AFFINITIES: dict[Kind, str] = {
    "integer": "int",
    "text": "char|clob|text|blob|^$|^any$",
    "float": "real|floa|doub",
    "decimal": "",
}
_AS_TEXT = "Make that column text."


class Sqlite(Store):
    """It has no decimals or times, so they stay the text that they are."""

    spellings: ClassVar[Spellings] = {
        **dict.fromkeys(["decimal", "time", "timestamp", "timestamptz", "json"], "text"),
        "binary": "blob",
    }

    def prepare(self, writes: bool) -> None:
        super().prepare(writes)
        self.raw.create_function("flowledger_time", 1, _sortable_time, deterministic=True)

    def natives(self, table: str) -> dict[str, str]:
        schema, _, name = table.rpartition(".")
        found = self.execute(
            "SELECT name, lower(type) FROM pragma_table_xinfo(:name, nullif(:schema, '')) "
            "WHERE hidden <> 1",
            {"name": name, "schema": schema},
        )
        return {row.name: row[1] for row in found}

    def notes(self, table: str) -> dict[str, str]:
        """It has no comments, but keeps the text that defined each column."""
        found = self.execute(
            "SELECT sql FROM sqlite_master WHERE name = :name COLLATE NOCASE",
            {"name": table.rpartition(".")[2]},
        )
        noted = re.findall(r'[(,]\s*"((?:[^"]|"")+)" /\* (.*?) \*/', found.scalar() or "")
        return {name.replace('""', '"'): note for name, note in noted}

    def _definition(self, name: str, type: ColumnType, note: str) -> str:
        return f"{self.name(name)} /* {note} */ {self.spelling(type)}"

    def _comment(self, table: str, notes: Mapping[str, str]) -> None:
        pass

    def declared(self, table: str) -> Columns:
        # Its decimals are floats of any scale, whatever their column says. And a blob column may
        # hold text, which is not to be taken for hexadecimal.
        return {
            name: ColumnType(type.kind)
            for name, type in self.columns(table).items()
            if type != TEXT and not (type.kind == "binary" and self._is_mixed(table, name))
        }

    def _is_mixed(self, table: str, column: str) -> bool:
        return self.has_rows(table, f"typeof({self.name(column)}) NOT IN ('blob', 'null')")

    def primary_key(self, table: str) -> list[str]:
        return self._reflected_key(table)

    def _generated(self, table: str) -> list[str]:
        key = self.primary_key(table)
        return key if len(key) == 1 and self.natives(table)[key[0]] == "integer" else []

    def delete_triggers(self, table: str) -> dict[str, str]:
        found = self.execute(
            "SELECT name, sql FROM sqlite_master WHERE type = 'trigger' "
            "AND tbl_name = :name COLLATE NOCASE",
            {"name": table.rpartition(".")[2]},
        )
        return {name: sql for name, sql in found if re.search(r"\bdelete\s+on\b", sql, re.I)}

    def ordered(self, sql: str, stored: ColumnType, type: ColumnType) -> str:
        if type.kind in TIMES:
            return f"flowledger_time({sql})"
        if type.kind in NUMBERS:
            return f"CAST({sql} AS numeric)" if stored == TEXT else sql
        return f"{sql} COLLATE BINARY"

    def fingerprint(self, columns: Columns) -> str:
        values = (f"flowledger_time({c})" if columns[c].kind in TIMES else c for c in columns)
        return f"json_array({', '.join(f'quote({value})' for value in values)})"

    def insert(self, table: str, columns: Iterable[str]) -> str:
        # A constraint's ON CONFLICT IGNORE or REPLACE would drop a row without a word.
        return super().insert(table, columns).replace("INSERT", "INSERT OR ABORT", 1)

    def update(self, table: str, other: str, matching: str, columns: Iterable[str]) -> str:
        return (
            super().update(table, other, matching, columns).replace("UPDATE", "UPDATE OR ABORT", 1)
        )

    def _type_of(self, native: str) -> ColumnType:
        if found := column_type(native):
            return TEXT if found.kind in ("timestamp", "timestamptz") else found
        if re.search("time|date|uuid|guid|enum", native):
            return TEXT
        return ColumnType(_affinity(native))

    def _limit(self, native: str, type: ColumnType) -> Limit | None:
        if _affinity(native) == "text":
            return None
        if type.kind == "float":
            return Limit(
                "is not a number. SQLite has no NaN, and would make it null. " + _AS_TEXT, "(?i)nan"
            )
        if type.kind == "decimal":
            cause = f"has too many digits for a float, so SQLite would round it. {_AS_TEXT}"
            return Limit(cause, r"\d[eE]|(\d\.?){16}", where(_is_rounded))
        if type.kind == "text":
            cause = f"would become a number, in a column of the type {native}. {_AS_TEXT}"
            number = r"^\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\s*$"
            return Limit(cause, number, where(lambda text: str(_number(text)) != text))
        return None

    def _sent_as(self, table: str, rows: Rows) -> list[ColumnType]:
        stored = self.columns(table)
        return [
            TEXT if type.kind == "decimal" and stored[name] == TEXT else type
            for name, type in zip(rows.names, super()._sent_as(table, rows), strict=True)
        ]

    def _values(self, texts: Array, type: ColumnType) -> list[Any]:
        if type.kind == "decimal":  # left to read the text, SQLite may miss the nearest float
            return [text and _number(text) for text in texts.to_pylist()]
        is_native = type.kind in ("integer", "float", "boolean", "binary")
        return super()._values(texts, type if is_native else TEXT)


def _sortable_time(text: Any) -> Any:
    """One spelling for each moment. SQLite's own functions drop microseconds."""
    try:
        moment = datetime.fromisoformat(text)
        utc = moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
    except (TypeError, ValueError, OverflowError):
        return text
    return utc.isoformat(" ", "microseconds")


def _affinity(native: str) -> Kind:
    """What SQLite turns a value into, by the name of the type. `text` leaves text alone."""
    return next(kind for kind, part in _AFFINITIES.items() if re.search(part, native))


def _number(text: str) -> int | float | str:
    if not (value := Decimal(text)).is_finite():
        return text
    return (
        int(value)
        if value == value.to_integral_value() and -(2**63) <= value < 2**63
        else float(value)
    )


def _is_rounded(text: str) -> bool:
    return Decimal(str(_number(text))) != Decimal(text)
