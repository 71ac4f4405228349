"""CSV as people save it. Nothing in it has a type: that is for its target to say."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from functools import partial, reduce
from itertools import chain, count, islice
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from domain.task_types.columns import TEXT
from domain.task_types.sync import Origin, Target
from infra.task_types.sync.csv_checks import (
    LONGEST_ROW,
    NO_QUOTING,
    NO_TITLES,
    require_header,
    well_quoted,
)
from infra.task_types.sync.rows import Batch, Rows, without
from infra.worker.running import Failed

_DELIMITERS = ",;\t|"
_QUOTED = re.compile(r'"[^"]*"')
_EMPTY_ROW = re.compile(r'[\s,;|"\x1a]*')
_NAMED_DELIMITER = re.compile(r"sep=(.)\s*")
_BLANK_LINES = [*(" " * width for width in range(81)), "\t"]


def read_csv(text: IO[str], origin: Origin, expected: Iterable[str]) -> Rows:
    numbers = count((origin.skip_lines or 0) + 1)
    lines = zip(numbers, iter(lambda: text.readline(LONGEST_ROW), ""), strict=False)
    filled = ((number, line) for number, line in lines if not _EMPTY_ROW.fullmatch(line))
    (top, first), delimiter = next(filled, (0, "")), origin.delimiter
    if named := _NAMED_DELIMITER.fullmatch(first):
        (top, first), delimiter = next(filled, (0, "")), delimiter or named[1]
    if not first:
        raise Failed("The file is empty: it has not even a header.")
    is_told, delimiter = bool(delimiter), delimiter or _delimiter_of(first)
    quoting: Any = csv.QUOTE_NONE if origin.quoted is False else csv.QUOTE_MINIMAL
    parsed = partial(csv.reader, delimiter=delimiter, quoting=quoting)
    try:
        header = next(parsed(chain([first], (line for _, line in lines)), strict=True))
    except csv.Error:
        raise Failed(f"The header on line {top} has a stray quote. {NO_QUOTING}") from None
    start = text.read(4096) + text.readline(LONGEST_ROW)
    if len(header) == 1 and not is_told and _delimiters_in(start.rpartition('"')[2]):
        raise Failed(
            f"The header on line {top} has one column, but the rows seem to have more. "
            f"{NO_TITLES} If it is one column, give `delimiter`."
        )
    if origin.skip_lines is None:
        sample = parsed(io.StringIO(start[: csv.field_size_limit()], newline=""))
        require_header([header, *sample], top, origin.missing, expected)
    size = LONGEST_ROW // 4  # a character has up to four bytes
    pieces: Iterator[str] = chain([start], iter(lambda: text.read(size) + text.readline(size), ""))
    if origin.quoted is not False:
        # Many programs write tabs between values and quote nothing.
        is_doubtful = delimiter == "\t" and origin.quoted is None and not first.startswith('"')
        pieces = well_quoted(pieces, delimiter, next(numbers), len(header) if is_doubtful else None)
    names = [name.strip() for name in header if name.strip()]
    is_exact = (
        first == csv_lines([pa.array([name]) for name in header], delimiter).to_pybytes().decode()
    )
    batches = _batches(_Body(pieces), header, delimiter, origin, is_exact)
    batches = chain([*islice(batches, 1)], batches)  # so that a title is the first complaint
    return Rows(names, [TEXT] * len(names), batches, delimiter)


def write_csv(file: IO[bytes], rows: Rows, to: Target) -> None:
    delimiter = to.delimiter or ("\t" if to.suffix == "tsv" else ",")

    def write(batch: Batch, are_texts: list[bool]) -> None:
        if to.for_spreadsheet:
            batch = [
                pc.replace_substring_regex(column, r"^[-+=@\t\r]", r"'\0") if is_text else column
                for column, is_text in zip(batch, are_texts, strict=True)
            ]
        file.write(csv_lines(batch, delimiter))

    write([pa.array([name]) for name in rows.names], [True] * len(rows.names))
    for batch in rows.batches:
        write(batch, [type.kind in ("text", "json", "time") for type in rows.types])


def csv_lines(batch: Batch, delimiter: str = ",") -> Any:
    """Every value is quoted, and no value is nothing at all, as PostgreSQL tells them apart."""
    lines = pa.BufferOutputStream()
    options = pa.csv.WriteOptions(include_header=False, delimiter=delimiter)
    pa.csv.write_csv(pa.record_batch(batch, [""] * len(batch)), lines, options)
    return lines.getvalue()


def _delimiters_in(text: str) -> list[str]:
    outside_quotes = _QUOTED.sub("", text)
    return [each for each in _DELIMITERS if each in outside_quotes]


def _delimiter_of(header: str) -> str:
    found = _delimiters_in(header)
    if len(found) > 1:
        raise Failed(
            f"The header has both {found[0]!r} and {found[1]!r}. Give `delimiter`. {NO_TITLES}"
        )
    return found[0] if found else ","


class _Body:
    """What follows the header, as a file. Arrow refuses an empty one, and drops a leading BOM."""

    closed = False

    def __init__(self, pieces: Iterator[str]) -> None:
        self._pieces, self._unread = pieces, b"\n"

    def read(self, size: int) -> bytes:
        while len(self._unread) < size and (piece := next(self._pieces, None)) is not None:
            self._unread += piece.encode()
        block, self._unread = self._unread[:size], self._unread[size:]
        return block


def _batches(
    body: _Body, header: list[str], delimiter: str, origin: Origin, is_exact: bool
) -> Iterator[Batch]:
    """`is_exact` is for a file such as we write, where a row with no values is a row of nulls."""
    odd_rows = []

    def judge(row: Any) -> str:
        if _EMPTY_ROW.fullmatch(row.text):
            return "skip"
        odd_rows.append(row)
        return "error"

    places = list(map(str, range(len(header))))
    keeps_empty_lines = is_exact and len(header) == 1
    try:
        for batch in pa.csv.open_csv(
            body,
            pa.csv.ReadOptions(
                column_names=places,
                skip_rows=int(keeps_empty_lines),
                block_size=LONGEST_ROW,
                use_threads=False,
            ),
            pa.csv.ParseOptions(
                delimiter=delimiter,
                quote_char=origin.quoted is not False and '"',
                newlines_in_values=True,
                ignore_empty_lines=not keeps_empty_lines,
                invalid_row_handler=judge,
            ),
            pa.csv.ConvertOptions(
                column_types=dict.fromkeys(places, pa.string()),
                null_values=_BLANK_LINES if len(header) == 1 else [""],
                strings_can_be_null=True,
                quoted_strings_can_be_null=False,
                check_utf8=False,
            ),
        ):
            columns = (batch if is_exact else _without_empty_rows(batch)).columns
            if not is_exact and all(name.startswith(" ") for name in header[1:]):
                columns[1:] = map(_unpadded, columns[1:])
            yield _named(columns, [name.strip() for name in header])
    except pa.ArrowInvalid as error:
        if odd_rows:
            row = odd_rows[0]
            raise Failed(
                f"Row {row.number:,} has {row.actual_columns} values, and the header "
                f"{len(header)}. Check its quotes and delimiters. {NO_TITLES}",
                f"The row is {row.text[:100]!r}.",
            ) from None
        if "straddl" in str(error):
            raise Failed("A row is longer than 1 MiB.") from None
        raise


def _is_blank(column: Any) -> Any:
    return pc.equal(pc.utf8_trim_whitespace(column), "").fill_null(True)


def _without_empty_rows(batch: Any) -> Any:
    if batch.num_columns == 1:  # a blank that is in quotes was meant
        return batch.drop_null()
    if not pc.any(_is_blank(batch.column(0))).as_py():
        return batch
    return batch.filter(pc.invert(reduce(pc.and_, map(_is_blank, batch.columns))))


def _unpadded(column: Any) -> Any:
    """The header has a space after each delimiter, so the rows do too."""
    if pc.any(pc.starts_with(column, ' "')).as_py():
        raise Failed("A space stands between a delimiter and a quote, which then quotes nothing.")
    return without([""], pc.utf8_ltrim(column, " "))


def _named(columns: Batch, header: list[str]) -> Batch:
    """A spreadsheet saves the empty columns beside a table too."""
    for number, (name, column) in enumerate(zip(header, columns, strict=True), 1):
        if not name and not pc.all(_is_blank(column), min_count=0).as_py():
            raise Failed(f"Column {number} has values, but no name in the header. {NO_TITLES}")
    return [column for name, column in zip(header, columns, strict=True) if name]
