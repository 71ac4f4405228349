"""Where DuckDB's client would change a value on its way to Python.

It makes a month 30 days, cuts nanoseconds, and turns `infinity` into the year 9999. It has no hook
for that, so a query is asked for DuckDB's own text of such columns too.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple, Self

from infra.databases.connecting import Database

_QUERY = re.compile(r"(select|from|values)\b|with\b(?!.*\b(insert|update|delete|merge)\b)", re.S)
_OF_TIME = re.compile(r"\b(DATE|INTERVAL|TIME_NS|TIMESTAMP(_S|_MS|_NS)?)\b")
_CHANGED = re.compile(r"infinity|\(BC\)|\.\d{7}|\d (year|month|day)")


class ExactQuery(NamedTuple):
    text: str
    columns: list[str]
    doubled: list[int]
    """The places of the columns that follow the query's own once more, as text."""

    @classmethod
    def of(cls, database: Database, text: str, words: str, values: dict[str, str]) -> Self | None:
        if database.engine != "duckdb" or not _QUERY.match(words):
            return None
        described = database.execute(f"DESCRIBE {text}", values).all()
        doubled = [n for n, each in enumerate(described) if _OF_TIME.search(each.column_type)]
        if not doubled:
            return None
        texts = ", ".join(f"CAST(#{place + 1} AS varchar)" for place in doubled)
        columns = [each.column_name for each in described]
        return cls(f"SELECT *, {texts} FROM ({text}\n)", columns, doubled)

    def row(self, fetched: Sequence[object]) -> list[object]:
        row = list(fetched[: len(self.columns)])
        for place, text in zip(self.doubled, fetched[len(row) :], strict=True):
            if _CHANGED.search(str(text)):
                row[place] = text
        return row
