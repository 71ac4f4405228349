import json
import unicodedata
from urllib.parse import quote_plus

import orjson
import pytest
from hypothesis import given
from hypothesis import strategies as st

from domain.erasures.spellings import Spellings

TEXT = 'Zoë "Z" a/b@example.org'


@pytest.mark.parametrize(
    "stored",
    [
        TEXT.encode(),
        json.dumps(TEXT).encode(),
        json.dumps(TEXT, ensure_ascii=False).encode(),
        json.dumps(TEXT).replace("/", r"\/").encode(),
        quote_plus(TEXT).encode(),
        unicodedata.normalize("NFD", TEXT).encode(),
        TEXT.encode("utf-16"),
        TEXT.encode("cp1252"),
    ],
)
def test_a_text_is_found_however_it_is_stored_and_can_be_read_again(stored):
    pieces = [b"before ", stored[:5], stored[5:], b" after"]
    match = Spellings(TEXT).find(pieces)
    assert unicodedata.normalize("NFC", match.text_in(pieces)) == TEXT


@pytest.mark.parametrize("asked", [TEXT.upper(), TEXT.lower()])
@pytest.mark.parametrize("stored", [TEXT, TEXT.swapcase()])
def test_case_makes_no_difference(asked, stored):
    spellings = Spellings(asked)
    for text in (stored, json.dumps(stored), quote_plus(stored)):
        assert spellings.are_in(text) and spellings.may_be_in(orjson.dumps(text))
        assert "example" not in spellings.replaced(text, "").lower()
        assert spellings.find([text.encode()]).text_in([text.encode()]) == stored
    for content in (stored.encode("utf-16"), stored.encode("cp1252")):
        assert spellings.find([content]).text_in([content]) == stored


def test_only_letters_have_a_case():
    assert Spellings("ΝΊΚΟΣ").are_in("Νίκος")
    assert not Spellings("\u4e41" * 3).find([("\u4e61" * 3).encode("utf-16")])


@given(st.lists(st.text("ab", max_size=4)), st.text("ab", min_size=3, max_size=6))
def test_where_a_log_is_cut_makes_no_difference(chunks, text):
    pieces = [chunk.encode() for chunk in chunks]
    match = Spellings(text).find(pieces)
    assert (match and match.text_in(pieces)) == (text if text in "".join(chunks) else None)


def test_a_value_holds_a_text_in_its_names_and_numbers_but_not_across_an_escape():
    assert Spellings("5551234").are_in({"phone": [15551234]})
    assert Spellings("ann").are_in({"ann": None})
    assert not Spellings("nancy").are_in("\nancy")
