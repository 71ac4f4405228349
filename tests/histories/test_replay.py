"""What was once stored must load for ever."""

import json
from contextlib import closing

import orjson
import pytest

from api.composition import open_ledger
from domain.audit.commitments import erase, spans_of
from domain.audit.values import values_in
from domain.kernel.aggregates import Change, evolve
from domain.kernel.events import EVENT_TYPES
from infra.ledger import envelope
from projections.operations import operation, told_by
from projections.selections import PACKED_SUBJECTS, packed_entries
from tests.histories import library

RECORDINGS = library.recordings()


@pytest.fixture(scope="module")
def ledger(databases):
    with closing(open_ledger(databases())) as ledger:
        yield ledger


def test_every_event_type_is_in_a_recording(ledger):
    missing = set(EVENT_TYPES).difference(*map(library.types_in, RECORDINGS.values()))
    assert not missing, "Run the tests that produce these with `-p tests.histories.record`."


@pytest.mark.parametrize("name", RECORDINGS)
def test_a_recording_replays_and_its_events_mean_what_they_meant(ledger, name):
    assert library.replay(ledger, RECORDINGS[name]) == len(RECORDINGS[name])
    for stored in RECORDINGS[name]:
        then = orjson.loads(stored)
        now = orjson.loads(envelope.encode(envelope.decode(stored), then["source"]))
        then.pop("salts", None)  # they are random
        assert not list(library.differences(now, then)), then["position"]


@pytest.mark.parametrize("name", RECORDINGS)
def test_a_recording_folds_to_the_states_that_it_did(ledger, name):
    now, then = library.states(RECORDINGS[name]), library.recorded_states(name)

    assert not list(library.differences(now, then))


def test_every_event_folds_and_projects_with_all_its_values_erased(ledger):
    for recording in RECORDINGS.values():
        lines = [envelope.encode(envelope.decode(line), "/s") for line in recording]
        erased = [erase(line, range(len(values_in(line))), "erasure_1") for line in lines]

        assert all(span.erased_by for line in erased for span in spans_of(line)[0])
        assert library.replay(ledger, erased) == len(recording)


def test_a_packed_row_of_the_log_is_told_by_its_event_and_holds_no_value(ledger):
    for recording in RECORDINGS.values():
        states = {}
        for line in recording:
            if (fact := envelope.decode(line)).subject.startswith(PACKED_SUBJECTS):
                before = states.get(fact.subject)
                states[fact.subject] = after = evolve(before, fact)
                [row] = operation(Change(fact, before, after))

                before, after = json.loads(next(packed_entries(row))[2])
                assert told_by(line, before, after).items() <= row.items()
                assert before.keys() | after.keys() <= {"state", "version", "period", "consumer"}
