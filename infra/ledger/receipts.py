"""Idempotency: a repeated request gets its first answer, and does nothing again."""

import re
from collections.abc import Collection, Iterable
from datetime import datetime, timedelta
from typing import NamedTuple

from domain.kernel.errors import Invalid
from projections.tables import Connection, Rows, Table

KEPT_FOR = timedelta(hours=24)
FORGOTTEN = ""
TEXTS_A_PATTERN = 100

RECEIPTS = Table(
    "receipts",
    {
        "key": "text",
        "fingerprint": "text",
        "answer": "bytea",
        "position": "bigint",
        "expires_at": "timestamptz",
    },
    key=["key"],
)


class Idempotency(NamedTuple):
    key: str  # with the actor's name in it, so that nobody reads another's answer
    fingerprint: str  # of the request


class Receipt(NamedTuple):
    key: str
    fingerprint: str
    answer: bytes
    position: int
    expires_at: datetime


class Receipts:
    """The receipts that one commit's commands may repeat, and those that they add."""

    def __init__(self, connection: Connection, keys: Iterable[str], now: datetime) -> None:
        self._now = now
        self._known: dict[str, Receipt] = {}
        self._added: list[Receipt] = []
        if wanted := list(keys):
            query = "SELECT * FROM receipts WHERE key = ANY(%s) AND expires_at > %s"
            rows = connection.execute(query, [wanted, now])
            self._known = {row["key"]: Receipt(**row) for row in rows}

    def first_answer(self, request: Idempotency) -> Receipt | None:
        receipt = self._known.get(request.key)
        if receipt and receipt.fingerprint not in (request.fingerprint, FORGOTTEN):
            raise Invalid("This Idempotency-Key was used for another request. Choose a new key.")
        return receipt

    def add(self, request: Idempotency, answer: bytes, position: int) -> None:
        receipt = Receipt(*request, answer, position, self._now + KEPT_FOR)
        self._known[request.key] = receipt
        self._added.append(receipt)

    def store(self, rows: Rows) -> None:
        for receipt in self._added:
            rows.put(RECEIPTS, receipt._asdict())


def forget_requests(connection: Connection, through_position: int) -> None:
    """A fingerprint would confirm a guess at what the request held. The key alone goes on
    keeping a repeat from having any effect.
    """
    statement = "UPDATE receipts SET fingerprint = %s WHERE position <= %s AND fingerprint <> %s"
    connection.execute(statement, [FORGOTTEN, through_position, FORGOTTEN])


def forget_answers(connection: Connection, texts: Collection[str], after: int) -> None:
    """Of those after a position that hold any of the texts, keep only what a repeat must know."""
    statement = """
        UPDATE receipts SET fingerprint = %s, answer = convert_to((
            SELECT json_build_object(
                'id', CASE WHEN old ->> 'id' ~ '^[a-z]+_[0-9a-f]{20}$' THEN old -> 'id' END,
                'position', old -> 'position', 'changed', old -> 'changed',
                'release', old -> 'release', 'notes', ARRAY['The first answer has been erased.']
            )::text FROM (SELECT convert_from(answer, 'UTF8')::json) stored(old)
        ), 'UTF8') WHERE position > %s AND convert_from(answer, 'UTF8') ~ %s
    """
    listed = list(texts)
    for start in range(0, len(listed), TEXTS_A_PATTERN):
        pattern = "|".join(map(re.escape, listed[start : start + TEXTS_A_PATTERN]))
        connection.execute(statement, [FORGOTTEN, after, pattern], prepare=False)


def forget_keys(connection: Connection, texts: Collection[str]) -> None:
    """A client may have made its Idempotency-Key of the very text."""
    for text in texts:
        statement = "DELETE FROM receipts WHERE strpos(substr(key, strpos(key, '/')), %s) > 0"
        connection.execute(statement, [text])


def purge_expired(connection: Connection, now: datetime) -> None:
    connection.execute("DELETE FROM receipts WHERE expires_at <= %s", [now])
