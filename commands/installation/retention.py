from datetime import datetime

from commands.installation.administering import record_on_installation
from commands.work import Reader, Work
from domain.installation.installation import INSTALLATION, Installation, LogsPruned


def logs_pruned_before(reader: Reader) -> datetime | None:
    installation = reader.get(Installation, INSTALLATION)
    return installation.logs_pruned_before if installation else None


def prune_logs(work: Work, before: datetime) -> None:
    if (announced := logs_pruned_before(work)) is None or announced < before:
        record_on_installation(work, LogsPruned(before=before))
