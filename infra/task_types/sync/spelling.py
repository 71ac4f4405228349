"""One value as people write it, spelled the standard way. A ValueError says why it cannot be."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime
from decimal import Decimal
from time import strptime
from zoneinfo import ZoneInfo

from domain.task_types.columns import ColumnType

OR_MISSING = "If it stands for no value, list it as `missing` in `from`."
OR_ROUNDED = "Make the column wider, or let the target round it: give it `text` in `types`."
ZERO_DATE = r"^0000-00-00( 00:00(:00(\.0+)?)?)?$"

_NUMBER = re.compile(r"-?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,6})?")
_NOT_FINITE = re.compile(r"nan|-?inf(inity)?", re.IGNORECASE)
_THOUSANDS = r"[-+]?[1-9]\d{{0,2}}([{0}]\d{{3}})+"
_WORDS = {
    **dict.fromkeys(["true", "t", "yes", "y", "1"], True),
    **dict.fromkeys(["false", "f", "no", "n", "0"], False),
}
_YEAR_FIRST = re.compile(r"(\d{4})([-/.]?)(\d\d)\2(\d\d)|(\d{4})[-/.年](\d\d?)[-/.月](\d\d?)日?")
_MONTH_BY_NAME = re.compile(r"(?:\d\d?[-/ .]+[a-z]{3,9}|[a-z]{3,9}[-/ .]+\d\d?)[-/ .,]+\d{4}", re.I)
_CLOCK = re.compile(r"(-?\d{1,3})(:[0-5]\d)(?:(:[0-5]\d)([.,]\d+)?)? ?([ap]m)?", re.IGNORECASE)
_AFTER_THE_DAY = re.compile(r"(?:[Tt]|,? +)(.+?) ?(Z|z|UTC|GMT|[-+]\d\d[\d:]*)?")


def number(text: str, type: ColumnType, mark: str | None, point_may_group: bool) -> str:
    """`mark` comes before a fraction."""
    plain = _ungrouped(text, mark, point_may_group).removeprefix("+").replace("\N{MINUS SIGN}", "-")
    if _NOT_FINITE.fullmatch(plain) and type.kind != "integer" and not type.precision:
        return str(Decimal(plain))
    if not _NUMBER.fullmatch(plain):
        hint = (
            "Write it with no unit, and its sign first." if re.search(r"\d", text) else OR_MISSING
        )
        raise ValueError(f"is no {type}. {hint}")
    value = Decimal(plain)
    if type.kind == "integer":
        if value != value.to_integral_value() or not -(2**63) <= value < 2**63:
            raise ValueError("is no integer of 64 bits. Give its column a wider type.")
        return str(int(value))
    if not type.precision:
        return str(value) if "e" in plain.lower() else f"{value:f}"
    is_too_great = value and value.adjusted() >= type.precision - type.scale
    if is_too_great or Decimal(fitted := f"{value:.{type.scale}f}") != value:
        raise ValueError(f"would lose digits as a {type}. {OR_ROUNDED}")
    return fitted


def _ungrouped(text: str, mark: str | None, point_may_group: bool) -> str:
    if mark is None:
        if re.fullmatch(_THOUSANDS.format(",." if point_may_group else ","), text):
            raise ValueError(
                "could be a fraction or have thousands. In `from`, give the mark that comes "
                'before a fraction: `decimal: "."` or `decimal: ","`.'
            )
        mark = "," if text.rfind(",") > text.rfind(".") else "."
    whole, has_fraction, fraction = text.partition(mark)
    grouping = "." if mark == "," else ","
    if re.fullmatch(_THOUSANDS.format(f"{grouping} '\u2019\N{NO-BREAK SPACE}\u202f"), whole):
        whole = re.sub(r"[^-+\d]", "", whole)
    elif grouping in whole:
        raise ValueError(f"is no number with {mark!r} before its fraction.")
    return f"{whole}.{fraction}" if has_fraction else whole


def truth(text: str) -> bool | None:
    return _WORDS.get(text.lower())


def clock(text: str) -> str:
    """The hours may pass a day's, as MySQL's do."""
    found = _CLOCK.fullmatch(text)
    if not found or (found[5] and not 1 <= int(found[1]) <= 12):
        raise ValueError(f"is no time of day without an offset, as 23:59:59 is. {OR_MISSING}")
    hours, minutes, seconds, fraction, half = found.groups("")
    if half:
        hours = str(int(hours) % 12 + 12 * (half.lower() == "pm"))
    return f"{hours:0>2}{minutes}{seconds or ':00'}{fraction.replace(',', '.')}"


def moment(text: str, type: ColumnType, pattern: str | None, zone: ZoneInfo | None) -> str:
    """`pattern` is for strptime, and `zone` is that of times without an offset."""
    if re.search(r":\d\d[.,]\d{6}0*[1-9]", text):
        raise ValueError("is finer than a microsecond. Keep it as text, in `types`.")
    if (found := _parsed(text, pattern)) is None:
        raise ValueError(f"is no {type}. {_advice(text, type)}")
    if type.kind == "date":
        if found.tzinfo or found.time() != found.time().min:
            raise ValueError("has a time of day, which a date would lose.")
        return found.date().isoformat()
    if bool(found.tzinfo) == (type.kind == "timestamptz"):
        offset = found.utcoffset()  # old ones have seconds, which few engines read
        return (found.astimezone(UTC) if offset and offset.seconds % 60 else found).isoformat(" ")
    if zone is None:
        raise ValueError(
            f"has {'an' if found.tzinfo else 'no'} offset, unlike its column. "
            "Give `timezone`: that of the times without one."
        )
    if found.tzinfo:
        return found.astimezone(zone).replace(tzinfo=None).isoformat(" ")
    early, late = (found.replace(tzinfo=zone, fold=fold) for fold in (0, 1))
    if early.utcoffset() != late.utcoffset():
        raise ValueError(f"comes twice or never in {zone}, since the clocks change.")
    return early.astimezone(UTC).isoformat(" ")


def _parsed(text: str, pattern: str | None) -> datetime | None:
    if pattern:
        with suppress(ValueError):
            return datetime.strptime(text, pattern)  # noqa: DTZ007
        if pattern.lower().startswith("%y"):  # then it may put the day before the month
            return None
    with suppress(ValueError):
        day, rest = _day_of(text)
        if not rest:
            return datetime.fromisoformat(day)
        if found := _AFTER_THE_DAY.fullmatch(rest):
            time = found[1] if re.fullmatch(r"(\d\d){1,3}", found[1]) else clock(found[1])
            offset = "Z" if (found[2] or "").isalpha() else found[2] or ""
            return datetime.fromisoformat(f"{day}T{time}{offset}")
    return None


def _day_of(text: str) -> tuple[str, str]:
    """Only spellings that mean the same day everywhere. Also what follows it."""
    if found := _YEAR_FIRST.match(text):
        year, month, day = filter(None, found.group(1, 3, 4, 5, 6, 7))
        return f"{year}-{month:0>2}-{day:0>2}", text[found.end() :]
    if found := _MONTH_BY_NAME.match(text):
        parts = sorted(re.findall(r"\w+", found[0]), key=lambda part: (part.isalpha(), len(part)))
        named = strptime(" ".join(parts), "%d %Y %B" if parts[2][3:] else "%d %Y %b")
        return date(*named[:3]).isoformat(), text[found.end() :]
    raise ValueError


def _advice(text: str, type: ColumnType) -> str:
    if re.match(ZERO_DATE, text):
        return (
            'MySQL writes such zeros for no date. To make them null, give `missing: "0000-00-00"`.'
        )
    if not re.match(r"\d\d?\D|[a-z]+\W+\d", text, re.IGNORECASE):
        return f"{OR_MISSING} `text` in `types` hands it over as it is."
    option = "date_format" if type.kind == "date" else "timestamp_format"
    return f"Unless its year comes first, `from` needs its `{option}`, as in %d/%m/%Y."
