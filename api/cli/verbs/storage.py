from api.cli.declaring import query
from api.cli.session import Session
from api.cli.tables import table
from flowledger.values import Document

UNITS = ("bytes", "kB", "MB", "GB", "TB")


@query
def storage(cli: Session) -> None:
    """Show what takes the room, by project, and how fast it grows.

    The projects' shares are estimates. Growth is the last week's, before archiving shrinks it.
    """
    cli.show(cli.get("/storage"), _described)


def _described(found: Document) -> str:
    parts = table(
        found["parts"],
        ("part", lambda part: part["name"].replace("_", " ")),
        ("size", lambda part: _size(part["bytes"])),
    )
    projects = table(
        found["projects"],
        ("project", lambda each: each["project"] or "(the installation)"),
        ("events", lambda each: f"{each['events']:,}"),
        ("size", lambda each: _size(each["bytes"])),
        ("of it logs", lambda each: _size(each["parts"]["logs"])),
        ("of it files", lambda each: _size(each["parts"]["files"])),
        ("a day", lambda each: _size(each["bytes_a_day"])),
    )
    return (
        f"{_size(found['bytes'])} for {found['events']:,} events, of which "
        f"{found['archived_events']:,} are archived. It grows by {_size(found['bytes_a_day'])} "
        f"and {found['events_a_day']:,} events a day.\n\n{parts}\n\n{projects}"
    )


def _size(count: int) -> str:
    power = min((len(str(count)) - 1) // 3, len(UNITS) - 1)
    return f"{count / 1000**power:.{1 if power else 0}f} {UNITS[power]}"
