from dataclasses import dataclass

from infra.data_folder import DataFolder
from infra.execution.passes import Passes
from infra.ledger.bus import Bus
from infra.ledger.reading import Reads
from infra.ledger.signals import Signals
from infra.settings import Settings
from infra.vault import Vault
from infra.worker.local import LocalWorker


@dataclass(frozen=True)
class Services:
    """All that a route or a background service may reach."""

    settings: Settings
    folder: DataFolder
    seat: str
    """This server's name among those of the installation."""
    bus: Bus
    reads: Reads
    signals: Signals
    vault: Vault
    passes: Passes
    worker: LocalWorker
