"""What was once stored must load for ever."""

from contextlib import closing

import orjson
import pytest

from api.composition import open_ledger
from domain.kernel.events import EVENT_TYPES
from infra.ledger import envelope
from tests.histories import library

RECORDINGS = library.recordings()


@pytest.fixture(scope="module")
def ledger(databases):
    with closing(open_ledger(databases())) as ledger:
        yield ledger


def holds(new, old):
    """A shape may gain fields, and never lose or change one."""
    if isinstance(old, dict):
        return isinstance(new, dict) and all(holds(new.get(key), old[key]) for key in old)
    if isinstance(old, list):
        return isinstance(new, list) and len(new) == len(old) and all(map(holds, new, old))
    return new == old


def test_every_event_type_is_in_a_recording(ledger):
    missing = set(EVENT_TYPES).difference(*map(library.types_in, RECORDINGS.values()))
    assert not missing, "Run the tests that produce these with `-p tests.histories.record`."


@pytest.mark.parametrize("name", RECORDINGS)
def test_a_recording_replays_and_its_events_mean_what_they_meant(ledger, name):
    assert library.replay(ledger, RECORDINGS[name]) == len(RECORDINGS[name])
    for stored in RECORDINGS[name]:
        then = orjson.loads(stored)
        now = orjson.loads(envelope.encode(envelope.decode(stored), then["source"]))
        assert holds(now, then), then["position"]
