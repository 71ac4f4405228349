"""What a CSV parser would read without a word, and wrongly: stray quotes and a false header."""

import re
from collections.abc import Iterable, Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from infra.worker.running import Failed

LONGEST_ROW = 2**20
NO_TITLES = "If there are lines above the header, give their number as `skip_lines`."
NO_QUOTING = "If quotes are ordinary characters in this file, give `quoted: false` in `from`."

_MOST_TITLES = 10
_FIGURE = re.compile(r"[-+($€£]?\d[-+\d.,:/ TZ%)]*")
_YEAR = re.compile(r"(19|20)\d\d")
_IN_A_TITLE = re.compile(
    r"^#\s|\b(19|20)\d\d\b|^(january|february|march|april|may|june|july|august|september|october"
    r"|november|december)$",
    re.IGNORECASE,
)
_FOR_NO_VALUE = {"na", "n/a", "nan", "null", "none", "nil", "unknown", "true", "false"}


def well_quoted(
    pieces: Iterable[str], delimiter: str, line: int, doubtful_width: int | None
) -> Iterator[str]:
    """Passes on pieces of whole lines, the first of which is the file's `line`.

    With `doubtful_width`, a quoted value must not join lines that each have that many values.
    """
    ends = rf"\x{ord(delimiter):02x}\r\n"
    inside = r'[^"\r\n]' if doubtful_width else '[^"]'
    sound = rf'(?:(?:"{inside}*(?:""{inside}*)*"|[^"{ends}][^{ends}]*|)(?:[{ends}]|$))*'
    quoted = re.compile(rf'"(?<![^{ends}]")(?:[^"]++|"")*+("?)([^{ends}]?)')
    text = ""
    for piece in pieces:
        text += piece
        done = len(text)
        # Arrow's patterns are many times quicker, but cannot say where they fail.
        if '"' in text and not pc.match_substring_regex(pa.scalar(text), f"^{sound}$").as_py():
            for value in quoted.finditer(text):
                if not value[1]:  # it goes on in the next piece
                    done = _start_of_row(text, value.start())
                    fault = "is not closed within 1 MiB" * (len(text) - done > LONGEST_ROW)
                elif value[2]:
                    fault = "is closed in the middle of a value"
                else:
                    fault = _joins_rows(value, delimiter, doubtful_width)
                if fault:
                    line += _lines_in(text[: value.start()])
                    raise Failed(f"The quote that opens on line {line:,} {fault}. {NO_QUOTING}")
        line, text = line + _lines_in(text[:done]), text[done:]
        yield piece
    if text:
        raise Failed(f"A quote is never closed after line {line:,} opens it. {NO_QUOTING}")


def _start_of_row(text: str, place: int) -> int:
    """Or `place` itself, if the row began on an earlier line."""
    start = max(text.rfind(end, 0, place) for end in "\r\n") + 1
    return place if '"' in text[start:place] else start


def _joins_rows(value: re.Match[str], delimiter: str, width: int | None) -> str:
    if not width or _lines_in(value[0]) == 0:
        return ""
    text = value.string
    rest = re.compile(r"[^\r\n]*").match(text, value.end())
    joined = text[_start_of_row(text, value.start()) : rest.end() if rest else None]
    if any(line.count(delimiter) != width - 1 for line in re.findall(r"[^\r\n]+", joined)):
        return ""
    return "joins lines that each look like a row. If they are one value, give `quoted: true`"


def _lines_in(text: str) -> int:
    return text.count("\n") or text.count("\r")


def require_header(
    rows: Sequence[list[str]], line: int, missing: Iterable[str], expected: Iterable[str]
) -> None:
    """`rows` are the first few, empty ones too, from the supposed header on the file's `line`.

    It is no title if it alone has one of the `expected` names.
    """
    filled = [(n, [cell.strip() for cell in row]) for n, row in enumerate(rows) if _has_text(row)]
    top, as_it_is = filled[0][1], f"If line {line} is the header, give `skip_lines: {line - 1}`."
    names = {name.casefold() for name in expected}
    naming = [n for n, row in filled[:_MOST_TITLES] if names.intersection(map(str.casefold, row))]
    if naming != [0] and (number := _likelier_header(filled, missing)):
        raise Failed(
            f"Line {line} looks like a title, and line {line + number} like the header. "
            f"If so, give `skip_lines: {line + number - 1}` in `from`. {as_it_is}"
        )
    if filled[1:] and 0 in _columns_of_figures([cells for _, cells in filled]) and top[0]:
        raise Failed(f"Line {line} looks like a row, and the file needs a header. {as_it_is}")


def _likelier_header(filled: list[tuple[int, list[str]]], missing: Iterable[str]) -> int | None:
    """The number of a row of names that an empty line, figures below it or a title marks out."""
    markers = _FOR_NO_VALUE.union(each.casefold() for each in missing)
    top, among_words = filled[0][1], None
    is_title = sum(bool(_IN_A_TITLE.search(cell)) for cell in top) == 1 or top[0].endswith(":")

    def is_name(cell: str, column: Sequence[str]) -> bool:
        if _YEAR.fullmatch(cell):
            return all(map(_FIGURE.fullmatch, column)) and not any(map(_YEAR.fullmatch, column))
        is_word = any(map(str.isalpha, cell)) and not _FIGURE.fullmatch(cell)
        return is_word and cell.casefold() not in markers

    for place in range(1, min(_MOST_TITLES + 1, len(filled) - 1)):
        (number, row), below = filled[place], [cells for _, cells in filled[place + 1 :]]
        columns = zip(*below, strict=False)
        if len(set(row)) < max(len(row), 2) or not all(map(is_name, row, columns)):
            continue
        is_first = place == 1
        is_set_off = filled[place - 1][0] < number - 1 and filled[place + 1][0] == number + 1
        figures = _columns_of_figures(below)
        words = [n for n in figures if n < len(row) and not re.search(r"\d", row[n])]
        is_wordier = " " in "".join(top) and " " not in "".join(row)
        signs = len(words) + bool(words) * (is_wordier + (len(below) > 2))
        if (figures and (is_set_off or is_title)) or (is_first and signs > 1):
            return number
        recurs = any(
            cell == other for cells in below for cell, other in zip(row, cells, strict=False)
        )
        if is_first and (is_set_off or (is_title and not recurs)):
            among_words = number
    return among_words


def _has_text(row: list[str]) -> bool:
    return any(map(str.strip, row))


def _columns_of_figures(rows: list[list[str]]) -> list[int]:
    columns = (list(filter(None, column)) for column in zip(*rows, strict=False))
    return [n for n, cells in enumerate(columns) if cells and all(map(_FIGURE.fullmatch, cells))]
