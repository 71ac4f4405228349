"""Lengths of time as people write them: `30s`, `10m`, `1h30m`, `2d`, or a number of seconds."""

import re
from datetime import timedelta
from typing import Annotated

from pydantic import AfterValidator, PlainSerializer, PlainValidator, WithJsonSchema

LONGEST = timedelta(days=3660)

_MILLISECONDS = {"d": 86_400_000, "h": 3_600_000, "m": 60_000, "s": 1000, "ms": 1}
_OVERFLOW = timedelta.max.days * _MILLISECONDS["d"]
_PART = re.compile(r"(\d{1,12}(?:\.\d{1,6})?) ?(ms|[dhms]|$) ?")


def parse_duration(value: object) -> timedelta:
    return _within_limit(_read(value))


def _within_limit(duration: timedelta) -> timedelta:
    if duration > LONGEST:
        raise ValueError(f"A duration is at most {LONGEST.days}d.")
    return duration


def _read(value: object) -> timedelta:
    text = format_duration(value) if isinstance(value, timedelta) else str(value).strip().lower()
    parts = _PART.findall(text) if len(text) < 64 and not _PART.sub("", text) else []
    if not parts or (len(parts) > 1 and not parts[-1][1]):
        raise ValueError(f"{text[:64]!r} is not a duration. Write it like 30s, 10m, 1h30m or 2d.")
    milliseconds = round(sum(float(number) * _MILLISECONDS[unit or "s"] for number, unit in parts))
    return timedelta(milliseconds=min(milliseconds, _OVERFLOW))


def format_duration(duration: timedelta) -> str:
    rest, text = round(duration.total_seconds() * 1000), ""
    for unit, size in _MILLISECONDS.items():
        count, rest = divmod(rest, size)
        text += f"{count}{unit}" if count else ""
    return text or "0s"


Duration = Annotated[
    timedelta,
    PlainValidator(_read),
    AfterValidator(_within_limit),
    PlainSerializer(format_duration, when_used="json"),
    WithJsonSchema({"type": ["string", "number"], "examples": ["30s", "10m", "1h30m"]}),
]
