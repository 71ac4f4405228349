"""A sorted map answers as a sorted dictionary does, wherever its chunks happen to end."""

from random import Random

import pytest

from projections import sorted_maps
from projections.sorted_maps import SortedMap, Span, create_sql

MAP = SortedMap("maps", "one")


@pytest.fixture
def connection(world, monkeypatch):
    monkeypatch.setattr(sorted_maps, "CHUNK_CHARACTERS", 40)
    monkeypatch.setattr(sorted_maps, "KEYS_A_WALK", 25)
    with world.ledger.datastore.get_connection() as connection:
        connection.execute(create_sql(MAP.table))
        SortedMap(MAP.table, "other").update(connection, {"a": "not this", "é": "nor this"})
        yield connection


def test_it_agrees_with_a_dictionary(connection):
    chance, expected = Random(1), {}

    def key():
        return "".join(chance.choices('ab"\x01\né売😀', k=chance.randint(1, 3)))

    for round in range(25):
        changes = {key(): chance.choice([None, "", key()]) for _ in range(chance.randint(1, 60))}
        changes |= dict.fromkeys(expected) if round == 12 else {}
        MAP.update(connection, changes)
        expected = {k: v for k, v in sorted((expected | changes).items()) if v is not None}

        keys, spans = {key() for _ in range(20)}, [Span(key(), key()) for _ in range(8)]
        within = [[e for e in expected.items() if low <= e[0] < high] for low, high in spans]
        assert list(MAP.checked(connection)) == list(expected.items())
        assert MAP.get(connection, keys) == {k: expected[k] for k in keys & expected.keys()}
        assert MAP.counts(connection, spans) == list(map(len, within))
        for step in (1, -1):
            scans = MAP.scans(connection, spans, descending=step < 0)
            assert [list(scans.get(n, ()))[::step] for n in range(len(spans))] == within


@pytest.mark.parametrize("change", ["entries = 0", "last = last || 'z'", "content = 'x'"])
def test_a_chunk_that_would_be_misread_is_found(connection, change):
    MAP.update(connection, {f"key {n}": "value" for n in range(20)})
    connection.execute(f"UPDATE maps SET {change} WHERE first = 'key 0'")

    with pytest.raises(ValueError, match=r"chunk|frame"):
        list(MAP.checked(connection))
