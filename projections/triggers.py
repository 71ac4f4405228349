from datetime import datetime
from typing import Any

from domain.kernel.durations import Duration
from domain.triggers.messages import Fault, SetAside
from domain.triggers.occurrence import Occurrence, Place, StartedRun
from domain.triggers.trigger import Consumption, Cycle, Trigger, Watch
from projections.tables import ID, Connection
from projections.views import Listing, Replaceable, View, at


class TriggerView(Replaceable):
    id: str
    name: str
    cycle: Cycle
    ttl: Duration | None
    consumption: Consumption
    description: str | None
    watch: Watch | None
    worker: str | None
    """The one that looks for its watch."""
    deleted: bool


class OccurrenceView(View):
    id: str = at("sent_as", description="The id that its sender gave it.")
    source: str | None
    """That of the CloudEvent whose id it has."""
    occurrence: str = at("id", description="The subject of its events.")
    trigger: str
    period: str
    payload: dict[str, Any]
    sent_by: str
    sent_at: datetime
    expires_at: datetime | None
    kafka: Place | None
    emitted_by: str | None
    consumer: str | None
    """The one task or workflow that has taken it, if the trigger is `single`."""
    runs: tuple[StartedRun, ...]


class SetAsideView(View):
    id: str
    project: str | None
    time: datetime
    topic: str = at("kafka", "topic")
    partition: int = at("kafka", "partition")
    offset: int = at("kafka", "offset")
    fault: Fault
    reason: str = at("problem")
    excerpt: str
    size: int


TRIGGERS = Listing("triggers", Trigger, TriggerView)
OCCURRENCES = Listing(
    "occurrences",
    Occurrence,
    OccurrenceView,
    {"period": ID, "position": "bigint"},
    lambda occurrence: {"period": occurrence.period, "position": occurrence.sent_position},
    indexes=["(project, name, position)", "(project, name, period, position)"],
)
SET_ASIDE = Listing("set_aside", SetAside, SetAsideView, indexes=["(project, id)"])


def projects_with_triggers(connection: Connection) -> list[str]:
    rows = connection.execute("SELECT DISTINCT project FROM triggers WHERE NOT deleted")
    return [row["project"] for row in rows]
