"""Replacing secrets in text, however it is cut into pieces."""

from collections.abc import Iterable, Iterator

MASK = b"***"

# The lines of a key or certificate are often printed apart. Shorter ones, such as a lone brace,
# give nothing away and would mask half the log.
_SHORTEST_SECRET_LINE = 8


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


def _forms(secret: str) -> Iterator[bytes]:
    whole = secret.encode(errors="replace").strip()
    if whole:
        yield whole
    lines = (line.strip() for line in whole.splitlines())
    yield from (line for line in lines if len(line) >= _SHORTEST_SECRET_LINE)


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
