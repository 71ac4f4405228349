"""Finding the dates in a list or a spreadsheet's CSV. The server judges each one."""

import csv
import re
from collections import Counter
from io import StringIO
from pathlib import Path
from typing import NamedTuple

from api.cli import terminal
from api.cli.failures import Failure
from api.cli.files.text import bad_line, read_text

# Wider than what is accepted, so that a date in another spelling is refused and not passed over.
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATELIKE = re.compile(
    rf"""((mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\ )?
    ( \d+[-/.年]\d+[-/.月]\d | \d\d?(st|nd|rd|th|\.)?[-\ ]{_MONTH} | {_MONTH}\.?\ \d\d?(?!\d) )
    | \d{{8}}\b""",
    re.I | re.X,
)
_YEAR_FIRST = re.compile(r"\d{4}[-/.]\d\d?[-/.]\d|\d{8}\b")
_MIDNIGHT = re.compile(r"[T ](0?0:00(:00(\.0+)?)?|12:00(:00)? AM)$")
_COMMENT = re.compile(r"(^|\s)#.*")


class Cell(NamedTuple):
    line: int
    text: str


def dates_in(file: Path, heading: str | None) -> list[Cell]:
    """Those under `heading`, or else in the only column that has dates."""
    rows = _rows(file)
    column, start = _under(heading, rows, file) if heading else _only_column(rows, file)
    for line, cells in rows[:start]:
        terminal.tell(f"Note: {file}:{line}: read as a heading: {', '.join(filter(None, cells))}")
    return [
        Cell(line, _MIDNIGHT.sub("", _COMMENT.sub("", _at(cells, column)).strip()))
        for line, cells in rows[start:]
    ]


Rows = list[tuple[int, list[str]]]


def _rows(file: Path) -> Rows:
    text = read_text(file)
    unquoted = re.sub(r'"[^"]*"', "", text).split("\n")
    delimiter = max("\t;,|", key=lambda mark: sum(mark in line for line in unquoted))
    reader = csv.reader(StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        rows = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except csv.Error as error:
        raise bad_line(file, reader.line_num, f"This is not valid CSV: {error}.") from None
    return [(line, cells) for line, cells in rows if any(cells) and not cells[0].startswith("#")]


def _under(heading: str, rows: Rows, file: Path) -> tuple[int, int]:
    for index, (_, cells) in enumerate(rows):
        if heading.casefold() in (names := [cell.casefold() for cell in cells]):
            return names.index(heading.casefold()), index + 1
    raise Failure(f"{file} has no column headed {heading!r}.")


def _only_column(rows: Rows, file: Path) -> tuple[int, int]:
    found = [[n for n, cell in enumerate(cells) if _DATELIKE.match(cell)] for _, cells in rows]
    if not (counts := Counter(column for columns in found for column in columns)):
        raise Failure(f"{file} holds no dates. Write them like 2027-01-31, one a line.")
    [(column, _)] = counts.most_common(1)
    for line, cells in rows:
        if sum(bool(_YEAR_FIRST.match(cell)) for cell in cells) > 1:
            remedy = "Name a column with --column, or write one date or range a line"
            raise bad_line(file, line, f"There are several dates here. {remedy}.")
    return column, next(index for index, columns in enumerate(found) if column in columns)


def _at(cells: list[str], column: int) -> str:
    return cells[column] if column < len(cells) else ""
