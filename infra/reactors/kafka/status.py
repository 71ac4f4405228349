"""How this server's Kafka clients are doing, for metrics and readiness."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from commands.triggers.intake import Partition
from infra.ledger.signals import Signals
from infra.server.leases import cursors
from infra.server.monitoring.health import health_check
from infra.server.monitoring.metrics import Sample, metric
from infra.server.services import Services
from projections.selections import counts
from projections.tables import Connection

log = logging.getLogger(__name__)

RELAY, INTAKE = "kafka_relay", "kafka_consumer"
OF_A_PROJECT = f"{RELAY}/"

FIRST_PAUSE, LONGEST_PAUSE = 0.1, 5.0


@dataclass
class Status:
    name: str
    trouble: str | None = None
    lag: dict[Partition, int] = field(default_factory=dict)
    _pause: float = 0

    def failed(self, error: Exception) -> float:
        """Returns how long to wait. An outage is logged once, not at each try."""
        if (trouble := str(error) or type(error).__name__) != self.trouble:
            log.warning("%s is held up, and keeps trying: %s", self.name, trouble)
        self.trouble, self._pause = trouble, min(self._pause * 2 or FIRST_PAUSE, LONGEST_PAUSE)
        return self._pause

    def worked(self) -> None:
        if self.trouble:
            log.info("%s works again.", self.name)
        self.trouble, self._pause = None, 0


_OF_SERVERS: WeakKeyDictionary[Signals, dict[str, Status]] = WeakKeyDictionary()


def status_of(services: Services, name: str) -> Status:
    return _OF_SERVERS.setdefault(services.signals, {}).setdefault(name, Status(name))


def has_kafka(services: Services) -> bool:
    return services.settings.kafka_bootstrap_servers is not None


def project_cursors(connection: Connection) -> dict[str, int]:
    found = cursors(connection).items()
    return {
        name.removeprefix(OF_A_PROJECT): at for name, at in found if name.startswith(OF_A_PROJECT)
    }


def relay_lag(services: Services, connection: Connection) -> int:
    """All that the shared cursor has yet to pass, and what projects have left behind it."""
    passed = cursors(connection).get(RELAY, 0)
    left = (
        counts(connection, at, passed, project).total()
        for project, at in project_cursors(connection).items()
    )
    return services.reads.ledger.head() - passed + sum(left)


def trouble_of(services: Services, client: str) -> str | None:
    """The relay's includes that of each project's own."""
    statuses = list(_OF_SERVERS.get(services.signals, {}).values())
    found = (each.trouble for each in statuses if each.name.partition("/")[0] == client)
    return " ".join(dict.fromkeys(filter(None, found))) or None


@health_check(RELAY, required=False)
async def relay_works(services: Services) -> bool | None:
    return trouble_of(services, RELAY) is None if has_kafka(services) else None


@health_check(INTAKE, required=False)
async def consumer_works(services: Services) -> bool | None:
    return trouble_of(services, INTAKE) is None if has_kafka(services) else None


@metric("kafka_up", "0 while a Kafka client of this server is held up.", "client")
def clients_up(services: Services, connection: Connection) -> Iterator[Sample]:
    for name in (RELAY, INTAKE) if has_kafka(services) else ():
        yield trouble_of(services, name) is None, name


@metric("kafka_relay_lag_events", "Events that are yet to be published.")
def events_unpublished(services: Services, connection: Connection) -> Iterator[Sample]:
    if has_kafka(services):
        yield (relay_lag(services, connection),)


@metric("kafka_consumer_lag_messages", "Triggers that are yet to be read.", "topic", "partition")
def triggers_unread(services: Services, connection: Connection) -> Iterator[Sample]:
    for (topic, partition), lag in status_of(services, INTAKE).lag.items():
        yield lag, topic, str(partition)
