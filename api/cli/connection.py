"""HTTP to one server, on the standard library: it loads in a tenth of the time that httpx takes."""

import http.client
import json
import os
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any
from urllib.parse import quote, urlencode, urlsplit

from api.cli.failures import Failure, Refused, Unreachable

Document = dict[str, Any]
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
    def __init__(self, url: str, token: str) -> None:
        try:
            parts = urlsplit(url)
            self._http = _TRANSPORTS[parts.scheme](parts.netloc, timeout=CONNECT_SECONDS)
        except (KeyError, ValueError, http.client.InvalidURL):
            raise Failure("Write the server's address like http://127.0.0.1:8470.") from None
        if not (token.isascii() and token.isprintable()):
            raise Failure("The token holds characters that no token has. Copy it again.")
        self.url = url
        self._root = quote(parts.path.rstrip("/").removesuffix(API_ROOT), "/%") + API_ROOT
        self._headers = {"Authorization": f"Bearer {token}"}

    def close(self) -> None:
        self._http.close()

    def ask(
        self, method: str, path: str, query: Mapping[str, Any], body: Body = None, **headers: str
    ) -> Document:
        # Left to its finalizer, closing a response would swallow a Ctrl-C that came meanwhile.
        with self._reaching(), self._open(method, path, query, body, headers) as response:
            content = response.read()
        try:
            return dict(json.loads(content))
        except (ValueError, TypeError):
            raise Unreachable(f"What answers at {self.url} is not Flowledger.") from None

    def command(
        self, method: str, path: str, query: Mapping[str, Any], body: Body, if_match: str | None
    ) -> Document:
        """Its key stays the same when it is sent again, so it takes effect once."""
        headers = {"Idempotency-Key": os.urandom(16).hex()}
        if if_match:
            headers["If-Match"] = quote(if_match, '*"/')
        return self.ask(method, path, query, body, **headers)

    def stream(self, path: str, query: Mapping[str, Any], body: Body = None) -> Iterator[bytes]:
        method = "GET" if body is None else "POST"
        with self._reaching(), self._open(method, path, query, body, {}) as response:
            while chunk := response.read1(1 << 16):
                yield chunk
            if response.length:
                raise http.client.IncompleteRead(b"", response.length)

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except (OSError, UnicodeError, http.client.HTTPException) as error:
            self._http.close()
            cause = getattr(error, "strerror", None) or error
            raise Unreachable(f"No answer from the server at {self.url}: {cause}.") from None

    def _open(
        self, method: str, path: str, query: Mapping[str, Any], body: Body, headers: dict[str, str]
    ) -> http.client.HTTPResponse:
        target = self._root + path
        if query:
            target += "?" + urlencode(query, doseq=True, errors="surrogateescape")
        if isinstance(body, Mapping):
            text = json.dumps(body, ensure_ascii=False)
            body, headers["Content-Type"] = text.encode(errors="surrogatepass"), "application/json"
        for pause in (*RETRY_PAUSES, None):
            try:
                response = self._exchange(method, target, body, self._headers | headers)
            except (ConnectionResetError, BrokenPipeError):
                self._http.close()
                if pause is None:
                    raise
            else:
                if response.status < 300:
                    return response
                refusal = self._refusal(response)
                if response.status != 503 or pause is None:
                    raise refusal
            time.sleep(pause)
        raise AssertionError("The last try returns or raises.")

    def _exchange(
        self, method: str, target: str, body: bytes | None, headers: Mapping[str, str]
    ) -> http.client.HTTPResponse:
        if self._http.sock is None:
            self._http.connect()
        # Long polls, followed logs and rebuilds are silent for as long as they take.
        self._http.sock.settimeout(None)
        self._http.request(method, target, body, headers)
        return self._http.getresponse()

    def _refusal(self, response: http.client.HTTPResponse) -> Failure:
        content = response.read()
        if response.headers.get_content_type() == "application/problem+json":
            return Refused(json.loads(content))
        status = f"{response.status} {response.reason}"
        return Unreachable(f"{self.url} answered {status}, and not as Flowledger does.")
