"""How far a continuous task has come, by its own account. None of it is in the ledger."""

from datetime import datetime, timedelta
from typing import Annotated, Any

from pydantic import AwareDatetime, Field, StringConstraints, ValidationError

from domain.continuous.supervisor import Supervisor, latest_chore
from domain.kernel.model import Model, Written, problems_in
from domain.reader import Reader

FRESH_FOR = timedelta(seconds=5)
MEASURE_EVERY = timedelta(minutes=10)

_Text = Annotated[str, StringConstraints(max_length=512, pattern=r"^[^\x00]*$")]
_Count = Annotated[int, Field(ge=0, lt=2**63)]


class Reported(Written):
    """What a task writes to $FLOWLEDGER_PROGRESS."""

    phase: _Text | None = None
    lag_seconds: Annotated[float, Field(ge=-1e9, le=1e10)] | None = None
    passed: AwareDatetime | None = None
    wal_bytes: _Count | None = None
    rows: dict[_Text, _Count] = {}


class Progress(Model):
    attempt: int | None = None
    """The one that reported it."""
    reported_at: datetime | None = None
    phase: str | None = None
    lag_seconds: float | None = None
    """It grows while no report comes."""
    passed: datetime | None = None
    """All that its source committed before then is in its target."""
    wal_bytes: int | None = None
    rows: dict[str, int] = {}
    """Written by that attempt, for each table."""
    problem: str | None = None
    """Why the last report could not be read."""


def read_report(text: str) -> dict[str, Any]:
    """As JSON values of `Progress`."""
    try:
        return Reported.model_validate_json(text).model_dump(mode="json")
    except ValidationError as error:
        first = next(iter(problems_in(error.errors())))
        return {"problem": f"$FLOWLEDGER_PROGRESS: {first}"[:512].replace("\0", "")}


def as_of_now(reader: Reader, supervisor: Supervisor, last: Progress) -> Progress:
    """The last report, with the time and the measurement since."""
    if (last.attempt or 0) <= supervisor.outdated:  # of a copy that is being replaced
        last = last.replace(passed=None)
    if last.reported_at and last.lag_seconds is not None:
        silence = max(reader.now - last.reported_at - FRESH_FOR, timedelta(0))
        last = last.replace(lag_seconds=max(last.lag_seconds, 0) + silence.total_seconds())
    measure = latest_chore(reader, supervisor, "measure")
    if not (supervisor.held and measure and measure.ended_at):
        return last
    fills_a_gap = last.wal_bytes is None and reader.now - measure.ended_at < MEASURE_EVERY
    is_newer = fills_a_gap or measure.ended_at >= (last.reported_at or measure.ended_at)
    found = measure.outputs.get("wal_bytes", "")
    return last.replace(wal_bytes=int(found)) if is_newer and found.isdecimal() else last
