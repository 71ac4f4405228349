from datetime import datetime
from typing import Annotated

from api.cli.declaring import Subject
from api.cli.options import At, Params, Schedule
from api.cli.session import Session
from api.cli.tables import table
from flowledger.values import Document

preview = Subject("preview", "Try a schedule or parameters before saving them.")


@preview.query
def schedule(
    cli: Session,
    schedule: Schedule,
    *,
    after: Annotated[str | None, "A date or time. Default: now."] = None,
    count: Annotated[int, "How many ticks."] = 10,
) -> None:
    """List a schedule's next ticks."""
    from api.cli.files.definitions import schedule_from

    found = cli.ask(
        "preview", "schedule", schedule=schedule_from(schedule), after=after, count=count
    )
    cli.show(found, _ticks)


@preview.query
def params(
    cli: Session,
    *,
    params: Params = None,
    schedule: Annotated[str | None, "As for `preview schedule`. Default: daily."] = None,
    at: At = None,
) -> None:
    """Show the values that parameters would have at a tick."""
    from api.cli.files.definitions import schedule_from

    ticks = schedule_from(schedule) if schedule else None
    cli.show(cli.ask("preview", "params", params=params or {}, schedule=ticks, at=at))


def _ticks(found: Document) -> str:
    from zoneinfo import ZoneInfo

    zone = ZoneInfo(found["timezone"])
    rows = [
        {"utc": time, "local": f"{datetime.fromisoformat(time).astimezone(zone):%a %F %T %z}"}
        for time in found["times"]
    ]
    return "\n".join(filter(None, [table(rows, "local", "utc") if rows else "", found["note"]]))
