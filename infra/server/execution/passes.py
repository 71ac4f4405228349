"""What lets a remote worker in. It has no account: it shows something that a server signed."""

import base64
import hmac
import secrets
import time
from typing import Any, NamedTuple

import orjson

from domain.kernel.errors import NotAuthenticated

TICKET_SECONDS = 12 * 3600  # shorter than a receipt is kept, which is what makes it single-use


class Ticket(NamedTuple):
    """Good for one claim in one group."""

    id: str
    group: str
    expires_at: float


class Permit(NamedTuple):
    """Good for the log, the lease and the result of one attempt."""

    instance: str
    attempt: int
    group: str


class Lookout(NamedTuple):
    """Good for the waits and watches that one worker has claimed in one group."""

    worker: str
    group: str


class Passes:
    def __init__(self, key: bytes) -> None:
        self._key = hmac.digest(key, b"worker passes", "sha256")

    def new_ticket(self, group: str) -> tuple[str, str]:
        ticket = Ticket(secrets.token_hex(16), group, time.time() + TICKET_SECONDS)
        return ticket.id, self.sign(ticket)

    def sign(self, content: Ticket | Permit | Lookout) -> str:
        text = base64.urlsafe_b64encode(orjson.dumps([type(content).__name__, *content])).decode()
        return f"{text}.{self._signature(text)}"

    def ticket(self, token: str) -> Ticket:
        ticket = Ticket(*self._open(token, Ticket))
        if ticket.expires_at < time.time():
            raise NotAuthenticated("This claim token has expired.")
        return ticket

    def permit(self, token: str) -> Permit:
        return Permit(*self._open(token, Permit))

    def lookout(self, token: str) -> Lookout:
        return Lookout(*self._open(token, Lookout))

    def _open(self, token: str, kind: type) -> list[Any]:
        text, _, signature = token.partition(".")
        if hmac.compare_digest(signature.encode(), self._signature(text).encode()):
            name, *values = orjson.loads(base64.urlsafe_b64decode(text))
            if name == kind.__name__:
                return list(values)
        raise NotAuthenticated("This installation did not issue this worker's token.")

    def _signature(self, text: str) -> str:
        return hmac.digest(self._key, text.encode(), "sha256").hex()
