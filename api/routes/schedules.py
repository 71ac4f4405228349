"""Calendars, and previews of what a schedule or its parameters would give."""

from datetime import datetime
from typing import Annotated, Any

from pydantic import Field

from api.http.calls import Query
from api.http.finding import current, instant, project_zone
from api.http.inputs import Reason
from api.http.preconditions import named
from api.http.routing import PROJECT, Routes
from commands.projects import calendars
from commands.work import Work
from domain.kernel.model import Model, Written
from domain.kernel.names import Name
from domain.parameters.values import Moment, Params, built_ins, resolve
from domain.projects.calendars import NamedCalendar
from domain.schedules.calendars import Calendar
from domain.schedules.definition import Schedule
from domain.schedules.timetable import Timetable, timetable, unscheduled
from projections.paging import Page, Paging, Where
from projections.projects import CALENDARS, CalendarView

routes = Routes("Schedules", PROJECT)


class CalendarDates(Calendar, Reason):
    pass


class SchedulePreview(Written):
    schedule: Schedule
    after: str | None = Field(None, description="Default: now.")
    count: Annotated[int, Field(ge=1, le=1000)] = 10


class Times(Model):
    times: list[datetime]
    timezone: str
    note: str | None


class ParamsPreview(Written):
    params: Params
    schedule: Schedule | None = None
    at: str | None = Field(None, description="Default: now.")


class ResolvedParams(Model):
    params: dict[str, str]
    built_ins: dict[str, str]


@routes.command("PUT", "/calendars/{name}", CalendarView, exists=named(NamedCalendar))
def set_calendar(work: Work, project: str, name: Name, body: CalendarDates) -> NamedCalendar | None:
    return calendars.set_calendar(work, project, name, body.narrowed_to(Calendar))


@routes.query("/calendars", Page[CalendarView])
def list_calendars(query: Query, paging: Paging) -> Page[Any]:
    return CALENDARS.page(query.connection, Where(project=query.project), paging)


@routes.query("/calendars/{name}", CalendarView)
def get_calendar(query: Query, name: str) -> Any:
    return current(query, CALENDARS, name)


@routes.command("DELETE", "/calendars/{name}", CalendarView)
def delete_calendar(work: Work, project: str, name: Name, body: Reason = Reason()) -> NamedCalendar:
    return calendars.delete_calendar(work, project, name)


@routes.query("/preview/schedule", Times, method="POST")
def preview_schedule(query: Query, body: SchedulePreview) -> Times:
    ticks = _timetable(query, body.schedule)
    start = _moment(query, ticks, body.after, "after")
    times: list[datetime] = []
    while len(times) < body.count and (tick := ticks.next_after(times[-1] if times else start)):
        times.append(tick)
    note = None
    if len(times) < body.count:
        fires = times or ticks.last_at_or_before(start)
        note = "It has no more ticks." if fires else "This schedule can never fire."
    return Times(times=times, timezone=str(ticks.zone), note=note)


@routes.query("/preview/params", ResolvedParams, method="POST")
def preview_params(query: Query, body: ParamsPreview) -> ResolvedParams:
    ticks = _timetable(query, body.schedule)
    moment = Moment(ticks, _moment(query, ticks, body.at, "at"))
    given = built_ins(moment, task_name="preview", task_id="", instance_id="", attempt=1)
    values = resolve(body.params, {}, given, moment)
    return ResolvedParams(params={name: values[name] for name in body.params}, built_ins=given)


def _timetable(query: Query, schedule: Schedule | None) -> Timetable:
    if schedule is None:
        return unscheduled(project_zone(query))
    named = current(query, CALENDARS, schedule.calendar) if schedule.calendar else None
    return timetable(schedule, project_zone(query), Calendar(**named["dates"]) if named else None)


def _moment(query: Query, ticks: Timetable, text: str | None, field: str) -> datetime:
    return instant(query, text, field, str(ticks.zone)) if text else query.reads.now()
