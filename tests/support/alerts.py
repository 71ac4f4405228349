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
