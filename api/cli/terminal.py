"""The terminal's input and output. Control characters in users' text are escaped here."""

import json
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

import click

Advance = Callable[[int, int | None], None]
"""Told how much is done, and of how much."""

# Control characters other than tab and newline, and those that reorder or break a line.
_STEERING = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def inert(text: str) -> str:
    return _STEERING.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def say(text: object) -> None:
    """A result, on standard output."""
    click.echo(inert(str(text)))


def tell(text: object) -> None:
    """A note or an error, on standard error."""
    print(inert(str(text)), file=sys.stderr)  # which a progress bar redirects to above itself


def say_json(document: object, indent: int | None = 2) -> None:
    text = json.dumps(document, ensure_ascii=False, indent=indent)
    click.echo(_STEERING.sub(lambda found: f"\\u{ord(found[0]):04x}", text).encode())


def pour(chunks: Iterable[bytes]) -> None:
    """A log or a file: byte for byte into a pipe, and as inert text onto a terminal."""
    if not sys.stdout.isatty():
        for chunk in chunks:
            click.echo(chunk, nl=False)
        return
    import codecs

    for text in codecs.iterdecode(chunks, "utf-8", "replace"):
        click.echo(inert(re.sub("\r\n?", "\n", click.unstyle(text))), nl=False)


@contextmanager
def progress(label: str) -> Iterator[Advance]:
    """A bar on a terminal, and elsewhere a line for each tenth."""
    if not sys.stderr.isatty():
        yield _by_tenths(label)
        return
    from rich import progress as bars
    from rich.console import Console

    columns = (
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        bars.TimeElapsedColumn(),
    )
    console = Console(stderr=True, soft_wrap=True)
    with bars.Progress(*columns, console=console, transient=True) as bar:
        task = bar.add_task(inert(label), total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


def _by_tenths(label: str) -> Advance:
    told = 0

    def advance(done: int, total: int | None) -> None:
        nonlocal told
        if total and (tenths := 10 * done // total) > told:
            told = tenths
            tell(f"{label}: {done:,} of {total:,}")

    return advance


def hidden_value(prompt: str) -> str:
    """Never an argument, which the shell's history and the process list would show."""
    if sys.stdin.isatty():
        return str(click.prompt(prompt, hide_input=True, err=True))
    text = sys.stdin.buffer.read().decode("utf-8-sig", "surrogateescape")
    return text.removesuffix("\n").removesuffix("\r")
