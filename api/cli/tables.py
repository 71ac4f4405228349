"""Laying out answers for people. Nothing is cut or wrapped, so ids can be copied and grepped."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from api.cli.terminal import inert

Row = Mapping[str, Any]
Column = str | tuple[str, Callable[[Row], Any]]
"""A field's name, or a heading and how to get its value."""

WIDEST_ALIGNED = 60

_TIME = re.compile(r"(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d)\.\d+Z")


def cell(value: Any) -> str:
    """Any value, on one line."""
    if value is None:
        return ""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, Mapping):
        return ", ".join(f"{cell(k)}={_nested(v)}" for k, v in value.items() if v is not None)
    if isinstance(value, list | tuple):
        return ", ".join(map(_nested, value))
    if time := _TIME.fullmatch(text := str(value)):
        return f"{time[1]}Z"
    return inert(text).replace("\n", "\\n").replace("\t", "\\t")


def table(rows: Iterable[Row], *columns: Column) -> str:
    """A column that is empty in every row is left out."""
    if not (rows := list(rows)):
        return "There are none."
    filled = []
    for column in columns:
        name, values = (
            (column, [row.get(column) for row in rows])
            if isinstance(column, str)
            else (column[0], [column[1](row) for row in rows])
        )
        texts = ["" if value is False else cell(value) for value in values]
        if any(texts):
            filled.append(_aligned([name.replace("_", " ").upper(), *texts]))
    return "\n".join("  ".join(line).rstrip() for line in zip(*filled, strict=True))


def details(document: Row, indent: str = "") -> str:
    """Each field that has a value, with what is nested or has several lines indented below it."""
    lines = []
    for name, value in document.items():
        label, deeper = f"{indent}{cell(name)}:", indent + "  "
        if value in (None, "", [], {}):
            continue
        if isinstance(value, Mapping):
            lines += [label, details(value, deeper)]
        elif isinstance(value, list) and any(isinstance(item, Mapping) for item in value):
            lines += [label, *(f"{deeper}- {cell(item)}" for item in value)]
        elif isinstance(value, str) and "\n" in value:
            lines += [label, *(deeper + line for line in value.rstrip("\n").split("\n"))]
        else:
            lines.append(f"{label} {cell(value)}")
    return "\n".join(filter(None, lines))


def _nested(value: Any) -> str:
    return f"({cell(value)})" if isinstance(value, Mapping | list) else cell(value)


def _aligned(texts: list[str]) -> list[str]:
    widths = [_width(text) for text in texts]
    widest = min(max(widths), WIDEST_ALIGNED)
    return [text + " " * (widest - width) for text, width in zip(texts, widths, strict=True)]


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)
