"""Values at the edges of each type, and ends of a sync that are filled and read past Flowledger."""

import csv
import io
import json
import re
import struct
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from itertools import count

import pyarrow as pa
import pyarrow.parquet as pq

from tests.task_types.warehouse import execute

ENGINES = ("postgresql", "mysql", "sqlite", "duckdb", "trino")
FORMATS = ("csv", "jsonl", "parquet")
NEPAL = timezone(timedelta(hours=5, minutes=45))
INFINITY = float("inf")

_numbers = count()

# By the names that `types` takes: the type in each of ENGINES, and in Parquet.
NATIVE = {
    "text": ("text", "longtext", "text", "varchar", "varchar", pa.string()),
    "integer": ("bigint", "bigint", "integer", "bigint", "bigint", pa.int64()),
    "decimal(38,9)": (*["decimal(38,9)"] * 2, "text", *["decimal(38,9)"] * 2, pa.decimal128(38, 9)),
    "float": ("float8", "double", "real", "double", "double", pa.float64()),
    "boolean": (*["boolean"] * 5, pa.bool_()),
    "date": (*["date"] * 5, pa.date32()),
    "time": ("time", "time(6)", "time", "time", "time(6)", pa.time64("us")),
    "timestamp": (
        "timestamp",
        "datetime(6)",
        "text",
        "timestamp",
        "timestamp(6)",
        pa.timestamp("us"),
    ),
    "timestamptz": (
        "timestamptz",
        "timestamp(6) null",
        "text",
        "timestamptz",
        "timestamp(6) with time zone",
        pa.timestamp("us", "Asia/Kathmandu"),
    ),
    "json": ("jsonb", "json", "text", "json", "varchar", pa.string()),
    "binary": ("bytea", "longblob", "blob", "blob", "varbinary", pa.binary()),
}

# Every end holds these.
ORDINARY = {
    "text": [
        "",
        " ",
        "00501",
        "a ",
        "NULL",
        "\\N",
        "\\.",
        "\\x41",
        '"',
        "a,\t;'\r\n%s:x",
        "é😀\ufeff",
    ],
    "integer": [0, -1, 2**31, 2**53 + 1, 2**63 - 1, -(2**63)],
    "decimal(38,9)": [*map(Decimal, ["0", "-0.000000001", "0.1", "9" * 29 + "." + "9" * 9])],
    "float": [
        0.1,
        0.1 + 0.2,
        1234567.0,
        1e16,
        1e23,
        2.2250738585072014e-308,
        -1.7976931348623157e308,
    ],
    "boolean": [True, False],
    "date": [date.min, date(1582, 10, 15), date(1969, 12, 31), date(2024, 2, 29), date.max],
    "time": [time.min, time(0, 0, 0, 1), time(12, 30), time.max],
    "timestamp": [
        datetime.fromisoformat(each)
        for each in (
            "0001-01-01",
            "1969-12-31 23:59:59.999999",
            "2024-03-31 02:30",
            "9999-12-31 23:59:59.999999",
        )
    ],
    "timestamptz": [
        datetime(1970, 1, 1, 0, 0, 1, tzinfo=UTC),
        datetime(2024, 10, 27, 6, 15, 0, 1, NEPAL),
        datetime(2038, 1, 19, 3, 14, 7, 999_999, UTC),
    ],
    "json": ['{"a": [1.10, null, "é\\n"]}', f"[{2**70}]", "{}"],
    "binary": [b"", b"\0", b"cafe", b"\\x41", bytes(range(256))],
}

# Some end does not.
EXTREME = {
    "text": ["\0", "abc  ", "1e5", "A"],
    "integer": [3, 24, 128],
    "decimal(38,9)": [Decimal("1.005"), Decimal("1234567890123456.7")],
    "float": [INFINITY, -INFINITY, float("nan"), 5e-324, 16777217.0, 1.005],
    "timestamptz": [datetime(1850, 1, 1, tzinfo=UTC), datetime(9999, 12, 30, tzinfo=UTC)],
    "binary": [b"ab"],
}

# Columns that hold only some of a type's values, in each of ENGINES that can be written.
NARROW = {
    "text": (
        "varchar(3)",
        "varchar(3)|char(4)|enum('1','a')|text charset latin1",
        "string|datetime",
        "enum('a')",
    ),
    "integer": (
        "smallint|float4|float8|numeric(5,-1)",
        "tinyint(1)|year|float|int zerofill",
        "real|numeric",
        "utinyint|float|double|uhugeint",
    ),
    "decimal(38,9)": (
        "numeric(9,2)|numeric(99,2)|int|float8",
        "decimal(9,2) zerofill|double(20,2)|int",
        "decimal(30,2)|real|int",
        "decimal(9,2)|double|bignum",
    ),
    "float": (
        "float4|numeric|numeric(30,2)|bigint|text",
        "float|float(9,2)|decimal(30,2)|text",
        "text|numeric",
        "float|decimal(30,2)|text",
    ),
    "time": ("time(0)|time(3)", "time|time(3)", "text", "text"),
    "timestamp": (
        "timestamp(0)|date",
        "datetime|datetime(3)|date",
        "date|datetime",
        "timestamp_s|timestamp_ms|timestamp_ns|date",
    ),
    "timestamptz": ("timestamptz(3)|text", "timestamp null|text", "text", "text"),
    "binary": ("bytea", "binary(4)|varbinary(2)", "blob", "blob"),
}


