"""The limits of what is inside an array or a struct, which travels as one text."""

import csv
import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress

import pyarrow as pa

from domain.task_types.columns import ColumnType, Kind
from infra.task_types.sync.limits import DOUBLE, Limit, chained, places
from infra.task_types.sync.rows import Array

Parts = Callable[[str], list[str]]

_DAY, _CLOCK = r"\d{4,}-\d\d-\d\d", r"[ T][\d:.]+"
_TIMES: dict[Kind, tuple[str, str]] = {
    "date": (_DAY, "2026-03-04"),
    "timestamp": (rf"{_DAY}({_CLOCK})?", "2026-03-04 10:00:00"),
    "timestamptz": (rf"{_DAY}{_CLOCK}(Z|[-+][\d:]+)", "2026-03-04 10:00:00+01:00"),
}
_IN_AN_ARRAY = re.compile(r'"((?:[^"\\]|\\.)*)"|([^{},"\s][^{},"]*)', re.DOTALL)


def inside(parts: Parts, type: ColumnType, own: Limit | None) -> Limit | None:
    """For a value whose `parts` are of this type, and have their `own` limit as a column would."""
    limits = [own, _of_type(type)]
    return chained(_lifted(each, parts) for limit in limits if limit for each in limit.links())


def in_array(text: str) -> list[str]:
    """As PostgreSQL writes it, in any number of dimensions."""
    return [
        bare.strip() or re.sub(r"\\(.)", r"\1", quoted)
        for quoted, bare in _IN_AN_ARRAY.findall(text[max(text.find("{"), 0) :])
        if bare.strip().upper() != "NULL"
    ]


def in_record(place: int) -> Parts:
    """As PostgreSQL writes it."""

    def parts(text: str) -> list[str]:
        fields = next(csv.reader([text.strip()[1:-1]], escapechar="\\"))
        return list(filter(None, fields[place : place + 1]))

    return parts


def in_json(key: str | None = None) -> Parts:
    """With no `key`, all the values of an array or an object."""

    def parts(text: str) -> list[str]:
        found = json.loads(text, parse_float=str, parse_int=str)
        if isinstance(found, dict):
            found = [value for name, value in found.items() if key in (None, name.lower())]
        values = found if isinstance(found, list) else []
        return [x if isinstance(x, str) else json.dumps(x) for x in values if x is not None]

    return parts


def _of_type(type: ColumnType) -> Limit | None:
    """What `Converter` sees to for a column."""
    if type.kind in _TIMES:
        pattern, example = _TIMES[type.kind]
        is_plain = re.compile(rf"{pattern}( BC)?|-?infinity").fullmatch
        return Limit(
            f"is not written as {example} is, so the target would guess at it or cut it.",
            "",
            lambda texts: (text for text in texts.to_pylist() if not is_plain(text)),
        )
    if type.kind == "integer" or type.precision:
        return places(type.scale)
    return DOUBLE if type.kind == "float" else None


def _lifted(limit: Limit, parts: Parts) -> Limit:
    def altered(texts: Array) -> Iterator[str]:
        with suppress(ValueError, csv.Error):  # the engine refuses what is malformed
            wholes = {part: text for text in texts.to_pylist()[::-1] for part in parts(text)}
            for part in limit.breaches(pa.array(list(wholes), pa.string())):
                yield wholes[part]

    cause = "has a part that " + limit.cause.removeprefix("has a part that ")
    is_anchored = re.search("[$^]", limit.suspects)
    return Limit(cause, "" if is_anchored else limit.suspects, altered, can_be_waived=True)
