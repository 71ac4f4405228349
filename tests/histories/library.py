"""Ledgers that earlier code really wrote, byte for byte. A recording is never edited."""

import lzma
from pathlib import Path

import orjson

from domain.kernel.aggregates import evolve
from infra.audit.restoring import Loader
from infra.ledger import envelope
from infra.ledger.rebuild import Replay
from projections.tables import PROJECTIONS

FOLDER = Path(__file__).with_name("recorded")
RENAMED_FIELDS = {"instance": {"brood": "children"}}  # by kind of stream: a state's, then and now


def recordings():
    files = sorted(FOLDER.glob("*.jsonl.xz"))
    return {
        file.name.removesuffix(".jsonl.xz"): lzma.decompress(file.read_bytes()).splitlines()
        for file in files
    }


def states(envelopes):
    """Each stream as the code at hand folds it."""
    found = {}
    for fact in map(envelope.decode, envelopes):
        found[fact.subject] = evolve(found.get(fact.subject), fact)
    return {id: state.model_dump(mode="json") for id, state in found.items()}


def recorded_states(name):
    """Each stream as the code that wrote the recording folded it, under today's field names."""
    then = orjson.loads(lzma.decompress((FOLDER / f"{name}.states.xz").read_bytes()))
    for id, state in then.items():
        for old, new in RENAMED_FIELDS.get(id.partition("_")[0], {}).items():
            if old in state:
                state[new] = state.pop(old)
    return then


def save(name, envelopes):
    with lzma.open(FOLDER / f"{name}.states.xz", "xb") as file:
        file.write(orjson.dumps(states(envelopes)))
    with lzma.open(FOLDER / f"{name}.jsonl.xz", "xb") as file:
        file.writelines(line + b"\n" for line in envelopes)


def differences(new, old, path=""):
    """Where `new` has lost or changed something of `old`. It may have gained fields."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old:
            yield from differences(new.get(key), old[key], f"{path}.{key}")
    elif isinstance(old, list) and isinstance(new, list) and len(new) == len(old):
        for pair in zip(new, old, strict=True):
            yield from differences(*pair, f"{path}[]")
    elif new != old:
        yield path, old, new


def types_in(envelopes):
    return {orjson.loads(line)["type"] for line in envelopes}


def replay(ledger, envelopes):
    """Through every aggregate, index and projection. The empty ledger is left empty."""
    with (
        ledger.datastore.connect() as connection,
        ledger.datastore.bound_to(connection),
        connection.transaction(force_rollback=True),
    ):
        loader = Loader(connection)
        for line in envelopes:
            loader.event(line)
        loader.flush()
        projecting = Replay(ledger, connection, PROJECTIONS)
        while projecting.advance():
            pass
        return projecting.position
