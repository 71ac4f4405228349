import json
from datetime import UTC, datetime
from pathlib import Path

import pytest
from hypothesis import settings
from pydantic import TypeAdapter, ValidationError

from domain.schedules.calendars import Calendar
from domain.schedules.definition import Schedule
from domain.schedules.timetable import timetable


def seeded(examples):
    return settings(max_examples=examples, derandomize=True, deadline=None, database=None)


def vectors(beside, name):
    path = Path(beside).parent / "vectors" / f"{name}.jsonl"
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def utc(text):
    moment = datetime.fromisoformat(text)
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def times(*texts):
    return [utc(text) for text in texts]


def table(dates=None, **written):
    return timetable(Schedule(**written), "UTC", dates and Calendar(**dates))


def ticks_after(timetable, moment, count):
    ticks = []
    while len(ticks) < count and (moment := timetable.next_after(moment)):
        ticks.append(moment)
    return ticks


def refusal(kind, written):
    """The place and the message of the one error in this input."""
    with pytest.raises(ValidationError) as raised:
        TypeAdapter(kind).validate_python(written)
    (error,) = raised.value.errors()
    return error["loc"], error["msg"]
