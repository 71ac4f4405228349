from commands.alerts.following import resolve_alert
from domain.alerts.alert import UNRESOLVED, Alert
from infra.background.alert_follow_up import scene_of
from projections.queries.mending import MENDED
from tests.support.clock import eventually


def alerts(api, count=1, **query):
    """Oldest first, once there are that many and none is still to be sent."""

    def settled():
        found = api.items("alerts", **query)
        states = {delivery["state"] for alert in found for delivery in alert["deliveries"]}
        return len(found) >= count and "pending" not in states and found[::-1]

    return eventually(settled)


def with_email(admin, user):
    admin.put(f"/users/{user.name}/contact", {"email": f"{user.name}@example.com"})
    return user


def resolve_mended(world, progress=None):
    """Play the service that follows alerts. Returns each one's kind and state, the oldest first."""

    def resolve(work, connection):
        scene = scene_of(connection, work, head)._replace(progress_of=lambda _: progress)
        for kind, mended in MENDED.items():
            for alert in work.load_all(Alert, work.scan(UNRESOLVED, kind)):
                if resolution := mended(scene, alert):
                    resolve_alert(work, alert, resolution)

    head = world.ledger.head()
    with world.ledger.datastore.get_connection() as connection:
        world.do(resolve, connection)
    return [
        tuple(r.values()) for r in world.sql("SELECT kind, state FROM alerts ORDER BY position")
    ]
