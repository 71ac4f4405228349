"""The one audit verb that runs server code."""

from contextlib import ExitStack, closing
from pathlib import Path

from api.cli import hosting, terminal
from api.cli.auditing.offline import Export
from api.composition import open_ledger
from api.site import site_for
from domain.installation.installation import Restored
from flowledger.values import Document
from infra.audit.restoring import bring_up, restoring


def restore_export(export: Export, data_dir: Path | None) -> Document:
    settings = hosting.settings_from(data_dir=data_dir)
    event = Restored(checkpoint=export.note, key=str(export.key))
    with hosting.explained(settings), ExitStack() as stack:
        site = stack.enter_context(site_for(settings))
        ledger = stack.enter_context(closing(open_ledger(site.database_url.result())))
        with (
            terminal.progress("Loading") as advance,
            restoring(ledger, site.folder, event) as loader,
        ):
            found = export.verify(advance, loader)
        with terminal.progress("Making the read models") as advance:
            bring_up(ledger, site.folder, advance)
    return found
