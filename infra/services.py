from dataclasses import dataclass, field

from infra.data_folder import DataFolder
from infra.execution.passes import Passes
from infra.ledger.bus import Bus
from infra.ledger.reading import Reads
from infra.ledger.signals import Signals
from infra.settings import Settings
from infra.thread_pools import FairPool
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
    request_threads: FairPool = field(default_factory=lambda: FairPool("request", 16, each=2))
    """By user, for what a request does without the database."""
    job_threads: FairPool = field(default_factory=lambda: FairPool("job", 8, each=2))
    """By project, for filling in the code of an attempt."""
