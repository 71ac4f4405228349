import os

import pytest

from infra.worker.outputs import MAX_BYTES, BadOutputs, read_outputs


@pytest.fixture
def file(tmp_path):
    return tmp_path / "outputs"


def read(file):
    return read_outputs(str(file), {"PIN": "20", "KEY": 'hunter"2', "PAIR": "a=one\nb=two"})


@pytest.mark.parametrize(
    ("content", "outputs"),
    [
        ("", {}),
        ("\ufeffa=1\r\n\r\n  \nb=x=y ", {"a": "1", "b": "x=y "}),
        ("a=1\na=2\nempty=\n", {"a": "2", "empty": ""}),
        ("行数=4\u20282", {"行数": "4\u20282"}),
        ("n=12005\nn20=20", {"n": "12005", "n20": "20"}),
        ("a<<END\nx=1\n\n END\nb<<END\nEND\nc=2", {"a": "x=1\n\n END\nb<<END", "c": "2"}),
        ("a<<x==\nx==\nb=1<<2\nc<<.\n\n\n.", {"a": "", "b": "1<<2", "c": "\n"}),
        ("\ufeffa<<END\r\n1\r\n2\r\nEND\r\n", {"a": "1\n2"}),
        ("a<<END\n1\r\n2\r\nEND\n", {"a": "1\r\n2\r"}),
    ],
)
def test_outputs_are_read(file, content, outputs):
    file.write_bytes(content.encode())
    assert read(file) == outputs


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        (b"rows", "is not of the form name=value"),
        (b"=1", "needs a name"),
        (b"row count=1", "needs a name"),
        (b"n" * 129 + b"=1", "needs a name"),
        (b"a<<END\n1END", "starts a value that never ends"),
        (b"a<<\n\n", "needs a word after <<"),
        (b"a b<<END\nEND", "needs a name"),
        (b"a=\xff", "is not UTF-8"),
        (b"a=\0", "holds a NUL"),
        pytest.param(b"a=" + b"x" * MAX_BYTES, "goes over the limit of 64 KiB", id="too large"),
    ],
)
def test_a_bad_line_is_named(file, line, problem):
    file.write_bytes(b"good=1\n\n" + line)
    with pytest.raises(BadOutputs, match=rf"^Line 3 of \$FLOWLEDGER_OUTPUT {problem}"):
        read(file)


@pytest.mark.parametrize("make", [os.mkfifo, os.mkdir, lambda path: path.symlink_to(__file__)])
def test_only_a_regular_file_is_read(file, make):
    make(file)
    with pytest.raises(BadOutputs, match="not a readable, regular file"):
        read(file)


@pytest.mark.parametrize(
    "content", ['url=db://ana:hunter"2@host', r'a={"key": "hunter\"2"}', "a=one\nb=two"]
)
def test_a_long_secret_is_refused_and_not_repeated(file, content):
    file.write_text(content)
    with pytest.raises(BadOutputs, match=r"holds the secret (KEY|PAIR),") as refusal:
        read(file)
    assert "hunter" not in str(refusal.value)
