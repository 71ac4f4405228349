"""Idempotency: a repeated request gets its first answer, and does nothing again."""

import re
from collections.abc import Collection, Iterable
from datetime import datetime, timedelta
from typing import NamedTuple

import orjson

from domain.kernel.errors import Invalid
from domain.kernel.names import is_id
from projections.tables import Connection, Row, Rows, Table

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


def holding(connection: Connection, texts: Collection[str], after: int = 0) -> list[Row]:
    """The `key`, `position` and `answer` of those after a position that hold any of the texts."""
    query = """SELECT key, position, answer FROM receipts WHERE position > %s
               AND (substr(key, strpos(key, '/')) || convert_from(answer, 'UTF8')) ~ %s"""
    listed, found = list(texts), list[Row]()
    for start in range(0, len(listed), TEXTS_A_PATTERN):
        pattern = "|".join(map(re.escape, listed[start : start + TEXTS_A_PATTERN]))
        found += connection.execute(query, [after, pattern], prepare=False)
    return found


def forget_answers(connection: Connection, receipts: Iterable[Row]) -> None:
    """Keep only what tells a repeat that its request was carried out."""
    statement = "UPDATE receipts SET fingerprint = %s, answer = %b WHERE key = %s"
    for receipt in receipts:
        old = orjson.loads(receipt["answer"])
        new = {name: old[name] for name in ("position", "changed", "release") if name in old}
        new["id"] = old["id"] if is_id(str(old.get("id"))) else None
        new["notes"] = ["The first answer to this request has been erased."]
        connection.execute(statement, [FORGOTTEN, orjson.dumps(new), receipt["key"]])


def delete_receipts(connection: Connection, keys: list[str]) -> None:
    connection.execute("DELETE FROM receipts WHERE key = ANY(%s)", [keys])


def purge_expired(connection: Connection, now: datetime) -> None:
    connection.execute("DELETE FROM receipts WHERE expires_at <= %s", [now])
