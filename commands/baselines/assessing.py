"""Turning forecasts, which are made off the writer's lock, into events and alerts."""

from shlex import quote
from typing import NamedTuple

from commands.alerts.raising import Sighting, audience, last_alert, raise_once
from commands.alerts.watches import deadline_to_judge
from commands.baselines.forecasting import Durations, Forecast, forecast
from commands.tasks.lookup import listed
from commands.work import Reader, Work
from domain.alerts.alert import Notice, cause_of
from domain.baselines.baseline import Baseline, BaselineMet, BaselineMissed, assess
from domain.kernel.events import Event
from domain.tasks.task import Task


class Finding(NamedTuple):
    baseline: Baseline
    events: list[Event]
    notice: Notice | None


def examine(reader: Reader, baseline: Baseline, usual: Durations) -> Finding | None:
    """The news, if any: of a deadline that has just passed, or else of the next one."""
    passed = deadline_to_judge(reader, baseline)
    outlook = forecast(reader, baseline, passed or baseline.deadline_after(reader.now), usual)
    if passed:
        verdict = BaselineMet if outlook.state == "safe" else BaselineMissed
        events: list[Event] = [verdict(name=baseline.name, deadline=passed)]
    else:
        events = assess(baseline, outlook.state, outlook.deadline, reader.now)
    cause = cause_of(baseline.id, outlook.deadline, outlook.state)
    is_news = outlook.state != "safe" and not last_alert(reader, cause)
    notice = _warning(reader, baseline, outlook, cause) if is_news else None
    return Finding(baseline, events, notice) if events or notice else None


def record_finding(work: Work, finding: Finding) -> None:
    baseline = finding.baseline
    if work.load(Baseline, baseline.id) == baseline:  # or else the next look will tell
        work.record(baseline, finding.events)
        if finding.notice:
            raise_once(work, Sighting(baseline.project, finding.notice))


def _warning(reader: Reader, baseline: Baseline, outlook: Forecast, cause: str) -> Notice:
    missed, first = outlook.state == "missed", outlook.critical_path[0]
    lines = [
        f"It promises {listed(baseline.tasks.values())} by {baseline.local(outlook.deadline)}."
    ]
    if outlook.finish:
        lines.append(f"The finish is put at {baseline.local(outlook.finish)}.")
    else:
        lines.append(f"It will not finish unless someone acts: {first.task} {first.obstacle}.")
    lines.append(f"Critical path: {listed(step.task for step in outlook.critical_path)}.")
    name, project = quote(baseline.name), quote(baseline.project)
    lines.append(f"For the latest: flowledger baseline show {name} --project {project}")
    return Notice(
        kind="baseline_missed" if missed else "baseline_at_risk",
        cause=cause,
        title=f"The baseline {baseline.name} {'was missed' if missed else 'is at risk'}",
        text="\n".join(lines),
        instance=first.instance,
        **audience(reader, reader.load_all(Task, baseline.tasks), [baseline]),
    )
