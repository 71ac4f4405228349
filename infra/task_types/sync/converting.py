"""Making sure that each text means one value of its column's type, in the standard spelling."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from zoneinfo import ZoneInfo

import orjson
import pyarrow as pa
import pyarrow.compute as pc

from domain.task_types.columns import TEXT, ColumnType, Kind
from domain.task_types.sync import Origin
from infra.task_types.sync import spelling
from infra.task_types.sync.engines.store import NUMBERS, TIMES
from infra.task_types.sync.limits import DOUBLE
from infra.task_types.sync.rows import Array, Batch, Rows, may_contain, refusal, typed, without
from infra.worker.running import Failed

_DAY = r"(?:[1-9]\d\d\d|0[1-9]\d\d)-\d\d-\d\d"
# What every engine reads alike. Arrow alone would take 0x10 for 16, and wrap a long decimal round.
_STANDARD: dict[Kind, str] = {
    "decimal": r"-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d{1,6})?",
    "float": r"-?((0|[1-9]\d*)(\.\d+)?([eE][-+]?\d{1,6})?|inf|Infinity)|nan|NaN",
    "boolean": r"(?i:true|false|0|1)",
    "date": _DAY,
    "time": r"\d\d:[0-5]\d(:[0-5]\d(\.\d+)?)?",
    "timestamp": rf"{_DAY}([ T]\d\d:[\d:.]+)?",
    "timestamptz": rf"{_DAY}[ T]\d\d:[-+\d:.Z]+",
    "binary": r"\\x([[:xdigit:]]{2})*",
}


@dataclass(frozen=True)
class Converter:
    origin: Origin
    zone: ZoneInfo | None
    comma_is_likely: bool
    oddities: str | None = None
    """Those of the engine that is on both sides, if one is. The cursor may have none."""
    cursor: str = ""
    is_regular: bool = False
    """As `Rows` has it."""

    def batches(self, rows: Rows, found: Sequence[ColumnType]) -> Iterator[Batch]:
        """`found` are the types that the origin gave them."""
        done = 0
        for batch in rows.batches:
            columns = zip(rows.names, found, rows.types, batch, strict=True)
            yield [self._column(*column, done) for column in columns]
            done += len(batch[0])

    def _column(
        self, name: str, found: ColumnType, type: ColumnType, texts: Array, done: int
    ) -> Array:
        texts = self._without_missing(texts)
        if type == TEXT:
            return texts
        may_be_odd = found.kind == type.kind and type.kind in ("decimal", *TIMES)
        if self._is_standard(texts, found, type):
            result = texts
        elif self.oddities and may_be_odd and name.casefold() != self.cursor:
            is_odd = pc.match_substring_regex(texts, self.oddities)
            rest = self._respelled(name, found, type, pc.if_else(is_odd, None, texts), done)
            result = pc.if_else(is_odd, texts, rest)
        else:
            result = self._respelled(name, found, type, texts, done)
        if type.kind == "float" and found.kind != "float":
            DOUBLE.require(name, result, done)
        return result

    def _without_missing(self, texts: Array) -> Array:
        if "0000-00-00" in self.origin.missing:
            texts = pc.replace_substring_regex(texts, spelling.ZERO_DATE, "0000-00-00")
        return without(self.origin.missing, texts) if self.origin.missing else texts

    def _is_standard(self, texts: Array, found: ColumnType, type: ColumnType) -> bool:
        if type.kind == "json" or found.bits is not None or type.bits is not None:
            return False
        if type.kind == "binary" and found.kind not in ("text", "binary"):
            return False
        if found == TEXT and self._format_of(type):
            return False
        may_group = found == TEXT and type.kind in NUMBERS and self._point_may_group
        if may_group and pc.any(pc.match_substring(texts, ".")).as_py():
            return False
        is_plain = self.is_regular and found == type and _is_ordinary(texts, type)
        if not (is_plain or _all_match(texts, type)):
            return False
        try:
            if type.kind in ("integer", *TIMES):
                typed(texts, type)
        except ValueError:
            return False
        return True

    @property
    def _point_may_group(self) -> bool:
        return self.origin.decimal == "," or (self.comma_is_likely and not self.origin.decimal)

    def _format_of(self, type: ColumnType) -> str | None:
        if type.kind not in TIMES:
            return None
        return self.origin.date_format if type.kind == "date" else self.origin.timestamp_format

    def _respelled(
        self, name: str, found: ColumnType, type: ColumnType, texts: Array, done: int
    ) -> Array:
        def refused(text: str, cause: str) -> Failed:
            return refusal(done + pc.index(texts, text).as_py() + 1, name, text, cause)

        result, distinct = [], texts.dictionary_encode()  # in the order in which they come
        for text in distinct.dictionary.to_pylist():
            try:
                is_blank = not text or text.isspace()
                result.append(None if is_blank else self._value(text, found, type))
            except ValueError as error:
                raise refused(text, str(error)) from None
            except OverflowError:
                raise refused(text, "is outside the years 1 to 9999.") from None
        return pa.array(result, pa.string()).take(distinct.indices)

    def _value(self, text: str, found: ColumnType, type: ColumnType) -> str:
        if type.kind == "json":
            return _json(text)
        text = text.strip()
        if type.bits is not None:
            return _bits(text, found, type.bits)
        if type.kind in NUMBERS:
            return self._number(text, found, type)
        if type.kind in TIMES:
            pattern = self._format_of(type) if found.kind not in TIMES else None
            return spelling.moment(text, type, pattern, self.zone)
        if type.kind == "time":
            return spelling.clock(text)
        if type.kind == "boolean" and (truth := spelling.truth(text)) is not None:
            return str(truth).lower()
        if type.kind == "binary" and found.kind in ("text", "binary") and found.bits is None:
            try:
                return "\\x" + bytes.fromhex(text.removeprefix("\\x")).hex()
            except ValueError:
                raise ValueError("is no binary, which is written in hexadecimal.") from None
        raise ValueError(f"is no {type}. {spelling.OR_MISSING}")

    def _number(self, text: str, found: ColumnType, type: ColumnType) -> str:
        if found.bits is not None:
            text = str(int(text, 2))
        elif (type.is_flag or found.kind == "boolean") and spelling.truth(text) is not None:
            text = "1" if spelling.truth(text) else "0"
        mark = self.origin.decimal if found == TEXT else "."
        return spelling.number(text, type, mark, self.comma_is_likely)


def _is_ordinary(texts: Array, type: ColumnType) -> bool:
    """Whether regular texts are known to be standard. A cast finds the other odd times."""
    if type.kind in TIMES:
        return (pc.min(texts).as_py() or "0100") >= "0100"
    if type.kind == "decimal":
        return not may_contain(texts, b"N", b"I")
    return type.kind in ("float", "time", "binary")


def _all_match(texts: Array, type: ColumnType) -> bool:
    if type.kind == "integer":  # Arrow's cast checks the rest
        return not may_contain(texts, b"x", b"X")
    is_match = pc.match_substring_regex(texts, f"^(?:{_standard(type)})$")
    return bool(pc.all(is_match, min_count=0).as_py())


def _standard(type: ColumnType) -> str:
    if not type.precision:
        return _STANDARD[type.kind]
    whole = type.precision - type.scale
    before = rf"(0|[1-9]\d{{0,{whole - 1}}})" if whole else "0"
    return rf"-?{before}" + rf"(\.\d{{1,{type.scale}}})?" * bool(type.scale)


def _json(text: str) -> str:
    try:
        orjson.loads(text)
    except ValueError:
        raise ValueError(f"is no json. {spelling.OR_MISSING}") from None
    return text


def _bits(text: str, found: ColumnType, width: int) -> str:
    if found.kind == "boolean":
        text = "1" if spelling.truth(text) else "0"
    if found.kind in ("boolean", "integer", "decimal") and text.isdecimal():
        return f"{int(text):b}".zfill(width)
    if found.kind == "text" and re.fullmatch("[01]+", text):
        return text
    raise ValueError(f"is neither a string of bits nor a whole number. {spelling.OR_MISSING}")
