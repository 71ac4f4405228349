"""Reading the `name=value` lines that a task wrote to $FLOWLEDGER_OUTPUT."""

import codecs
import os
import stat

from infra.worker.masking import MASK, Masker

MAX_BYTES = 64 * 1024
MAX_NAME_LENGTH = 128


class BadOutputs(Exception):
    def __init__(self, problem: str, line: int | None = None) -> None:
        where = f"Line {line} of $FLOWLEDGER_OUTPUT" if line else "$FLOWLEDGER_OUTPUT"
        super().__init__(f"{where} {problem}.")


def read_outputs(path: str, masker: Masker) -> dict[str, str]:
    """A later line replaces an earlier one of the same name."""
    content = _read(path)
    if len(content) > MAX_BYTES:
        line = content.count(b"\n", 0, MAX_BYTES) + 1
        raise BadOutputs(f"goes over the limit of {MAX_BYTES // 1024} KiB in all", line)
    # Masking comes first, because a secret may span lines.
    lines = masker.mask(content.removeprefix(codecs.BOM_UTF8)).split(b"\n")
    return dict(_parse(line, number) for number, line in enumerate(lines, 1) if line.strip())


def _read(path: str) -> bytes:
    try:
        # The task chose what lies here: a FIFO would block us, and a link could lead anywhere.
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW)
    except FileNotFoundError:
        return b""
    except OSError:
        raise BadOutputs("is not a readable, regular file") from None
    try:
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            raise BadOutputs("is not a readable, regular file")
        return os.read(descriptor, MAX_BYTES + 1)
    finally:
        os.close(descriptor)


def _parse(line: bytes, number: int) -> tuple[str, str]:
    try:
        name, equals, value = line.removesuffix(b"\r").decode().partition("=")
    except UnicodeDecodeError:
        raise BadOutputs("is not UTF-8", number) from None
    if not equals:
        raise BadOutputs("is not of the form name=value", number)
    if MASK.decode() in name:
        raise BadOutputs("has a secret in its name", number)
    if not name.isidentifier() or len(name) > MAX_NAME_LENGTH:
        raise BadOutputs(
            f"needs a name of up to {MAX_NAME_LENGTH} letters, digits and underscores, "
            "not starting with a digit",
            number,
        )
    if "\0" in value:
        raise BadOutputs("holds a NUL character", number)
    return name, value
