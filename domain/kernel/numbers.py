"""Numbers in JSON from outside. Parsers round what does not fit 64 bits, and say nothing."""

import json
import re
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from typing import Any, Self

from domain.kernel.errors import Invalid

_NOT_A_SHORT_INTEGER = re.compile(rb"[:,\[]\s*+-?(\d{19}|\d++[.eE])")
_WHOLE = range(-(2**63), 2**64)


class _Spelled(float):
    """Where text is wanted, as in a parameter, 1.10 stays 1.10."""

    __slots__ = ("spelling",)
    spelling: str

    def __new__(cls, spelling: str) -> Self:
        number = super().__new__(cls, spelling)
        number.spelling = spelling
        return number

    def __str__(self) -> str:
        return self.spelling


def with_exact_numbers(document: Any, source: bytes) -> Any:
    """The document that was parsed from `source`, or a refusal if that has changed a number."""
    if not _NOT_A_SHORT_INTEGER.search(source):
        return document
    try:
        return json.loads(source, parse_int=exact_integer, parse_float=exact_float)
    except RecursionError:
        raise Invalid("This JSON is nested too deep.") from None


def exact_integer(written: str) -> int:
    if len(written) <= len(str(_WHOLE.start)) and (number := int(written)) in _WHOLE:
        return number
    raise _rounded(written)


def exact_float(written: str) -> float:
    if (shortest := repr(number := float(written))) == written:
        return number
    with suppress(InvalidOperation):  # an exponent that is beyond even a Decimal
        # C and others print a float with 17 digits, as 0.10000000000000001. That loses nothing.
        if Decimal(written) in (Decimal(shortest), Decimal(f"{number:.17g}")):
            return _Spelled(written)
    raise _rounded(written)


def _rounded(written: str) -> Invalid:
    shown = written if len(written) <= 60 else f"{written[:60]}…"
    return Invalid(f"{shown} would be rounded to fit 64 bits. Quote it to keep every digit.")
