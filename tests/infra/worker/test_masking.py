import html
import json
import shlex
import subprocess
from urllib.parse import quote

import psycopg.sql
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pymysql.converters import escape_string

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


def in_bash(code):
    def printed(text):
        command = ["bash", "-c", f"exec 2>&1; {code}", "bash", text]
        return subprocess.run(command, capture_output=True, text=True).stdout

    return printed


@pytest.mark.parametrize("secret", ["left'right", 'left"right', "left\\'\" $&</right"])
def test_a_secret_is_masked_as_programs_escape_it(secret):
    shell = map(in_bash, ['set -x; : "$1"', 'printf %q "$1"', "v=$1; declare -p v"])
    for escape in (repr, json.dumps, shlex.quote, quote, html.escape, *shell):
        for text in (secret, f"a {secret} \"b\" 'c'"):
            shown = Masker([secret]).mask_text(escape(text))
            assert "***" in shown and "left" not in shown and "right" not in shown


def test_a_secret_is_masked_as_drivers_and_a_shell_with_no_locale_quote_it():
    secret = "left\\'\"é right"
    for escape in (psycopg.sql.quote, escape_string, in_bash('LC_ALL=C; printf %q "$1"')):
        shown = Masker([secret]).mask_text(escape(secret))
        assert "***" in shown and "left" not in shown and "right" not in shown


def test_escapes_beyond_ascii_and_within_escapes_are_masked():
    secret = 'sé"cret\n1'
    for text in (ascii(secret), repr(secret.encode()), repr(json.dumps(secret))):
        assert "cret" not in Masker([secret]).mask_text(text)
    assert Masker(["sécret"]).mask_text("bad key sÃ©cret") == "bad key ***"
