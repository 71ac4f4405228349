"""What a running wait is waiting for, by the values that it started with."""

from datetime import datetime, timedelta
from typing import NamedTuple

from domain.instances.decisions import Report
from domain.instances.instance import Instance
from domain.kernel.errors import Invalid
from domain.parameters.code import Filling
from domain.parameters.dates import Moment
from domain.reader import Reader
from domain.scheduling.versions import timetable_of, version_of
from domain.task_types.wait import Wait


class Waiting(NamedTuple):
    settings: Wait
    filling: Filling
    started_at: datetime
    times_out_at: datetime | None

    @property
    def ends_at(self) -> datetime | None:
        return self.settings.ends_at(self.filling, self.started_at)


def waiting_of(reader: Reader, instance: Instance) -> Waiting | None:
    """Its times count from the start of its attempt, so no restart moves them."""
    if not ((looking := instance.looking) and (started_at := instance.started_at)):
        return None
    version = version_of(reader, instance)
    settings, timeout = version.definition.settings, version.definition.timeout
    assert isinstance(settings, Wait)
    filling = Filling(looking.params, looking.outside, _moment(reader, instance))
    return Waiting(settings, filling, started_at, started_at + timeout if timeout else None)


def known_end(reader: Reader, instance: Instance) -> datetime | timedelta | None:
    """For a forecast: when a wait for a time will end, or how long after it starts."""
    definition = version_of(reader, instance).definition
    if definition.has_children or not isinstance(settings := definition.settings, Wait):
        return None
    try:
        if waiting := waiting_of(reader, instance):
            return waiting.ends_at
        end = settings.ends_at(Filling({}, (), _moment(reader, instance)), reader.now)
    except Invalid:  # it depends on a parameter, which has no value yet
        return None
    return end - reader.now if end and settings.for_ else end


def _moment(reader: Reader, instance: Instance) -> Moment:
    schedule = version_of(reader, instance).inherited.schedule
    return Moment(timetable_of(reader, instance.project, schedule), instance.scheduled_at)


def with_on_timeout(reader: Reader, instance: Instance, report: Report) -> Report:
    waiting = waiting_of(reader, instance) if report.ending == "timed_out" else None
    passes = waiting and waiting.settings.on_timeout == "not_selected"
    return report._replace(ending="not_selected") if passes else report
