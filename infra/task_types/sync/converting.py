"""Making sure that text means one value of its column's type, and spelling it the standard way."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import orjson
import pyarrow as pa
import pyarrow.compute as pc

from domain.task_types.columns import ColumnType
from domain.task_types.sync import Origin
from infra.task_types.sync.rows import Array, Batch, Rows, refusal, typed, without

_NUMBER = r"^(-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?|NaN|-?Infinity)$"
_THOUSANDS = r"[-+]?[1-9]\d{{0,2}}([{0}]\d{{3}})+"
_WORDS = {
    **dict.fromkeys(["true", "t", "yes", "y", "1"], "true"),
    **dict.fromkeys(["false", "f", "no", "n", "0"], "false"),
}


@dataclass(frozen=True)
class Converter:
    origin: Origin
    zone: ZoneInfo | None
    comma_is_likely: bool

    def batches(self, rows: Rows) -> Iterator[Batch]:
        done = 0
        for batch in rows.batches:
            columns = zip(rows.names, rows.types, batch, strict=True)
            yield [self._column(name, type, texts, done) for name, type, texts in columns]
            done += len(batch[0])

    def _column(self, name: str, type: ColumnType, texts: Array, done: int) -> Array:
        if self.origin.missing:
            texts = without(self.origin.missing, texts)
        if type.kind in ("text", "time") or self._is_standard(texts, type):
            return texts
        respelled = []
        for text in texts.to_pylist():
            try:
                respelled.append(self._respelled(text.strip(), type) if text else None)
            except ValueError as error:
                row = done + len(respelled) + 1
                raise refusal(row, name, text, str(error)) from None
        result = pa.array(respelled, pa.string())
        if not _fits(result, type):
            place = next(n for n in range(len(result)) if not _fits(result[n : n + 1], type))
            cause = f"is no {type}, or would lose digits as one. {_hint(type)}"
            raise refusal(done + place + 1, name, texts[place].as_py(), cause)
        return result

    def _is_standard(self, texts: Array, type: ColumnType) -> bool:
        if type.kind in ("decimal", "float") and self._point_may_group:
            return not pc.any(pc.match_substring(texts, ".")).as_py() and _fits(texts, type)
        has_format = type.kind.startswith(("date", "timestamp")) and self._format_of(type)
        return not has_format and _fits(texts, type)

    @property
    def _point_may_group(self) -> bool:
        return self.origin.decimal == "," or (self.comma_is_likely and not self.origin.decimal)

    def _format_of(self, type: ColumnType) -> str | None:
        return self.origin.date_format if type.kind == "date" else self.origin.timestamp_format

    def _respelled(self, text: str, type: ColumnType) -> str | None:
        if not text:
            return None
        if type.kind in ("integer", "decimal", "float"):
            number = re.sub(r"^(-?)0*(?=\d)", r"\1", self._number(text).removeprefix("+"))
            if type.kind == "integer":
                return re.sub(r"\.0*$", "", number)
            return re.sub(r"^(-?)\.(?=\d)", r"\g<1>0.", number)
        if type.kind in ("date", "timestamp", "timestamptz"):
            return self._moment(text, type)
        return _WORDS.get(text.lower(), text) if type.kind == "boolean" else text

    def _number(self, text: str) -> str:
        mark = self.origin.decimal
        if mark is None:
            doubtful = ",." if self.comma_is_likely else ","
            if re.fullmatch(_THOUSANDS.format(doubtful), text):
                raise ValueError(
                    "could be a fraction or have thousands. In `from`, give the mark that comes "
                    'before a fraction: `decimal: "."` or `decimal: ","`.'
                )
            mark = "," if text.rfind(",") > text.rfind(".") else "."
        whole, has_fraction, fraction = text.partition(mark)
        grouping = "." if mark == "," else ","
        if re.fullmatch(_THOUSANDS.format(f"{grouping} '\N{NO-BREAK SPACE}\u202f"), whole):
            whole = re.sub(r"[^-+\d]", "", whole)
        elif grouping in whole:
            raise ValueError(f"is no number with {mark!r} before its fraction.")
        return f"{whole}.{fraction}" if has_fraction else whole

    def _moment(self, text: str, type: ColumnType) -> str:
        if re.search(r":\d\d[.,]\d{6}0*[1-9]", text):
            raise ValueError("is finer than a microsecond. Keep it as text, in `types`.")
        try:
            pattern = self._format_of(type)
            parse = datetime.strptime if pattern else lambda text, _: datetime.fromisoformat(text)
            moment = parse(text, pattern or "")
        except ValueError:
            raise ValueError(f"is no {type}. {_hint(type)}") from None
        if type.kind == "date":
            if moment.tzinfo or moment.time() != moment.time().min:
                raise ValueError("has a time of day, which a date would lose.")
            return moment.date().isoformat()
        if bool(moment.tzinfo) == (type.kind == "timestamptz"):
            return moment.isoformat(" ")
        if self.zone is None:
            raise ValueError(
                f"has {'an' if moment.tzinfo else 'no'} offset, unlike its column. "
                "Give `timezone`: that of the times without one."
            )
        if moment.tzinfo:
            return moment.astimezone(self.zone).replace(tzinfo=None).isoformat(" ")
        early, late = (moment.replace(tzinfo=self.zone, fold=fold) for fold in (0, 1))
        if early.utcoffset() != late.utcoffset():
            raise ValueError(f"comes twice or never in {self.zone}, since the clocks change.")
        return early.astimezone(UTC).isoformat(" ")


def _fits(texts: Array, type: ColumnType) -> bool:
    try:
        if type.kind == "json":
            for text in texts.drop_null().to_pylist():
                orjson.loads(text)
        typed(texts, type)
    except ValueError:
        return False
    if type.kind == "decimal":
        return bool(pc.all(pc.match_substring_regex(texts, _NUMBER), min_count=0).as_py())
    return True


def _hint(type: ColumnType) -> str:
    if type.kind in ("date", "timestamp", "timestamptz"):
        option = "date_format" if type.kind == "date" else "timestamp_format"
        return f"Unless it is written as 2013-01-31, `from` needs its `{option}`, as in %d/%m/%Y."
    return "If it stands for no value, list it as `missing` in `from`."
