"""What someone should know about the first run of a version that has just gone live."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from shlex import quote

from commands.access.authorization import may_read
from commands.instances.needs import ticks_in_window, upstream_tasks
from commands.instances.versions import timetable_of
from commands.work import Reader
from domain.instances.cursors import CURSORS
from domain.instances.instance import SLOTS, tick_slot
from domain.tasks.task import Task

MOST_NOTES = 20


def first_run_notes(reader: Reader, tasks: Sequence[Task]) -> list[str]:
    notes: list[str] = []
    for task in tasks:
        if len(notes) < MOST_NOTES and task.eras:
            notes += _notes_on(reader, task)
    return notes[:MOST_NOTES]


def backfill_command(reader: Reader, task: Task, first: datetime, last: datetime) -> str:
    zone = timetable_of(reader, task.project, task.eras[-1].schedule).zone
    dates = f"--from {first.astimezone(zone).date()} --to {last.astimezone(zone).date()}"
    return f"flowledger backfill --task {quote(task.name)} {dates} --project {quote(task.project)}"


def _notes_on(reader: Reader, task: Task) -> Iterator[str]:
    assert task.live
    if (cursor := reader.find(CURSORS, task.id)) is None:
        yield f"{task.name} is expired: its schedule has no tick left."
        return
    at = cursor.next.tick
    for edge, id in task.live.upstreams():
        if edge.window == "previous":
            continue
        for upstream in upstream_tasks(reader, edge, id):
            if not upstream.eras or not may_read(reader, upstream.project):
                continue
            ticks = ticks_in_window(reader, edge, task.project, task.live, at, upstream)
            if ticks and ticks[-1] > at:
                yield (
                    f"{task.name} will wait for ticks of {upstream.name} that are later than its "
                    "own. For yesterday's, write `window: {unit: day, from: -1, to: -1}`."
                )
            early = [tick for tick in ticks if tick <= upstream.eras[0].since]
            reader.prefetch(SLOTS, (tick_slot(upstream.id, tick) for tick in early))
            missing = [t for t in early if reader.find(SLOTS, tick_slot(upstream.id, t)) is None]
            if missing and edge.if_missing == "block":
                command = backfill_command(reader, upstream, missing[0], missing[-1])
                yield (
                    f"The first run of {task.name} needs ticks of {upstream.name} from before that "
                    f"went live. Fill them: `{command}`."
                )
