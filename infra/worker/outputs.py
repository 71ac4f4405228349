"""Reading what a task left: `name=value` lines in $FLOWLEDGER_OUTPUT, or a fork's outcome."""

import codecs
import json
import os
import stat

from infra.worker.masking import MASK, Masker

MAX_BYTES = 64 * 1024
MAX_NAME_LENGTH = 128
MAX_MESSAGE_LENGTH = 2000
_MAX_OUTCOME_BYTES = 1024 * 1024  # JSON can take six bytes for one


class BadOutputs(Exception):
    pass


class _BadFile(BadOutputs):
    def __init__(self, problem: str, line: int | None = None) -> None:
        where = f"Line {line} of $FLOWLEDGER_OUTPUT" if line else "$FLOWLEDGER_OUTPUT"
        super().__init__(f"{where} {problem}.")


def read_outputs(path: str, masker: Masker) -> dict[str, str]:
    """A later line replaces an earlier one of the same name."""
    content = _read(path, MAX_BYTES)
    if len(content) > MAX_BYTES:
        line = content.count(b"\n", 0, MAX_BYTES) + 1
        raise _BadFile(f"goes over the limit of {MAX_BYTES // 1024} KiB in all", line)
    # Masking comes first, because a secret may span lines.
    lines = masker.mask(content.removeprefix(codecs.BOM_UTF8)).split(b"\n")
    return dict(_parse(line, number) for number, line in enumerate(lines, 1) if line.strip())


def read_outcome(path: str, masker: Masker) -> tuple[dict[str, str], str | None]:
    """The outputs of a type written in Python, which may span lines, and why it failed."""
    try:
        outputs, message = json.loads(_read(path, _MAX_OUTCOME_BYTES) or b"[{}, null]")
        masked = {masker.mask_text(name): masker.mask_text(outputs[name]) for name in outputs}
        if message is not None:
            message = masker.mask_text(message).replace("\0", "")[:MAX_MESSAGE_LENGTH]
    except (ValueError, TypeError, AttributeError, LookupError, RecursionError):
        raise BadOutputs("The task left an outcome that cannot be read.") from None
    return checked_outputs(masked), message


def checked_outputs(outputs: dict[str, str]) -> dict[str, str]:
    for name, value in outputs.items():
        if problem := _problem(name, value):
            raise BadOutputs(f"The output {name[:MAX_NAME_LENGTH]!r} {problem}.")
    size = sum(len(f"{name}={value}\n".encode(errors="replace")) for name, value in outputs.items())
    if size > MAX_BYTES:
        raise BadOutputs(f"The outputs go over the limit of {MAX_BYTES // 1024} KiB in all.")
    return outputs


def is_name(name: str) -> bool:
    return name.isidentifier() and len(name) <= MAX_NAME_LENGTH


def _read(path: str, limit: int) -> bytes:
    try:
        # The task chose what lies here: a FIFO would block us, and a link could lead anywhere.
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW)
    except FileNotFoundError:
        return b""
    except OSError:
        raise _BadFile("is not a readable, regular file") from None
    try:
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            raise _BadFile("is not a readable, regular file")
        return os.read(descriptor, limit + 1)
    finally:
        os.close(descriptor)


def _parse(line: bytes, number: int) -> tuple[str, str]:
    try:
        name, equals, value = line.removesuffix(b"\r").decode().partition("=")
    except UnicodeDecodeError:
        raise _BadFile("is not UTF-8", number) from None
    if not equals:
        raise _BadFile("is not of the form name=value", number)
    if problem := _problem(name, value):
        raise _BadFile(problem, number)
    return name, value


def _problem(name: str, value: str) -> str | None:
    if MASK.decode() in name:
        return "has a secret in its name"
    if not is_name(name):
        return (
            f"needs a name of up to {MAX_NAME_LENGTH} letters, digits and underscores, "
            "not starting with a digit"
        )
    return "holds a NUL character" if "\0" in value else None
