"""HTTP to one server, on the standard library: it loads in a tenth of the time that httpx takes."""

import http.client
import json
import os
import string
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any
from urllib.parse import quote, urlencode, urlsplit

from flowledger.errors import Failure, Refused, Unreachable
from flowledger.values import Document, as_text, to_json

Body = Mapping[str, Any] | bytes | None

API_ROOT = "/api/v1"
CONNECT_SECONDS = 10
RETRY_PAUSES = (0.1, 0.4, 1.0, 1.5)

_TRANSPORTS: dict[str, type[http.client.HTTPConnection]] = {
    "http": http.client.HTTPConnection,
    "https": http.client.HTTPSConnection,
}


def encoded_path(parts: Iterable[str]) -> str:
    """A server decodes %2F before it routes, so a slash could make a name mean another route."""
    path = ""
    for part in parts:
        if "/" in part or not part.strip("."):
            raise Failure(f"{part!r} is not a name.")
        path += "/" + quote(part, errors="surrogateescape")
    return path


class Connection:
    """Each request has a socket to itself while it lasts, so threads and streams may overlap."""

    def __init__(self, url: str, token: str, timeout: float | None = None) -> None:
        try:
            parts = urlsplit(url)
            self._new = partial(_TRANSPORTS[parts.scheme], parts.netloc, timeout=CONNECT_SECONDS)
            # By process, since a fork that used its parent's socket could read its answers.
            self._idle = defaultdict(list, {os.getpid(): [self._new()]})
        except (KeyError, ValueError, http.client.InvalidURL):
            raise Failure("Write the server's address like http://127.0.0.1:8470.") from None
        if not (token.isascii() and token.isprintable()):
            raise Failure("The token holds characters that no token has. Copy it again.")
        self.url = url
        self._root = quote(parts.path.rstrip("/").removesuffix(API_ROOT), "/%") + API_ROOT
        self._headers = {"Authorization": f"Bearer {token}"}
        self._timeout = timeout

    def close(self) -> None:
        idle = self._idle[os.getpid()]
        with suppress(IndexError):
            while True:
                idle.pop().close()

    def ask(
        self, method: str, path: str, query: Mapping[str, Any], body: Body = None, **headers: str
    ) -> Document:
        timeout = self._timeout and self._timeout + float(query.get("wait", 0))
        with self._response(method, path, query, body, headers, timeout) as response:
            content = response.read()
        try:
            return dict(json.loads(content))
        except (ValueError, TypeError):
            raise Unreachable(f"What answers at {self.url} is not Flowledger.") from None

    def command(
        self,
        method: str,
        path: str,
        query: Mapping[str, Any],
        body: Body,
        if_match: str | None,
        key: str | None = None,
    ) -> Document:
        """Its key stays the same when it is sent again, so it takes effect once."""
        if key is not None and not key.strip():
            raise Failure("The idempotency key is empty.")
        key = key or os.urandom(16).hex()
        headers = {"Idempotency-Key": quote(key, string.punctuation + " ")}
        if if_match:
            headers["If-Match"] = quote(if_match, '*"/')
        return self.ask(method, path, query, body, **headers)

    def stream(self, path: str, query: Mapping[str, Any], body: Body = None) -> Iterator[bytes]:
        """Followed logs and rebuilds are silent for as long as they take, so it has no timeout."""
        method = "GET" if body is None else "POST"
        with self._response(method, path, query, body, {}, None) as response:
            while chunk := response.read1(1 << 16):
                yield chunk
            if response.length:
                raise http.client.IncompleteRead(b"", response.length)

    @contextmanager
    def _response(
        self,
        method: str,
        path: str,
        query: Mapping[str, Any],
        body: Body,
        headers: dict[str, str],
        timeout: float | None,
    ) -> Iterator[http.client.HTTPResponse]:
        if isinstance(body, Mapping):
            body = to_json(body).encode(errors="surrogatepass")
            headers["Content-Type"] = "application/json"
        target = self._root + path + _encoded(query)
        send = partial(_exchange, method, target, body, self._headers | headers, timeout)
        with self._borrowed() as link:
            for pause in (*RETRY_PAUSES, None):
                try:
                    response = send(link)
                except (ConnectionResetError, BrokenPipeError):
                    link.close()
                    if pause is None:
                        raise
                else:
                    if response.status < 300:
                        break
                    refusal = self._refusal(response)
                    if response.status != 503 or pause is None:
                        raise refusal
                time.sleep(pause)
            # Left to its finalizer, closing a response would swallow a Ctrl-C that came meanwhile.
            with response:
                yield response

    @contextmanager
    def _borrowed(self) -> Iterator[http.client.HTTPConnection]:
        idle = self._idle[os.getpid()]
        try:
            link = idle.pop()
        except IndexError:
            link = self._new()
        try:
            yield link
        except BaseException as error:
            if not isinstance(error, Refused):  # the rest of an answer may still be on its way
                link.close()
            if isinstance(error, OSError | UnicodeError | http.client.HTTPException):
                cause = getattr(error, "strerror", None) or error
                raise Unreachable(f"No answer from the server at {self.url}: {cause}.") from None
            raise
        finally:
            idle.append(link)

    def _refusal(self, response: http.client.HTTPResponse) -> Failure:
        content = response.read()
        if response.headers.get_content_type() == "application/problem+json":
            return Refused(json.loads(content))
        status = f"{response.status} {response.reason}"
        return Unreachable(f"{self.url} answered {status}, and not as Flowledger does.")


def _encoded(query: Mapping[str, Any]) -> str:
    pairs = [
        (name, as_text(each))
        for name, value in query.items()
        for each in (value if isinstance(value, list | tuple | set) else [value])
    ]
    return "?" + urlencode(pairs, errors="surrogateescape") if pairs else ""


def _exchange(
    method: str,
    target: str,
    body: bytes | None,
    headers: Mapping[str, str],
    timeout: float | None,
    link: http.client.HTTPConnection,
) -> http.client.HTTPResponse:
    if link.sock is None:
        link.connect()
    link.sock.settimeout(timeout)
    link.request(method, target, body, headers)
    return link.getresponse()
