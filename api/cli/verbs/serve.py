from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

from api.cli import terminal
from api.cli.declaring import local
from api.cli.discovery import Running, announced


@local
def serve(
    *,
    data_dir: Annotated[Path | None, "Where its keys, first token and database live."] = None,
    port: Annotated[int | None, "Default: 8470. With 0, any that is free."] = None,
    host: Annotated[str | None, "The address to listen on. Default: 127.0.0.1."] = None,
    accept_new_keys: Annotated[
        bool, "The installation's keys are lost: use this folder's."
    ] = False,
) -> None:
    """Run the server, with its scheduler, worker and database.

    It starts a private PostgreSQL unless FLOWLEDGER_DATABASE_URL names one. Each option is also a
    variable, such as FLOWLEDGER_DATA_DIR. Ctrl-C stops it and its tasks. After SIGTERM they go
    on, for the next server.
    """
    from api import server
    from api.cli import hosting
    from api.site import Ready
    from infra.server.monitoring.logging import start_logging

    settings = hosting.settings_from(
        data_dir=data_dir, port=port, host=host, accept_new_keys=accept_new_keys or None
    )
    start_logging(settings)
    with hosting.explained(settings), ExitStack() as stack:

        def on_ready(ready: Ready) -> None:
            stack.enter_context(announced(Running(ready.url, ready.folder.path)))
            terminal.say(  # at once, for a program that waits for the first line
                f"Flowledger is serving at {ready.url} (the API is described at /docs).\n"
                "To sign in to its console: flowledger console\n"
                f"The admin token is in {ready.folder.admin_token}"
            )

        server.serve(settings, on_ready)
