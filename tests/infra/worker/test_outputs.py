import os

import pytest

from infra.worker.masking import Masker
from infra.worker.outputs import MAX_BYTES, BadOutputs, read_outputs


@pytest.fixture
def file(tmp_path):
    return tmp_path / "outputs"


def read(file):
    return read_outputs(str(file), Masker(["hunter2", "two\nlines"]))


@pytest.mark.parametrize(
    ("content", "outputs"),
    [
        ("", {}),
        ("\ufeffa=1\r\n\r\n  \nb=x=y ", {"a": "1", "b": "x=y "}),
        ("a=1\na=2\nempty=\n", {"a": "2", "empty": ""}),
        ("行数=4\u20282", {"行数": "4\u20282"}),
        ("url=db://ana:hunter2@host\nkey=two\nlines", {"url": "db://ana:***@host", "key": "***"}),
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
        (b"hunter2=1", "has a secret in its name"),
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
