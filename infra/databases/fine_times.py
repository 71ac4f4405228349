"""Where Trino's client and PyHive would round a time to Python's microseconds, it comes as text."""

import re
from collections.abc import Callable
from functools import cache, partial, partialmethod
from importlib import import_module
from typing import Any

_BEYOND_MICROSECONDS = re.compile(r"(?<=\.\d{6})\d+")


@cache
def keep_in_trino() -> None:
    mappers = import_module("trino.mapper")
    for name in ("Time", "TimeWithTimeZone", "Timestamp", "TimestampWithTimeZone"):
        mapper = getattr(mappers, f"{name}ValueMapper")
        mapper.map = partialmethod(_map, mapper.map)
    mappers.IntervalYearToMonthMapper.map = lambda _, text: text  # Python has no such span


@cache
def keep_in_hive() -> None:
    converters = import_module("pyhive.hive").TYPES_CONVERTER
    converters["TIMESTAMP_TYPE"] = partial(_exactly, converters["TIMESTAMP_TYPE"])


def _map(mapper: object, usual: Callable[..., Any], text: str | None) -> Any:
    return _exactly(partial(usual, mapper), text)


def _exactly(parse: Callable[[Any], Any], text: str | None) -> Any:
    rest = _BEYOND_MICROSECONDS.search(text or "")
    if not (text and rest and int(rest[0])):
        return parse(text)
    coarse = parse(_BEYOND_MICROSECONDS.sub("", text)).isoformat(timespec="microseconds")
    return re.sub(r"(?<=\.\d{6})", rest[0], coarse)
