from hypothesis import given
from hypothesis import strategies as st

from infra.worker.masking import Masker


def streamed(secrets, pieces):
    masker = Masker(secrets)
    return b"".join(map(masker.feed, pieces)) + masker.feed(b"", last=True)


@given(
    secrets=st.lists(st.text("abc", min_size=1, max_size=5), max_size=3),
    pieces=st.lists(st.text("abc", max_size=6).map(str.encode), max_size=8),
)
def test_exactly_the_secrets_vanish_however_the_stream_is_cut(secrets, pieces):
    whole = b"".join(pieces)
    covered = {
        start + offset
        for secret in secrets
        for start in range(len(whole))
        if whole.startswith(secret.encode(), start)
        for offset in range(len(secret))
    }
    shown = streamed(secrets, pieces)
    assert shown == Masker(secrets).mask(whole)
    assert shown.replace(b"*", b"") == bytes(b for i, b in enumerate(whole) if i not in covered)


def test_only_what_may_begin_a_secret_is_held_back():
    masker = Masker(["hunter2"])
    assert masker.feed(b"the hunt") == b"the "
    assert masker.feed(b" is on") == b"hunt is on"


def test_the_lines_of_a_long_secret_are_masked_apart():
    key = "{\n  first-line-of-key\n  second-line-of-key\n}\n"
    assert streamed([key], [b"{ first-line-of-key second-line-of-key }"]) == b"{ *** *** }"


def test_an_empty_secret_masks_nothing():
    assert streamed(["", " "], [b"a b"]) == b"a b"
