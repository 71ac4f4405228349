from pathlib import Path
from typing import Annotated

from api.cli import discovery, terminal
from api.cli.declaring import local
from api.cli.failures import Failure
from api.cli.options import DataDir


@local
def backup(
    file: Annotated[Path, "The zip file to write."],
    *,
    data_dir: DataDir = None,
) -> None:
    """Write the whole installation to a new file: events, logs, files, secrets, cursors and keys.

    Run it on a server's machine, with that server's settings, whether it is serving or not.
    Whoever has the file can read every secret.
    """
    from api.cli import hosting
    from api.site import database_of
    from infra.audit.backups.taking import back_up
    from infra.system.data_folder import DataFolder

    if file.exists():
        raise Failure(f"{file} exists already. Name a new file.")
    if not file.parent.is_dir():
        raise Failure(f"There is no folder {file.parent}.")
    running = None if data_dir else discovery.local_server()
    settings = hosting.settings_from(data_dir=running.folder if running else data_dir)
    hosting.require_installation(settings)
    with (
        hosting.explained(settings),
        database_of(settings) as url,
        terminal.progress("Backing up") as advance,
    ):
        events = back_up(url, DataFolder(settings.data_dir), file, advance)
    terminal.say(f"Backed up {events:,} events to {file}. It holds the keys, so keep it private.")
