"""The metrics that every installation has."""

import math
import threading
from collections import Counter
from collections.abc import Iterator
from weakref import WeakKeyDictionary

from domain.access.actors import SYSTEM
from domain.instances.cursors import DUE
from domain.instances.instance import QUEUE
from infra.ledger.reading import Reads
from infra.server.leases import cursors
from infra.server.monitoring.metrics import Sample, metric
from infra.server.services import Services
from projections.events import last_position
from projections.index_entries import count_entries
from projections.selections import counts
from projections.tables import Connection


class _EventCounts:
    """Each scrape counts only the events since the last."""

    def __init__(self) -> None:
        self._lock, self._position = threading.Lock(), 0
        self._counts: Counter[tuple[str, str]] = Counter()

    def read(self, connection: Connection) -> list[Sample]:
        with self._lock:
            head = max(self._position, last_position(connection))
            self._counts += counts(connection, self._position, head)
            self._position = head
            return [(count, *labels) for labels, count in self._counts.items()]


_EVENT_COUNTS: WeakKeyDictionary[Reads, _EventCounts] = WeakKeyDictionary()


@metric("events_total", "Events in the ledger.", "project", "type")
def events(services: Services, connection: Connection) -> list[Sample]:
    return _EVENT_COUNTS.setdefault(services.reads, _EventCounts()).read(connection)


@metric("ledger_position", "The position of the last event.")
def position(services: Services, connection: Connection) -> Iterator[Sample]:
    yield (services.reads.ledger.head(),)


@metric("read_models_rebuilding", "Read models that an upgrade has yet to build.")
def rebuilding(services: Services, connection: Connection) -> Iterator[Sample]:
    yield (len(services.reads.ledger.unbuilt()),)


@metric("reactor_lag_events", "Events that a background reactor has yet to deal with.", "reactor")
def reactor_lag(services: Services, connection: Connection) -> Iterator[Sample]:
    positions, head = cursors(connection), services.reads.ledger.head()
    return ((head - position, name) for name, position in positions.items())


@metric("scheduler_lag_seconds", "How long the oldest tick that has no instance has been due.")
def scheduler_lag(services: Services, connection: Connection) -> Iterator[Sample]:
    with services.reads.reader(connection, SYSTEM) as reader:
        cursor = reader.find(DUE)
    yield (max(0, (reader.now - cursor.next.due).total_seconds()) if cursor else 0,)


@metric("instances", "Instances that have not ended.", "project", "state")
def unfinished_instances(services: Services, connection: Connection) -> Iterator[Sample]:
    query = """
        SELECT (SELECT count(*) FROM instances WHERE project = p.name AND state = s), p.name, s
        FROM projects p, unnest(ARRAY['waiting', 'frozen', 'running']) s
    """
    return ((row["count"], row["name"], row["s"]) for row in connection.execute(query))


@metric("queued_instances", "Instances that lack only a slot.")
def queued_instances(services: Services, connection: Connection) -> Iterator[Sample]:
    yield (count_entries(connection, QUEUE, services.reads.ledger.unbuilt()),)


@metric("slots", "How many tasks this server runs at once, at most.")
def slots(services: Services, connection: Connection) -> Iterator[Sample]:
    yield (services.settings.slots,)


@metric("backup_age_seconds", "The age of the last scheduled backup in this server's folder.")
def backup_age(services: Services, connection: Connection) -> Iterator[Sample]:
    if kept := services.backups:
        now = services.reads.now()
        times = kept.times(now)
        yield ((now - times[-1]).total_seconds() if times else math.inf,)


@metric("alerts_unsent", "Deliveries of alerts that are still to be made.", "channel")
def unsent_alerts(services: Services, connection: Connection) -> Iterator[Sample]:
    query = """SELECT name, (SELECT count(*) FROM alert_outbox WHERE channel = c.name)
               FROM alert_channels c WHERE NOT deleted"""
    return ((row["count"], row["name"]) for row in connection.execute(query))


@metric("baselines", "1 for the state that each baseline is in.", "project", "baseline", "state")
def baselines(services: Services, connection: Connection) -> Iterator[Sample]:
    query = "SELECT project, name, state FROM baselines WHERE NOT deleted AND state IS NOT NULL"
    return ((1, row["project"], row["name"], row["state"]) for row in connection.execute(query))
