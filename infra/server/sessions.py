"""Secrets that stand in for a token in a browser. Each may do only what its token still may."""

import secrets
from datetime import datetime, timedelta
from typing import Literal

from domain.access.tokens import digest_of
from projections.tables import Connection

Kind = Literal["cookie", "link"]

LIFETIMES: dict[Kind, timedelta] = {"cookie": timedelta(days=7), "link": timedelta(hours=1)}

_VALID = "digest = %s AND kind = %s AND expires_at > %s"


def issue(connection: Connection, kind: Kind, token_id: str, now: datetime) -> str:
    secret = secrets.token_urlsafe(32)
    connection.execute("DELETE FROM sessions WHERE expires_at <= %s", [now])
    connection.execute(
        "INSERT INTO sessions VALUES (%s, %s, %s, %s)",
        [digest_of(secret), kind, token_id, now + LIFETIMES[kind]],
    )
    return secret


def token_behind(connection: Connection, cookie: str, now: datetime) -> str | None:
    query = f"SELECT token_id FROM sessions WHERE {_VALID}"
    row = connection.execute(query, [digest_of(cookie), "cookie", now]).fetchone()
    return row["token_id"] if row else None


def spend(connection: Connection, kind: Kind, secret: str, now: datetime) -> str | None:
    """End it, and return its token's id. Of many who try at once, one gets that."""
    query = f"DELETE FROM sessions WHERE {_VALID} RETURNING token_id"
    row = connection.execute(query, [digest_of(secret), kind, now]).fetchone()
    return row["token_id"] if row else None
