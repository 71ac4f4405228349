from contextlib import closing
from pathlib import Path
from typing import Annotated

from api.cli import terminal
from api.cli.declaring import local
from api.cli.failures import Failure
from api.cli.options import NewDataDir


@local
def restore(
    file: Annotated[Path, "What `backup` wrote."],
    *,
    data_dir: NewDataDir = None,
) -> None:
    """Fill an empty installation from a backup, before its first `serve`.

    Events keep their bytes. It gets a new origin and signing key, is paused, and sends nothing.
    """
    from api.cli import hosting
    from api.composition import open_ledger
    from api.site import site_for
    from infra.audit.backups.restoring import Backup
    from infra.audit.restoring import bring_up

    if file.is_dir():
        raise Failure(f"{file} is a folder. For an export, use `flowledger audit restore`.")
    settings = hosting.settings_from(data_dir=data_dir)
    with hosting.explained(settings):
        backup = Backup(file)
        with site_for(settings) as site, closing(open_ledger(site.database_url.result())) as ledger:
            with terminal.progress("Loading") as advance:
                backup.load(ledger, site.folder, advance)
            with terminal.progress("Making the read models") as advance:
                bring_up(ledger, site.folder, advance, has_plans=True)
    terminal.say(
        f"Restored {backup.checkpoint.size:,} events. Start the server and, once the original "
        "has stopped, run `flowledger scheduling resume`."
    )
