"""Telling the installation's admins that its backups have stopped, and that they go on again."""

from datetime import datetime

from commands.alerts.following import resolve_alert
from commands.alerts.raising import raise_once
from commands.work import Work
from domain.access.users import ADMINS
from domain.alerts.alert import UNRESOLVED, Alert, Notice, cause_of
from domain.alerts.notices import Sighting, resolved_alert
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
    raise_once(work, Sighting(DEFAULT_PROJECT, notice, outdated=resolved_alert(work, notice.cause)))


def report_fresh_backup(work: Work, last: datetime) -> None:
    for alert in work.load_all(Alert, work.scan(UNRESOLVED, "backup_stale")):
        resolve_alert(work, alert, f"There is a backup from {last:%Y-%m-%d %H:%M} UTC.")
