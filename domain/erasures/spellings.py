"""The ways in which a text may be stored, and getting it back from any of them."""

import json
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from typing import NamedTuple
from urllib.parse import quote, quote_plus, unquote_plus

import orjson

_SIGMAS = "\u03c3\u03c2"  # one capital has both
_LONGEST_LETTER = 12  # bytes, as an escaped pair of surrogates


def _in_json(text: str, ascii_only: bool = False) -> bytes:
    return json.dumps(text, ensure_ascii=ascii_only)[1:-1].encode()


def _from_json(stored: bytes) -> str:
    return str(json.loads(b'"%b"' % stored))


def _from_url(stored: bytes) -> str:
    return unquote_plus(stored.decode())


Codec = tuple[Callable[[str], bytes], Callable[[bytes], str]]

_AS_TEXT: list[Codec] = [
    (str.encode, bytes.decode),
    (_in_json, _from_json),
    (partial(_in_json, ascii_only=True), _from_json),
    (lambda text: _in_json(text, ascii_only=True).replace(b"/", rb"\/"), _from_json),
    (lambda text: quote(text).encode(), _from_url),
    (lambda text: quote(text, safe="").encode(), _from_url),
    (lambda text: quote_plus(text).encode(), _from_url),
]
_CODECS: list[Codec] = [
    *_AS_TEXT,
    *(
        (partial(str.encode, encoding=name), partial(bytes.decode, encoding=name))
        for name in ("utf-16-le", "utf-16-be", "cp1252")  # as spreadsheets save files
    ),
]


class Match(NamedTuple):
    """Where in some bytes the text is. It holds nothing of the text but its length."""

    start: int
    size: int
    codec: int

    def text_in(self, pieces: Iterable[bytes]) -> str | None:
        found, skip = b"", self.start
        for piece in pieces:
            found, skip = found + piece[skip : skip + self.size], max(0, skip - len(piece))
            if len(found) >= self.size:
                return _CODECS[self.codec][1](found[: self.size])
        return None


class Spellings:
    """In any case. Bytes are searched with ASCII in lower case, so most patterns are plain text."""

    def __init__(self, text: str) -> None:
        forms = dict.fromkeys((text, *(unicodedata.normalize(f, text) for f in ("NFC", "NFD"))))
        self._folded = {form.casefold() for form in forms}
        self._codecs: dict[re.Pattern[bytes], int] = {}
        in_texts: set[bytes] = set()
        in_json: set[bytes] = set()
        for number, (encode, _) in enumerate(_CODECS):
            for form in forms:
                if letters := _letters(form, encode):
                    self._codecs.setdefault(re.compile(_pattern(letters)), number)
                if number < len(_AS_TEXT):
                    in_texts.add(_pattern(letters))
                    in_json.add(_pattern([[_in_json(e.decode()) for e in one] for one in letters]))
        self._overlap = _LONGEST_LETTER * max(map(len, forms))
        self._in_texts = re.compile(b"|".join(sorted(in_texts)).decode(), re.IGNORECASE | re.ASCII)
        self._in_lines = list(map(re.compile, in_json))
        self.in_json = [each.decode() for each in in_json]
        """Regular expressions, which must ignore the case of ASCII."""

    def may_be_in(self, line: bytes) -> bool:
        """For passing over most events without reading their values."""
        lowered = line.lower()
        return any(each.search(lowered) for each in self._in_lines)

    def find(self, pieces: Iterable[bytes]) -> Match | None:
        """Also across the end of a piece."""
        start, held = 0, b""
        for piece in pieces:
            held += piece
            lowered = held.lower()
            for pattern, codec in self._codecs.items():
                for found in pattern.finditer(lowered):
                    if self._is_spelled_by(held[found.start() : found.end()], codec):
                        return Match(start + found.start(), len(found[0]), codec)
            passed = max(0, len(held) - self._overlap)
            start, held = start + passed, held[passed:]
        return None

    def are_in(self, value: object) -> bool:
        return any(map(self._in_texts.search, texts_in(value)))

    def replaced(self, text: str, by: str) -> str:
        return self._in_texts.sub(lambda _: by, text)

    def _is_spelled_by(self, stored: bytes, codec: int) -> bool:
        """A byte that looks like a capital may be half of a character, or part of an escape."""
        try:
            return _CODECS[codec][1](stored).casefold() in self._folded
        except ValueError:
            return False


def _letters(text: str, encode: Callable[[str], bytes]) -> list[list[bytes]]:
    """Each character's bytes in each case. Empty if the text cannot be written so."""
    letters = []
    for character in text:
        cases = []
        for case in {character, character.lower(), character.upper(), *_SIGMAS}:
            if len(case) == 1 and case.casefold() == character.casefold():
                with suppress(UnicodeEncodeError):
                    cases.append(encode(case))
        letters.append(cases)
    return letters if all(letters) else []


def _pattern(letters: list[list[bytes]]) -> bytes:
    choices = (sorted({re.escape(case.lower()) for case in cases}) for cases in letters)
    return b"".join(b"(?:%b)" % b"|".join(each) if each[1:] else each[0] for each in choices)


def texts_in(value: object) -> Iterator[str]:
    """Those of a JSON value: its names, strings and numbers."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, int | float):
        yield orjson.dumps(value).decode()
    elif isinstance(value, dict | list | tuple):
        for part in value.items() if isinstance(value, dict) else value:
            yield from texts_in(part)


def as_bytes(value: object) -> list[bytes]:
    """A value as `Spellings.find` takes it."""
    return ["\x01".join(texts_in(value)).encode()]
