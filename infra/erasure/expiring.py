"""A project's `keep_values` and `keep_logs`: erasing by age."""

from collections.abc import Sequence
from datetime import datetime
from functools import partial

from commands.erasures.erasing import begin_at_once
from commands.erasures.expiry import expired_among
from domain.access.actors import SYSTEM
from domain.erasures.erasure import ErasureCompleted, ErasureRequested
from domain.erasures.finders import Expired
from domain.erasures.finding import Seen
from domain.kernel.durations import parse_duration
from domain.kernel.model import Model
from infra.erasure.erasing import Eraser
from infra.erasure.searching import StoredContents
from projections.event_streams import stream_events
from projections.events import last_position, lines_between

EVENTS_A_SLICE = 5000
STREAMS_A_READ = 200
MOST_EVENTS_AN_ERASURE = 20_000

# After these a stream may be finished. Any other event is followed by one of them.
_ENDINGS = [
    f"flowledger.{name}"
    for name in (
        *("instance.succeeded", "instance.failed", "instance.killed", "instance.skipped"),
        "instance.not_selected",
        *("run.succeeded", "run.failed", "run.killed", "occurrence.sent", "alert.raised"),
    )
]


class Progress(Model):
    """It is no part of the ledger. Without it, a pass only starts from the beginning."""

    position: int = 0
    held: tuple[str, ...] = ()
    """Streams before that position which something unfinished still needed."""


def expire(eraser: Eraser, project: str, setting: str, kept_for: str) -> bool:
    """Erase what is older than that. Says whether there may be more."""
    key, head = f"{setting}/{project}", last_position(eraser.connection)
    stored = eraser.ask(lambda reader: reader.attachment(key))
    progress = Progress.model_validate_json(stored) if stored else Progress()
    cutoff = eraser.reads.now() - parse_duration(kept_for)
    finder = Expired(project, StoredContents(eraser.connection), logs=setting == "keep_logs")
    held = _examine(eraser, finder, progress.held, cutoff)
    position, is_over = min(progress.position, head), False
    while not is_over and len(finder.findings) < MOST_EVENTS_AN_ERASURE:
        eraser.go_on()
        last = min(head, position + EVENTS_A_SLICE)
        subjects, position = _ended(eraser, project, position, last, cutoff)
        held += _examine(eraser, finder, subjects, cutoff)
        is_over = position < last or last == head
    if findings := list({each.position: each for each in finder.findings}.values()):
        reason = f"The project's {setting} is {kept_for}."
        asked = ErasureRequested(by=SYSTEM.name, selector="age")
        erasure = eraser.submit(partial(begin_at_once, project=project, asked=asked), reason)
        eraser.order(erasure, findings, head)
        eraser.end(erasure, ErasureCompleted())
    if (reached := Progress(position=position, held=tuple(dict.fromkeys(held)))) != progress:
        eraser.submit(lambda work: work.attach(key, reached.model_dump_json().encode()))
    return not is_over


def _ended(
    eraser: Eraser, project: str, after: int, last: int, cutoff: datetime
) -> tuple[list[str], int]:
    """The project's streams with an ending before the cutoff, and the position that that is at."""
    subjects: dict[str, None] = {}
    for position, line in lines_between(eraser.connection, after, last, _ENDINGS):
        seen = Seen(line)
        if datetime.fromisoformat(seen.time) >= cutoff:
            return list(subjects), position - 1
        if seen.project == project:
            subjects[seen.subject] = None
    return list(subjects), last


def _examine(eraser: Eraser, finder: Expired, ids: Sequence[str], cutoff: datetime) -> list[str]:
    """Show the finder those that have expired. Returns those that are still needed."""
    held: list[str] = []
    for start in range(0, len(ids), STREAMS_A_READ):
        some = ids[start : start + STREAMS_A_READ]
        if not finder.logs:
            some, needed = eraser.ask(partial(expired_among, ids=some, cutoff=cutoff))
            held += needed
        for events in stream_events(eraser.connection, some).values():
            for event in events:
                if not finder.logs or datetime.fromisoformat(Seen(event.state).time) < cutoff:
                    finder.see(event.state)
    return held
