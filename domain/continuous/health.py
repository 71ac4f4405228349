"""What a continuous task's state and progress call for: a release, a measurement or an alert."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from shlex import quote
from typing import Literal

from pydantic import ByteSize

from domain.alerts.alert import Alert, AlertKind, Notice, cause_of
from domain.alerts.notices import Sighting, about, audience, how_to_see, last_alert, log_of, watches
from domain.alerts.rules import Rule
from domain.continuous.progress import MEASURE_EVERY, Progress
from domain.continuous.restarts import FAILING_AFTER, is_steady
from domain.continuous.supervisor import Held, Supervisor, latest_chore, supervisor_of
from domain.installation.outages import CLOCK_TOLERANCE
from domain.instances.instance import ENDED, EXPECTANT, Instance
from domain.kernel.durations import format_duration
from domain.projects.credentials import Source
from domain.reader import Reader
from domain.tasks.task import Task

DROP_OVERDUE_AFTER = timedelta(minutes=10)
REMIND_OF_LAG_AFTER = timedelta(hours=1)
QUIET_AFTER_RESOLVING = timedelta(minutes=1)  # for a figure that hovers at its limit
MUCH_WAL = 2**30

Trouble = Literal["frozen", "halted", "failing", "silent"]


def released_by(reader: Reader, supervisor: Supervisor, progress: Progress) -> list[Instance]:
    """Those that wait for the task, and whose tick it has newly passed."""
    passed, is_current = passed_by(reader, progress), (progress.attempt or 0) > supervisor.outdated
    if not (passed and is_current) or supervisor.has_passed(passed):
        return []
    task = reader.load(Task, supervisor.task_id)
    # A wait in another project names only what its edge does, which may be the workflow.
    names = filter(None, (task.id, task.live_workflow_id))
    ids = [id for name in names for id in reader.scan(EXPECTANT, name)]
    return [
        each
        for each in reader.load_all(Instance, ids)
        if each.scheduled_at <= passed and not supervisor.has_passed(each.scheduled_at)
    ]


def passed_by(reader: Reader, progress: Progress) -> datetime | None:
    """No source has committed what is yet to come, however far ahead its clock is."""
    passed, at = progress.passed, progress.reported_at
    return min(passed, at) if passed and at and at <= reader.now + CLOCK_TOLERANCE else None


def trouble_of(instance: Instance, progress: Progress, now: datetime) -> Trouble | None:
    if instance.state == "frozen":
        return "frozen"
    if instance.state == "failed":
        return "halted"
    has_recovered = instance.state == "running" and is_steady(instance.started_at, now)
    if instance.retries_spent >= FAILING_AFTER and not has_recovered:
        return "failing"
    signs_of_life = filter(None, (progress.reported_at, instance.started_at, instance.created_at))
    return "silent" if _is_old(max(signs_of_life), now) else None


def needs_measuring(reader: Reader, supervisor: Supervisor, progress: Progress) -> bool:
    """A mirror that does not report the WAL that it holds has a chore ask its source."""
    instance = reader.load(Instance, supervisor.instance)
    if not (supervisor.held and (trouble := trouble_of(instance, progress, reader.now))):
        return False
    if (last := latest_chore(reader, supervisor, "measure")) is None:
        return True
    if last.ended_at is None:
        return False
    has_run_since = trouble in ("frozen", "halted") and not _is_after_its_start(last, instance)
    return has_run_since or _is_old(last.ended_at, reader.now)


def _is_old(moment: datetime, now: datetime) -> bool:
    return now - moment >= MEASURE_EVERY


def _is_after_its_start(chore: Instance, instance: Instance) -> bool:
    return chore.created_at >= (instance.started_at or instance.created_at)


def new_sightings(reader: Reader, supervisor: Supervisor, progress: Progress) -> list[Sighting]:
    instance = reader.load(Instance, supervisor.instance)
    trouble = trouble_of(instance, progress, reader.now)
    found = [
        _keeps_failing(reader, instance) if trouble == "failing" else None,
        _holds_wal(reader, supervisor, instance, trouble, progress.wal_bytes),
        undropped(reader, supervisor),
    ]
    new = list(_lags(reader, instance, progress))
    for each in filter(None, found):
        if (last := last_alert(reader, each.notice.cause)) is None or _may_recur(reader, last):
            new.append(each._replace(outdated=last.id if last else None))
    return new


def _may_recur(reader: Reader, alert: Alert) -> bool:
    return bool(alert.resolved_at and abs(reader.now - alert.resolved_at) >= QUIET_AFTER_RESOLVING)


def recovery(reader: Reader, instance: Instance) -> str | None:
    """How its failures came to an end, if they have."""
    supervisor = supervisor_of(reader, instance.task_id)
    if not supervisor or supervisor.ended or supervisor.instance != instance.id:
        return "It has been taken out of production."
    is_well = instance.state == "running" and is_steady(instance.started_at, reader.now)
    return "It is running steadily again." if is_well else None


def resolution(reader: Reader, alert: Alert, instance: Instance, progress: Progress) -> str | None:
    """How the cause of an alert about lag or WAL was mended, if it was."""
    supervisor = reader.load(Supervisor, Supervisor.id_of(instance.task_id))
    is_current = not supervisor.ended and supervisor.instance == instance.id
    if alert.kind == "lagging":
        rule, lag = reader.load(Rule, str(alert.watch_id)), progress.lag_seconds
        if rule.deleted or not (rule.lag and is_current):
            return "Its lag is no longer watched."
        is_near = lag is not None and lag <= rule.lag.total_seconds()
        return f"It lags by no more than {format_duration(rule.lag)}." if is_near else None
    if alert.kind == "wal_held" and is_current and supervisor.held:
        size = progress.wal_bytes
        is_following = instance.state == "running" and not trouble_of(
            instance, progress, reader.now
        )
        is_well = is_following and size is not None and size < MUCH_WAL
        return "It is following again, and holds little WAL." if is_well else None
    drop = instance if alert.kind == "not_dropped" else latest_chore(reader, supervisor, "drop")
    is_dropped = drop and drop.state == "succeeded" and drop.message is None
    return "Its slot has been dropped." if is_dropped else None


def _series(instance: Instance) -> int:
    """The same for all the attempts of one series of failures."""
    is_counted = instance.state in ("waiting", "frozen")
    return instance.attempts - instance.retries_spent + is_counted


def _keeps_failing(reader: Reader, instance: Instance) -> Sighting | None:
    if instance.state == "running":  # it has no message until it fails again
        return None
    text = (
        f"It has failed {instance.retries_spent} times in a row, and goes on being restarted.\n"
        f"Attempt {instance.attempts}: {(instance.message or '')[:1000]}\n"
        f"Its log: {how_to_see('logs', instance)}"
    )
    return _sighting(reader, instance, "failing", _series(instance), "keeps failing", text)


def _holds_wal(
    reader: Reader,
    supervisor: Supervisor,
    instance: Instance,
    trouble: Trouble | None,
    size: int | None,
) -> Sighting | None:
    """Once when it has stopped following, and in any state at 1 GiB and each doubling of that."""
    if not supervisor.held:
        return None
    measure, source = _measure_during(reader, supervisor, instance, trouble), supervisor.held.source
    if measure and measure.state != "succeeded":
        level, amount, why = -1, "an unknown amount", f"\nIt was not measured: {measure.message}"
    elif size is not None and (size >= MUCH_WAL or (measure and trouble != "silent")):
        level, amount, why = (size // MUCH_WAL).bit_length(), _in_units(size), ""
    else:
        return None
    name = reader.load(Task, instance.task_id).name
    text = (
        f"It is {trouble or 'behind'}, and its slot keeps {source} from deleting WAL, which can "
        f"fill the disk there.{why}\nGet it following again, or have the slot dropped: "
        f"flowledger task offline {quote(name)} --project {quote(instance.project)}"
    )
    # By the day too, or a mirror that runs for months would alert of its first backlog alone.
    occasion = (_series(instance), level, reader.now.date())
    return _sighting(reader, instance, "wal_held", occasion, f"holds {amount} of WAL", text)


def _in_units(size: int) -> str:
    return ByteSize(size).human_readable(separator=" ")


def _measure_during(
    reader: Reader, supervisor: Supervisor, instance: Instance, trouble: Trouble | None
) -> Instance | None:
    measure = latest_chore(reader, supervisor, "measure")
    if not (trouble and measure and measure.ended_at) or _is_old(measure.ended_at, reader.now):
        return None
    return measure if trouble == "failing" or _is_after_its_start(measure, instance) else None


def undropped(reader: Reader, supervisor: Supervisor) -> Sighting | None:
    drop, left = latest_chore(reader, supervisor, "drop"), supervisor.dropped
    if not (drop and left) or (drop.state == "succeeded" and drop.message is None):
        return None
    if drop.state not in ENDED and reader.now - drop.created_at < DROP_OVERDUE_AFTER:
        return None
    why = drop.message or f"No worker has done so in {format_duration(DROP_OVERDUE_AFTER)}."
    text = (
        f"What it made in {left.source} could not be dropped, and holds WAL there until it is. "
        f"{why[:1000]}\nRun this in {left.source}:\n{left.sql}"
    )
    return _sighting(reader, drop, "not_dropped", None, f"left a slot in {left.source}", text)


def left_behind(reader: Reader, supervisor: Supervisor, left: Held, was: Source) -> Sighting:
    """No chore can reach the database that a source named before, since that URL is destroyed."""
    text = (
        f"{left.source} no longer leads to {was.location}, where the slot holds WAL until it is "
        f"dropped. Unless the new URL is only another way to that database, run there:\n{left.sql}"
    )
    instance, what = reader.load(Instance, supervisor.instance), "may have left a slot behind"
    return _sighting(reader, instance, "not_dropped", was.sealed, what, text)


def _lags(reader: Reader, instance: Instance, progress: Progress) -> Iterator[Sighting]:
    if progress.lag_seconds is None or instance.state == "frozen":
        return
    task, lag = reader.load(Task, instance.task_id), timedelta(seconds=progress.lag_seconds)
    for rule in watches(reader, Rule, task.project) if task.live else ():
        if not (rule.lag and lag > rule.lag and rule.covers(task)):
            continue
        last = last_alert(reader, cause := cause_of("lagging", rule.id, instance.id))
        if (
            last
            and abs(reader.now - last.raised_at) < REMIND_OF_LAG_AFTER
            and not _may_recur(reader, last)
        ):
            continue
        notice = Notice(
            kind="lagging",
            cause=cause,
            title=f"{task.name} lags by {format_duration(lag)}",
            text=f"That is over {format_duration(rule.lag)}. It is {instance.state}, and its last "
            f"report counts {sum(progress.rows.values()):,} rows.\n"
            f"Its progress: {how_to_see('instance show', instance)}",
            rules=(rule.name,),
            watch_id=rule.id,
            **about(instance),
            **audience(reader, [task], [rule]),
        )
        yield Sighting(task.project, notice, outdated=last.id if last else None)


def _sighting(
    reader: Reader, instance: Instance, kind: AlertKind, occasion: object, what: str, text: str
) -> Sighting:
    task = reader.load(Task, instance.task_id)
    notice = Notice(
        kind=kind,
        cause=cause_of(kind, instance.id, occasion),
        title=f"{task.name} {what}",
        text=text,
        log=log_of(reader, instance, instance.attempts),
        **about(instance),
        **audience(reader, [task], owners=True),
    )
    return Sighting(task.project, notice)
