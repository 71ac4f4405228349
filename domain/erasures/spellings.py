"""The ways in which a text may be stored, and getting it back from any of them."""

import json
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple
from urllib.parse import quote, quote_plus, unquote_plus

import orjson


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
    def __init__(self, text: str) -> None:
        self._codecs: dict[bytes, int] = {}
        forms = [text, unicodedata.normalize("NFC", text), unicodedata.normalize("NFD", text)]
        for number, (encode, _) in enumerate(_CODECS):
            for form in forms:
                try:
                    self._codecs.setdefault(encode(form), number)
                except UnicodeEncodeError:
                    continue
        self._overlap = max(map(len, self._codecs)) - 1
        self._plain = [
            each.decode() for each, codec in self._codecs.items() if codec < len(_AS_TEXT)
        ]
        self._in_lines = {orjson.dumps(each)[1:-1] for each in self._plain}
        self.in_json = [each.decode() for each in self._in_lines]

    def may_be_in(self, line: bytes) -> bool:
        """For passing over most events without reading their values."""
        return any(each in line for each in self._in_lines)

    def find(self, pieces: Iterable[bytes]) -> Match | None:
        """Also across the end of a piece."""
        start, held = 0, b""
        for piece in pieces:
            held += piece
            for spelling, codec in self._codecs.items():
                if (at := held.find(spelling)) >= 0:
                    return Match(start + at, len(spelling), codec)
            passed = max(0, len(held) - self._overlap)
            start, held = start + passed, held[passed:]
        return None

    def are_in(self, value: object) -> bool:
        return any(each in text for text in texts_in(value) for each in self._plain)

    def replaced(self, text: str, by: str) -> str:
        for each in self._plain:
            text = text.replace(each, by)
        return text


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
