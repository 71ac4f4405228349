"""Telling the installation's admins that its backups have stopped."""

from datetime import datetime

from commands.alerts.raising import raise_once
from commands.work import Work
from domain.access.users import ADMINS
from domain.alerts.alert import Notice, cause_of
from domain.alerts.notices import Sighting
from domain.projects.project import DEFAULT_PROJECT


def report_stale_backup(work: Work, last: datetime | None, problem: str | None) -> None:
    """Once a day. An alert needs a project, and every installation has the default one."""
    found = f"The last is from {last:%Y-%m-%d %H:%M} UTC." if last else "There is none yet."
    notice = Notice(
        kind="backup_stale",
        cause=cause_of("backup_stale", f"{work.now:%F}"),
        title="The installation has no recent backup",
        text=f"{found} {problem or 'The next has not ended.'}",
        users=tuple(work.scan(ADMINS)),
    )
    raise_once(work, Sighting(DEFAULT_PROJECT, notice))
