"""MySQL's binary JSON, and the packed decimals and times that it shares with columns."""

import json
import re
import struct
from base64 import b64encode

_DIGIT_BYTES = (0, 1, 1, 2, 2, 3, 3, 4, 4, 4)
_SMALL_OBJECT, _LARGE_OBJECT, _SMALL_ARRAY, _LARGE_ARRAY, _LITERAL = range(5)
_DOUBLE, _STRING = 11, 12
_INTEGERS = {5: "<h", 6: "<H", 7: "<i", 8: "<I", 9: "<q", 10: "<Q"}
_TIMESTAMP, _DATE, _TIME, _DATETIME, _DECIMAL = 7, 10, 11, 12, 246


def decimal_at(data: bytes, at: int, precision: int, scale: int) -> tuple[str, int]:
    """Nine digits take four bytes. A negative one has all its bits flipped."""
    whole = precision - scale
    groups = [n for n in (whole % 9, *[9] * (whole // 9 + scale // 9), scale % 9) if n]
    end = at + sum(_DIGIT_BYTES[group] for group in groups)
    is_negative = not data[at] & 0x80
    content = bytes([data[at] ^ 0x80]) + data[at + 1 : end]
    if is_negative:
        content = bytes(byte ^ 0xFF for byte in content)
    digits = ""
    for group in groups:
        size = _DIGIT_BYTES[group]
        digits, content = f"{digits}{int.from_bytes(content[:size]):0{group}}", content[size:]
    fraction = f".{digits[whole:]}" if scale else ""
    return "-" * is_negative + (digits[:whole].lstrip("0") or "0") + fraction, end


def clock_of(packed: int) -> str:
    return f"{packed >> 12:02}:{packed >> 6 & 63:02}:{packed & 63:02}"


def moment_of(packed: int) -> str:
    year, month = divmod(packed >> 22, 13)
    return f"{year:04}-{month:02}-{packed >> 17 & 31:02} {clock_of(packed & 0x1FFFF)}"


def text_of(content: bytes) -> str:
    return _value(content[0], content, 1) if content else "null"


def _value(kind: int, data: bytes, at: int) -> str:
    if kind < _LITERAL:
        return _container(kind, data, at)
    if kind == _LITERAL:
        return ("null", "true", "false")[data[at]]
    if kind in _INTEGERS:
        return str(struct.unpack_from(_INTEGERS[kind], data, at)[0])
    if kind == _DOUBLE:
        return re.sub(r"e\+?(-?)0*", r"e\1", repr(struct.unpack_from("<d", data, at)[0]))
    if kind == _STRING:
        return _quoted(_counted(data, at))
    return _opaque(data[at], _counted(data, at + 1))


def _container(kind: int, data: bytes, start: int) -> str:
    """Its count and size, an entry for each key and for each value, then what they point to."""
    width = 4 if kind in (_LARGE_OBJECT, _LARGE_ARRAY) else 2
    inlined = (_LITERAL, 5, 6, 7, 8) if width == 4 else (_LITERAL, 5, 6)

    def number(at: int, size: int = width) -> int:
        return int.from_bytes(data[at : at + size], "little")

    count, at, keys, values = number(start), start + 2 * width, [], []
    for _ in range(count if kind < _SMALL_ARRAY else 0):
        begins = start + number(at)
        keys.append(_quoted(data[begins : begins + number(at + width, 2)]))
        at += width + 2
    for _ in range(count):
        values.append(
            _value(data[at], data, at + 1 if data[at] in inlined else start + number(at + 1))
        )
        at += width + 1
    if kind >= _SMALL_ARRAY:
        return f"[{', '.join(values)}]"
    return "{" + ", ".join(map(": ".join, zip(keys, values, strict=True))) + "}"


def _counted(data: bytes, at: int) -> bytes:
    size = shift = 0
    while True:
        size, shift, at = size | (data[at] & 0x7F) << shift, shift + 7, at + 1
        if data[at - 1] < 0x80:
            return data[at : at + size]


def _quoted(content: bytes) -> str:
    return json.dumps(content.decode(), ensure_ascii=False)


def _opaque(code: int, content: bytes) -> str:
    if code == _DECIMAL:
        return decimal_at(content, 2, content[0], content[1])[0]
    if code not in (_TIMESTAMP, _DATE, _TIME, _DATETIME):
        return f'"base64:type{code}:{b64encode(content).decode()}"'
    signed = int.from_bytes(content, "little", signed=True)
    packed, fraction = divmod(abs(signed), 2**24)
    if code == _DATE:
        return f'"{moment_of(packed)[:10]}"'
    written = "-" * (signed < 0) + clock_of(packed) if code == _TIME else moment_of(packed)
    return f'"{written}.{fraction:06}"'
