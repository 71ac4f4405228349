"""An event's one encoding: the CloudEvents JSON that is stored, served and published."""

import secrets
from collections.abc import Iterator
from datetime import datetime
from typing import Any

import orjson

from domain.audit.commitments import salted
from domain.audit.values import CUT, mark_values
from domain.kernel.errors import Invalid, Problem, TooLarge, refuse_any
from domain.kernel.events import EVENT_TYPES, Fact
from domain.kernel.stored import load

MAX_EVENT_BYTES = 512 * 1024
SEED_BYTES = 16

_NUL = b"\\u0000"


def encode(fact: Fact, source: str) -> bytes:
    data = _data_of(fact)
    attributes = {
        "specversion": "1.0",
        "id": fact.id,
        "source": source,
        "type": fact.event.event_type,
        "subject": fact.subject,
        "time": fact.time,
        "position": str(fact.position),
        "streamversion": fact.stream_version,
        "project": fact.project,
        "actor": fact.actor,
        "tokenid": fact.token_id,
        "correlationid": fact.correlation_id,
        "data": data,
    }
    present = {name: value for name, value in attributes.items() if value is not None}
    try:
        mark_values(type(fact.event), data)
        envelope = orjson.dumps(present, option=orjson.OPT_UTC_Z)
    except orjson.JSONEncodeError as error:
        raise Invalid(f"This cannot be stored: {error}.") from error
    pieces = envelope.split(CUT)
    if _NUL in envelope:
        refuse_nul(envelope, _data_of(fact))
    line = salted(pieces, secrets.token_urlsafe(SEED_BYTES).encode()) if pieces[1:] else envelope
    if (size := len(line)) > MAX_EVENT_BYTES:
        raise TooLarge(
            f"This would make a {fact.event.event_type} event of {size:,} bytes; "
            f"the limit is {MAX_EVENT_BYTES:,}."
        )
    return line


def _data_of(fact: Fact) -> dict[str, Any]:
    data = fact.event.model_dump(mode="json", exclude_none=True)
    return data | {"reason": fact.reason} if fact.reason else data


def decode(envelope: bytes) -> Fact:
    attributes = orjson.loads(envelope)
    data = attributes["data"]
    return Fact(
        id=attributes["id"],
        position=int(attributes["position"]),
        time=datetime.fromisoformat(attributes["time"]),
        subject=attributes["subject"],
        stream_version=attributes["streamversion"],
        project=attributes.get("project"),
        actor=attributes["actor"],
        token_id=attributes.get("tokenid"),
        correlation_id=attributes["correlationid"],
        reason=data.get("reason"),
        event=load(EVENT_TYPES[attributes["type"]], data),
    )


def refuse_nul(document: bytes, parsed: object) -> None:
    """JSON can hold a NUL, but PostgreSQL's text and a process's environment cannot."""
    if _NUL in document:
        refuse_any(_nul_characters(parsed, ()))


def _nul_characters(value: Any, path: tuple[str | int, ...]) -> Iterator[Problem]:
    if isinstance(value, str) and "\0" in value:
        yield Problem("Text cannot hold a NUL character.", path)
    elif isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _nul_characters(key, path)
            yield from _nul_characters(item, (*path, key))
