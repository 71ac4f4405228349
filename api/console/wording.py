"""Values in words, and the addresses of things."""

from datetime import datetime
from urllib.parse import quote
from zoneinfo import ZoneInfo


def instant(time: str | datetime) -> datetime:
    return datetime.fromisoformat(time) if isinstance(time, str) else time


def local(time: str | datetime, zone: str, pattern: str) -> str:
    return instant(time).astimezone(ZoneInfo(zone)).strftime(pattern)


def duration(seconds: float) -> str:
    if seconds < 1:
        return f"{max(seconds, 0) * 1000:.0f} ms"
    if seconds < 60:
        return f"{seconds:.1f} s"
    minutes, rest = divmod(int(seconds), 60)
    return f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def took(start: str | None, end: str | None, now: datetime) -> str:
    return duration((instant(end or now) - instant(start)).total_seconds()) if start else ""


def words(name: object) -> str:
    return str(name).removeprefix("flowledger.").replace("_", " ")


def address(home: str, things: str, name: str) -> str:
    """The URL of a thing's page. A `project:name` leads into that other project."""
    other, _, own = name.rpartition(":")
    return f"{'/p/' + quote(other) if other else home}/{things}/{quote(own)}"
