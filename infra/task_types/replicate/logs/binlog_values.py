"""A row's values in the binlog, spelled as a query would give them."""

import codecs
import re
import struct
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from ipaddress import IPv4Address, IPv6Address
from typing import NamedTuple
from uuid import UUID

import numpy as np
from pymysql.charset import charset_by_name  # type: ignore[import-untyped]

from infra.task_types.replicate.logs import binlog_json
from infra.task_types.replicate.logs.binlog_json import clock_of, decimal_at, moment_of
from infra.task_types.sync.engines.mysql_types import members_of
from infra.task_types.sync.limits import sizes_in

Reader = Callable[[bytes, int], tuple[str, int]]
"""The value that starts at a byte, and where the next one starts."""

_INTEGER_SIZES = {1: 1, 2: 2, 9: 3, 3: 4, 8: 8}
_FLOAT, _DOUBLE, _DATE, _YEAR, _VARCHAR, _BIT = 4, 5, 10, 13, 15, 16
_TIMESTAMP, _DATETIME, _TIME = 17, 18, 19
_VECTOR, _JSON, _DECIMAL, _ENUM, _SET, _BLOB, _STRING, _GEOMETRY = (
    242,
    245,
    246,
    247,
    248,
    252,
    254,
    255,
)
_BLOBS = (_VECTOR, _JSON, _BLOB, _GEOMETRY)
DETAIL_SIZES = {
    **dict.fromkeys([_FLOAT, _DOUBLE, _TIMESTAMP, _DATETIME, _TIME, *_BLOBS], 1),
    **dict.fromkeys([_VARCHAR, _BIT, _DECIMAL, _STRING], 2),
}
"""How many bytes a table map has about a column, by the code of its type."""

_EPOCH = datetime.fromtimestamp(0, UTC)
_CODECS = {"ucs2": "utf-16-be", "utf16": "utf-16-be", "utf16le": "utf-16-le", "utf32": "utf-32-be"}
_LATIN1 = "".join(bytes([n]).decode("cp1252", "ignore") or chr(n) for n in range(256))
_FIXED: dict[str, tuple[int, Callable[[bytes], object]]] = {
    "uuid": (16, lambda content: UUID(bytes=content)),
    "inet4": (4, IPv4Address),
    "inet6": (16, lambda content: _inet6(IPv6Address(content))),
}


class Column(NamedTuple):
    """As the catalog has it. The binlog has no names, signs, character sets or members."""

    name: str
    native: str
    charset: str | None
    is_virtual: bool