def random_value(type, chance):
    moment = datetime(1971, 1, 1, tzinfo=UTC) + timedelta(microseconds=chance.randrange(2 * 10**15))
    return {
        "text": "".join(chance.choices("aA é\"',;\t\r\n\\0.-销", k=chance.randrange(9))),
        "integer": chance.randrange(-(2**63), 2**63),
        "decimal(38,9)": Decimal(f"{chance.randrange(-(10**37), 10**37)}e-9"),
        "float": chance.uniform(-1, 1) * 10 ** chance.randrange(-20, 20),
        "boolean": chance.random() < 0.5,
        "date": moment.date(),
        "time": moment.time(),
        "timestamp": moment.replace(tzinfo=None),
        "timestamptz": moment,
        "json": json.dumps([chance.random()]),
        "binary": chance.randbytes(chance.randrange(9)),
    }[type]


def meaning(value, type):
    """What two ends that hold the same value agree on, however each keeps it."""
    if value is None:
        return None
    if type == "float":
        return repr(float(value))
    if type in ("integer", "decimal(38,9)"):
        return Decimal(repr(value) if isinstance(value, float) else value)
    if type == "json":
        return json.loads(value, parse_float=Decimal) if isinstance(value, str) else value
    if type == "boolean":
        return {"true": 1, "t": 1, "1": 1, "false": 0, "f": 0, "0": 0}[str(value).lower()]
    if type == "binary":
        return bytes.fromhex(value.removeprefix("\\x")) if isinstance(value, str) else value
    if type == "time":
        return time.fromisoformat(str(value) if str(value)[1] != ":" else f"0{value}")
    return value if type == "text" else datetime.fromisoformat(str(value))


def shortest_single(value):
    """With the fewest digits that tell it from any other float of 32 bits."""
    rounded = (float(f"{value:.{digits}e}") for digits in range(9))
    return next(each for each in rounded if struct.pack("f", each) == struct.pack("f", value))


def _text(value):
    return "\\x" + value.hex() if isinstance(value, bytes) else str(value)


class Table:
    def __init__(self, engine, url):
        self.engine, self.url, self.name = engine, url, f"t{next(_numbers)}"
        self.end = {"source": engine, "table": self.name}

    def create(self, natives):
        columns = ", ".join(f"{name} {native}" for name, native in natives.items())
        execute(self.url, f"create table {self.name} ({columns})")

    def fill(self, types, rows):
        natives = {name: NATIVE[type][ENGINES.index(self.engine)] for name, type in types.items()}
        self.create(natives)
        listed = (", ".join(map(self._literal, row, natives.values())) for row in rows)
        self._execute(f"insert into {self.name} values ({'), ('.join(listed)})")

    def read(self, types):
        listed = ", ".join(self._selected(name, type) for name, type in types.items())
        return self._execute(f"select {listed} from {self.name}")

    def _execute(self, sql):
        utc = "set statement time_zone = '+00:00' for " * (self.engine == "mysql")
        return execute(self.url, utc + sql)

    def _literal(self, value, native):
        if value is None:
            return "null"
        if isinstance(value, bytes):
            written = {"postgresql": "'\\x{}'", "duckdb": "unhex('{}')"}.get(self.engine, "x'{}'")
            return written.format(value.hex())
        if isinstance(value, bool):
            return str(value)
        text = str(value).replace("'", "''")
        if self.engine == "mysql":
            is_instant = getattr(value, "tzinfo", None)
            text = str(value.astimezone(UTC))[:-6] if is_instant else text.replace("\\", "\\\\")
        if self.engine == "sqlite" and isinstance(value, float):  # it misreads the last digit
            whole, power = value.as_integer_ratio()
            spare = max(whole.bit_length() - 53, 0)
            return f"{whole >> spare} * pow(2.0, {spare - power.bit_length() + 1})"
        return f"cast('{text}' as {native})" if self.engine == "trino" else f"'{text}'"

    def _selected(self, name, type):
        if type == "timestamptz" and self.engine == "mysql":
            return f"if({name} like '%Z' or {name} like '%+%', {name}, concat({name}, 'Z'))"
        as_text = type in ("json", "timestamptz") and self.engine in ("postgresql", "duckdb")
        return f"cast({name} as text)" if as_text else name


class File:
    def __init__(self, format, folder):
        self.engine, self.path = format, folder / f"f{next(_numbers)}.{format}"
        self.end = {"file": str(self.path)}

    def fill(self, types, rows):
        if self.engine == "parquet":
            schema = pa.schema((name, NATIVE[type][-1]) for name, type in types.items())
            return pq.write_table(
                pa.table([*map(list, zip(*rows, strict=True))], schema), self.path
            )
        if self.engine == "csv":
            quoted = [
                ["" if x is None else '"{}"'.format(_text(x).replace('"', '""')) for x in row]
                for row in rows
            ]
            lines = map(",".join, [types, *quoted])
        else:
            lines = (json.dumps(dict(zip(types, row, strict=True)), default=_text) for row in rows)
        return self.path.write_text("\n".join(lines), newline="")

    def read(self, types):
        if self.engine == "parquet":
            return [tuple(row.values()) for row in pq.read_table(self.path).to_pylist()]
        with self.path.open(newline="") as lines:
            if self.engine == "jsonl":
                return [tuple(json.loads(line, parse_float=Decimal).values()) for line in lines]
            # The csv module cannot tell no value from an empty text, so the first gets a mark.
            marked = re.sub(
                r'("[^"]*")|(?<=[,\n])(?=,)|(?<=,)(?=\n)', lambda x: x[1] or "∅", lines.read()
            )
            _, *rows = csv.reader(io.StringIO(marked, newline=""))
            return [tuple(None if x == "∅" else x for x in row) for row in rows]
