import re
from base64 import b64decode
from collections.abc import Callable
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any
from zoneinfo import ZoneInfo

from domain.task_types.columns import TEXT, ColumnType, column_type
from infra.task_types.sync.engines.store import Store
from infra.task_types.sync.rows import Rows, spooled
from infra.worker.running import Failed

Reader = Callable[[Any], object]

_FINE = re.compile(r"time(stamp)?\(([7-9]|1\d)\)")


class Trino(Store):
    """Values are taken as the server wrote them, since its client rounds times to microseconds."""

    def natives(self, table: str) -> dict[str, str]:
        return {name: type for name, type, *_ in self.execute(f"DESCRIBE {self.table(table)}")}

    def read(self, query: str, values: dict[str, str]) -> Rows:
        self.raw.legacy_primitive_types = True
        result = self.execute(query, values)
        cursor: Any = result.cursor
        columns = cursor._query.columns  # `description` has a nested type only as text
        readers = [_reader(column["typeSignature"]) for column in columns]
        rows = (
            [read(value) for read, value in zip(readers, row, strict=True)]
            for row in result.yield_per(500)
        )
        found = spooled(list(result.keys()), rows)
        return found._replace(types=[_type_of(column["type"]) for column in columns])


def _type_of(native: str) -> ColumnType:
    if native.startswith(("array", "map", "row")):
        return ColumnType("json")
    if _FINE.match(native):  # no target has such a type
        return TEXT
    if native.startswith("timestamp") and native.endswith("with time zone"):
        return ColumnType("timestamptz")
    return column_type(native) or TEXT


def _reader(signature: dict[str, Any]) -> Reader:
    read = _nested(signature) or _READERS.get(signature["rawType"], lambda value: value)
    return lambda value: None if value is None else read(value)


def _nested(signature: dict[str, Any]) -> Reader | None:
    parts = [argument["value"] for argument in signature["arguments"]]
    match signature["rawType"]:
        case "array":
            item = _reader(parts[0])
            return lambda items: list(map(item, items))
        case "map":
            key, item = map(_reader, parts)
            return lambda items: {key(name): item(items[name]) for name in items}
        case "row":
            fields = [_reader(part["typeSignature"]) for part in parts]
            return lambda items: [read(each) for read, each in zip(fields, items, strict=True)]
    return None


def _if_it_fits(parse: Reader) -> Reader:
    def read(text: str) -> object:
        return text if re.search(r"^[-+]|^0000|\.\d{7}", text) else parse(text)

    return read


def _instant(text: str) -> object:
    local, _, zone = text.rpartition(" ")
    if local.startswith(("-", "+", "0000")):
        return text
    if not zone.startswith(("-", "+")):
        moment = datetime.fromisoformat(local).replace(tzinfo=ZoneInfo(zone))
        if moment.utcoffset() != moment.replace(fold=1).utcoffset():
            raise Failed(
                f"Trino gave a time that comes twice in {zone}, and does not say which it is. "
                "Select its column AT TIME ZONE 'UTC'.",
                f"The value is {text!r}.",
            )
        zone = moment.isoformat(timespec="seconds")[len("2013-01-31T00:00:00") :]
    return _if_it_fits(datetime.fromisoformat)(local + zone)


_READERS: dict[str, Reader] = {
    **dict.fromkeys(["real", "double"], float),
    "decimal": Decimal,
    "varbinary": b64decode,
    "date": _if_it_fits(date.fromisoformat),
    "time": _if_it_fits(time.fromisoformat),
    "timestamp": _if_it_fits(datetime.fromisoformat),
    "timestamp with time zone": _instant,
}
