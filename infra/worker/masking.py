"""Finding secrets in text, however it is escaped or cut into pieces."""

import html
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from urllib.parse import quote, quote_plus

MASK = b"***"

LONG_SECRET_BYTES = 8
"""Anything shorter, such as `20` or a key's lone brace, turns up in text by chance."""

# As a string's contents, in the languages that programs print. These are often applied twice.
_BACKSLASH_ESCAPES: tuple[Callable[[str], str], ...] = (
    str,
    lambda text: json.dumps(text)[1:-1],
    lambda text: json.dumps(text, ensure_ascii=False)[1:-1],
    lambda text: repr(text)[1:-1],
    lambda text: repr(text + '"')[1:-2],  # in a longer string that holds both kinds of quote
    lambda text: ascii(text)[1:-1],
    lambda text: repr(text.encode())[2:-1],
    lambda text: repr(text.encode() + b'"')[2:-2],
)
_OTHER_ESCAPES: tuple[Callable[[str], str], ...] = (
    quote,
    quote_plus,
    lambda text: quote(text, safe=""),
    html.escape,
    lambda text: html.escape(text, quote=False),
    lambda text: text.replace("'", "''"),  # SQL
    lambda text: text.replace("'", "''").replace("\\", r"\\"),  # PostgreSQL's E'…'
    lambda text: re.sub(r"""['"\\]""", r"\\\g<0>", text),  # MySQL
    lambda text: text.replace('"', '""'),  # CSV
    lambda text: text.replace("'", r"'\''"),  # bash's `set -x`
    lambda text: text.replace("'", "'\"'\"'"),  # shlex.quote
    lambda text: re.sub(r'["$\\`]', r"\\\g<0>", text),  # bash's `declare -p` and `export`
    lambda text: re.sub(r"[^\w#%+\-./:=@~]", r"\\\g<0>", text),  # printf %q
    lambda text: re.sub(  # and with no locale
        r"\\x(..)|\\.",
        lambda it: f"\\{int(it[1], 16):03o}" if it[1] else it[0],
        repr(text.encode() + b'"')[2:-2],
    ),
    lambda text: json.dumps(text)[1:-1].replace("/", r"\/"),  # PHP's JSON
    lambda text: text.encode().decode("latin-1"),  # as a server reads a header
)


class Masker:
    def __init__(self, secrets: Iterable[str]) -> None:
        self._secrets = {form for secret in secrets for form in _forms(secret)}
        self._held = b""  # the end of the stream, while it may be the start of a secret
        self._already_masked = 0  # how much of `_held` an earlier mask stands for

    def mask(self, whole: bytes) -> bytes:
        return self._masked(whole, 0, len(whole))[0]

    def mask_text(self, text: str) -> str:
        return self.mask(text.encode(errors="replace")).decode(errors="replace")

    def feed(self, piece: bytes, *, last: bool = False) -> bytes:
        """As much of the stream as is now safe to show."""
        if not self._secrets:
            return piece
        data = self._held + piece
        safe = len(data) if last else min(_partial_start(data, each) for each in self._secrets)
        shown, reached = self._masked(data, self._already_masked, safe)
        self._held, self._already_masked = data[safe:], reached - safe
        return shown

    def _masked(self, data: bytes, position: int, stop: int) -> tuple[bytes, int]:
        """`data[position:stop]` masked, and where that ends: a secret may reach past `stop`."""
        parts: list[bytes] = []
        for start, end in sorted(span for each in self._secrets for span in _spans(data, each)):
            if start >= stop:
                break
            if start >= position:  # secrets that overlap share a mask
                parts += (data[position:start], MASK)
            position = max(position, end)
        parts.append(data[position:stop])
        return b"".join(parts), max(position, stop)


def is_long(secret: str) -> bool:
    return len(secret.encode(errors="replace").strip()) >= LONG_SECRET_BYTES


def long_secret_in(text: str, secrets: Mapping[str, str]) -> str | None:
    """The name of one that `text` gives away."""
    data = text.encode(errors="replace")
    for name, secret in secrets.items():
        if is_long(secret) and any(form in data for form in _forms(secret)):
            return name
    return None


def _forms(secret: str) -> set[bytes]:
    if not (whole := secret.encode(errors="replace").strip().decode()):
        return set()
    if whole.isascii() and whole.isalnum():
        return {whole.encode()}
    once = {escape(whole) for escape in _BACKSLASH_ESCAPES}
    forms = {escape(form) for form in once for escape in _BACKSLASH_ESCAPES}
    forms.update(escape(whole) for escape in _OTHER_ESCAPES)
    # The lines of a key or certificate are often printed apart.
    forms.update(line.strip() for line in whole.split("\n") if is_long(line))
    return {form.encode() for form in forms}


def _spans(data: bytes, secret: bytes) -> Iterator[tuple[int, int]]:
    start = -1
    while (start := data.find(secret, start + 1)) >= 0:
        yield start, start + len(secret)


def _partial_start(data: bytes, secret: bytes) -> int:
    """Where `data` ends in the beginning of `secret`; its length if it does not."""
    start = max(len(data) - len(secret), -1)
    while (start := data.find(secret[0], start + 1)) >= 0:
        if secret.startswith(data[start:]):
            return start
    return len(data)
