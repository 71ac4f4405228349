"""Ledgers that earlier code really wrote, byte for byte. A recording is never edited."""

import lzma
from pathlib import Path

import orjson

from infra.audit.restoring import Loader
from infra.ledger.rebuild import SHADOW_SCHEMA, Replay

FOLDER = Path(__file__).with_name("recorded")


def recordings():
    files = sorted(FOLDER.glob("*.jsonl.xz"))
    return {file.name: lzma.decompress(file.read_bytes()).splitlines() for file in files}


def save(name, envelopes):
    with lzma.open(FOLDER / f"{name}.jsonl.xz", "xb") as file:
        file.writelines(envelope + b"\n" for envelope in envelopes)


def types_in(envelopes):
    return {orjson.loads(envelope)["type"] for envelope in envelopes}


def replay(ledger, envelopes):
    """Through every aggregate, index and projection. The empty ledger is left empty."""
    with (
        ledger.datastore.connect() as connection,
        ledger.datastore.bound_to(connection),
        connection.transaction(force_rollback=True),
    ):
        loader = Loader(connection)
        for envelope in envelopes:
            loader.event(envelope)
        loader.flush()
        projecting = Replay(ledger, connection, SHADOW_SCHEMA)
        while projecting.advance():
            pass
        return projecting.position
