"""What a database answers, as text: for outputs, and for the table in a debug run's log."""

import json
from collections import defaultdict
from collections.abc import Callable, Sequence
from datetime import date, time, timedelta
from decimal import Decimal
from typing import Any
from unicodedata import east_asian_width

from infra.worker.outputs import is_name
from infra.worker.running import RunningTask

MOST_COLUMNS = 100
_WIDEST_CELL = 80
_MOST_ZEROS = 1000
_VISIBLE = {code: repr(chr(code))[1:-1] for code in (*range(32), *range(127, 160))}


def give_outputs(
    task: RunningTask, columns: Sequence[str], rows: Sequence[Sequence[object]]
) -> None:
    """From the first rows of a script's last result. Outputs go into the ledger for good, so a row
    that only happens to come first is none.
    """
    if not rows:
        print("The last result has no rows, so there are no outputs.")
    elif len(rows) > 1:
        print("The last result has several rows, so there are no outputs. For some, add LIMIT 1.")
        task.withhold(filter(is_name, columns))
    else:
        outputs, texts = {}, defaultdict(set)
        for name, value in zip(columns, rows[0], strict=True):
            texts[name].add(None if value is None else text_of(value))
        for name, (text, *others) in texts.items():
            if not is_name(name):
                print(f"The column {name} is no output. To make it one, name it with AS.")
            elif others:
                print(f"Several columns are named {name}, so it is no output. Name them with AS.")
            elif text is None:
                print(f"The column {name} is NULL, so it is no output.")
            else:
                outputs[name] = text
        task.withhold(name for name in filter(is_name, texts) if len(texts[name]) > 1)
        task.set_outputs(outputs)


def text_of(value: object) -> str:
    match value:
        case bool():
            return str(value).lower()
        case Decimal():
            return f"{value:f}" if abs(value.adjusted()) <= _MOST_ZEROS else str(value)
        case timedelta():
            return _as_on_a_clock(value)
        case date() | time():
            return value.isoformat()
        case bytes() | bytearray() | memoryview():
            return value.hex()
        case dict() | list() | tuple():
            return _as_json(value)
    return str(value)


def from_json(document: str | bytes) -> Any:
    """A number that a float would change is a Decimal."""
    return json.loads(document, parse_float=_exactly)


def _exactly(number: str) -> float | Decimal:
    rounded, exact = float(number), Decimal(number)
    return rounded if Decimal(repr(rounded)) == exact else exact


def _as_json(value: object) -> str:
    match value:
        case dict():
            pairs = (f"{_as_json(text_of(key))}: {_as_json(each)}" for key, each in value.items())
            return f"{{{', '.join(pairs)}}}"
        case list() | tuple():
            return f"[{', '.join(map(_as_json, value))}]"
        case Decimal() if value.is_finite():
            return text_of(value)
    return json.dumps(value, ensure_ascii=False, default=text_of)


def _as_on_a_clock(span: timedelta) -> str:
    hours, rest = divmod(abs(span), timedelta(hours=1))
    return f"{'-' * (span.days < 0)}{hours:02}{str(rest).removeprefix('0')}"


def table(
    columns: Sequence[str], rows: Sequence[Sequence[object]], mask: Callable[[str], str]
) -> str:
    def cell(value: object) -> str:
        text = "NULL" if value is None else mask(text_of(value))
        text = text[: _WIDEST_CELL + 1].translate(_VISIBLE)
        return text if len(text) <= _WIDEST_CELL else text[: _WIDEST_CELL - 1] + "…"

    head, *body = ([cell(value) for value in row[:MOST_COLUMNS]] for row in (columns, *rows))
    widths = [max(map(_width, column)) for column in zip(head, *body, strict=True)]
    lines = [
        "  ".join(
            text + " " * (width - _width(text)) for text, width in zip(row, widths, strict=True)
        )
        for row in (head, ["-" * width for width in widths], *body)
    ]
    if len(columns) > MOST_COLUMNS:
        lines.append(f"The first {MOST_COLUMNS} of {len(columns)} columns.")
    return "\n".join(line.rstrip() for line in lines)


def _width(text: str) -> int:
    return sum(2 if east_asian_width(character) in "WF" else 1 for character in text)