def reader_of(code: int, detail: bytes, column: Column) -> Reader:
    """Raises LookupError for a type or a character set that it does not know."""
    if size := _INTEGER_SIZES.get(code):
        is_signed = "unsigned" not in column.native
        return lambda data, at: (
            str(int.from_bytes(data[at : at + size], "little", signed=is_signed)),
            at + size,
        )
    if code == _DECIMAL:
        return lambda data, at: decimal_at(data, at, detail[0], detail[1])
    if code in _BLOBS:
        return _counted(detail[0], binlog_json.text_of if code == _JSON else _spelling(column))
    if code == _VARCHAR:
        return _counted(1 + (int.from_bytes(detail, "little") > 255), _spelling(column))
    if code == _STRING and detail[0] in (_ENUM, _SET):
        return _fixed(detail[1], _listed(members_of(column.native), several=detail[0] == _SET))
    if code == _STRING:  # the high bits of its length are hidden in the byte of its type
        return _counted(1 + (detail[0] & 0x30 != 0x30), _spelling(column))
    if code in (_TIMESTAMP, _DATETIME, _TIME):
        whole, spell = {_TIMESTAMP: (4, _instant), _DATETIME: (5, _moment), _TIME: (3, _clock)}[
            code
        ]
        return _fixed(whole + (detail[0] + 1) // 2, lambda content: spell(content, detail[0]))
    if code in (_FLOAT, _DOUBLE):
        return _fixed(detail[0], _float(code == _FLOAT, sizes_in(column.native)))
    if code == _BIT:
        return _fixed(detail[1] + bool(detail[0]), lambda content: str(int.from_bytes(content)))
    if code == _YEAR:
        return _fixed(1, lambda content: str(content[0] and 1900 + content[0]))
    if code == _DATE:
        return _fixed(3, _day)
    raise LookupError(code)


def _fixed(size: int, spell: Callable[[bytes], str]) -> Reader:
    return lambda data, at: (spell(data[at : at + size]), at + size)


def _counted(size: int, spell: Callable[[bytes], str]) -> Reader:
    def read(data: bytes, at: int) -> tuple[str, int]:
        end = at + size + int.from_bytes(data[at : at + size], "little")
        return spell(data[at + size : end]), end

    return read


def _spelling(column: Column) -> Callable[[bytes], str]:
    """The binlog leaves out the zeros with which a fixed binary ends."""
    if fixed := _FIXED.get(column.native):
        return lambda content: str(fixed[1](content.ljust(fixed[0], b"\0")))
    if column.charset in (None, "binary"):
        width = sizes_in(column.native)[0] if column.native.startswith("binary(") else 0
        return lambda content: "\\x" + content.ljust(width, b"\0").hex()
    if column.charset.startswith("utf8"):
        return bytes.decode
    if column.charset == "latin1":
        return lambda content: codecs.charmap_decode(content, "strict", _LATIN1)[0]
    known = charset_by_name(column.charset)
    codec = codecs.lookup(_CODECS.get(column.charset) or (known.encoding if known else "?")).name
    return lambda content: content.decode(codec)


def _inet6(address: IPv6Address) -> str:
    head, tail = address.packed[:12], IPv4Address(address.packed[12:])
    if address.ipv4_mapped or (not any(head) and int(tail) > 0xFFFF):
        return f"::{'ffff:' * any(head)}{tail}"
    written = str(address)  # MariaDB shortens a single zero too
    return written if "::" in written else re.sub(r"(^|:)0(:|$)", "::", written, count=1)


def _listed(members: list[str], several: bool) -> Callable[[bytes], str]:
    def spell(content: bytes) -> str:
        number = int.from_bytes(content, "little")
        if several:
            return ",".join(each for place, each in enumerate(members) if number >> place & 1)
        return members[number - 1] if number else ""

    return spell


def _float(is_single: bool, sizes: list[int]) -> Callable[[bytes], str]:
    def spell(content: bytes) -> str:
        [value] = struct.unpack("<f" if is_single else "<d", content)
        if len(sizes) == 2:
            return repr(round(value, sizes[1]))
        return repr(float(Decimal(str(np.float32(value)))) if is_single else value)

    return spell


def _day(content: bytes) -> str:
    packed = int.from_bytes(content, "little")
    return f"{packed >> 9:04}-{packed >> 5 & 15:02}-{packed & 31:02}"


def _microseconds(fraction: bytes) -> int:
    return int(int.from_bytes(fraction) * 100 ** (3 - len(fraction)))


def _instant(content: bytes, digits: int) -> str:
    since = timedelta(0, int.from_bytes(content[:4]), _microseconds(content[4:]))
    return (_EPOCH + since).isoformat() if since else "0000-00-00 00:00:00"


def _moment(content: bytes, digits: int) -> str:
    written, fraction = moment_of(int.from_bytes(content[:5]) - 2**39), _microseconds(content[5:])
    if written.startswith("0000") or "-00" in written:  # the driver leaves these as they come
        return written + f".{fraction:06}"[: digits + bool(digits)]
    return written.replace(" ", "T") + f".{fraction:06}" * bool(fraction)


def _clock(content: bytes, digits: int) -> str:
    signed = int.from_bytes(content) - (1 << 8 * len(content) - 1)
    size = abs(signed).to_bytes(len(content))
    fraction = f".{_microseconds(size[3:]):06}"[: digits + bool(digits)]
    return "-" * (signed < 0) + clock_of(int.from_bytes(size[:3])) + fraction
