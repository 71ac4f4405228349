"""What someone should know about the first run of a version that has just gone live."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from itertools import islice
from shlex import quote

from domain.access.authorization import may_read
from domain.instances.cursors import INSTANT, tick_after
from domain.instances.instance import STATUSES, tick_key
from domain.kernel.errors import Invalid
from domain.reader import OverBudget, Reader
from domain.schedules.history import ScheduleHistory
from domain.schedules.timetable import Timetable
from domain.schedules.windows import Range, expected_ticks, upstream_expired
from domain.scheduling.needs import upstream_tasks
from domain.scheduling.tick_view import deciding
from domain.scheduling.versions import history_of, timetable_of
from domain.tasks.edges import Edge
from domain.tasks.lookup import visible_name
from domain.tasks.task import Task

MOST_NOTES = 20
STEPS_FOR_NOTES = 500_000


def first_run_notes(reader: Reader, tasks: Sequence[Task]) -> list[str]:
    """The notes stop when their budget runs out, so that they never fail a submit."""
    notes = (note for task in tasks if task.eras for note in _notes_on(reader, task))
    found: list[str] = []
    with suppress(OverBudget, Invalid), reader.budget(STEPS_FOR_NOTES):
        found.extend(islice(notes, MOST_NOTES))
    return found


def backfill_command(reader: Reader, task: Task, first: datetime, last: datetime) -> str:
    zone = timetable_of(reader, task.project, task.eras[-1].schedule).zone
    dates = f"--from {first.astimezone(zone).date()} --to {last.astimezone(zone).date()}"
    return f"flowledger backfill --task {quote(task.name)} {dates} --project {quote(task.project)}"


def _notes_on(reader: Reader, task: Task) -> Iterator[str]:
    assert task.live
    era, history = task.eras[-1], history_of(reader, task)
    if era.since > reader.now:
        yield (
            f"The instances of {task.name} that were made ahead stand, so its new schedule begins "
            f"at {era.since + INSTANT:%Y-%m-%dT%H:%M:%SZ}. A change that asks to regenerate "
            "replaces them."
        )
    if (at := tick_after(history, max(reader.now, era.since))) is None:
        yield f"{task.name} is expired: its schedule has no tick left."
        return
    for edge, id in task.live.upstreams():
        for upstream in upstream_tasks(reader, edge, id) if edge.window != "previous" else ():
            if not upstream.eras or not may_read(reader, upstream.project):
                continue
            if isinstance(edge.window, Range) or upstream.eras[-1].schedule != era.schedule:
                yield from _notes_on_edge(reader, task, history.current, at, edge, upstream)


def _notes_on_edge(
    reader: Reader, task: Task, own: Timetable, at: datetime, edge: Edge, upstream: Task
) -> Iterator[str]:
    name, history = visible_name(reader, upstream, task.project), history_of(reader, upstream)
    ticks = expected_ticks(edge.window, own, at, history)
    reader.spend(len(ticks))
    if _looks_ahead(edge, own, at, history):
        yield (
            f"{task.name} will wait for ticks of {name} that are later than its own. "
            "For yesterday's, write `window: {unit: day, from: -1, to: -1}`."
        )
    if edge.if_missing == "pass":
        return
    if upstream_expired(edge.window, own, at, history):
        yield (
            f"The first run of {task.name} will block, since {name} is expired then. Extend its "
            "schedule's range, or set `if_missing: pass` on the edge."
        )
    past = [tick for tick in ticks if tick < reader.now]
    keys = {tick: tick_key(upstream.id, tick) for tick in past}
    reader.prefetch(STATUSES, keys.values())
    if missing := [t for t in past if not deciding(reader.scan(STATUSES, keys[t]), "scheduled")]:
        command = backfill_command(reader, upstream, missing[0], missing[-1])
        yield (
            f"The first run of {task.name} needs ticks of {name} that have no instance. "
            f"Fill them: `{command}`."
        )


def _looks_ahead(edge: Edge, own: Timetable, first: datetime, upstream: ScheduleHistory) -> bool:
    """Tried at its first tick, and at the earliest of each of its next days."""
    at: datetime | None = first
    for _ in range(2 if isinstance(edge.window, Range) else 8):
        if at is None:
            break
        if (ticks := expected_ticks(edge.window, own, at, upstream)) and ticks[-1] > at:
            return True
        tomorrow = own.whole_day(at.astimezone(own.zone).date() + timedelta(days=1))
        at = own.next_after(tomorrow.start - INSTANT)
    return False
