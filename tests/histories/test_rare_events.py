"""Changes that few other tests make, so that there is a ledger to record them from."""

from tests.support.client import shell
from tests.support.inboxes import Webhook


def test_what_was_set_up_can_be_taken_down(admin, cleanup):
    inbox = cleanup.enter_context(Webhook())
    admin.put("resources/code.py", b"def shout(text): return text.upper()")
    admin.post("/webhooks", {"name": "x", "url": f"http://{inbox.address}/"})
    things = {
        "/alert-channels": {"url": inbox.url, "projects": ["default"]},
        "calendars": {"skip": ["2027-01-01"]},
        "functions": {"resource": "code.py", "symbol": "shout"},
        "secrets": {"value": "hunter2"},
        "sources": {"url": "sqlite:////data/x.db"},
        "triggers": {"cycle": "day"},
        "views": {"list": "tasks", "q": "sales"},
    }
    for kind, body in things.items():
        admin.put(f"{kind}/x", body)

    for kind, name in [*((kind, "x") for kind in [*things, "/webhooks"]), ("resources", "code.py")]:
        assert len(admin.items(kind)) == 1, kind
        admin.delete(f"{kind}/{name}")
        assert admin.items(kind) == [], kind


def test_a_workflow_and_a_user_change_in_small_ways(admin):
    user = admin.new_user("developer")
    admin.apply("w", {"a": shell()})

    admin.put(f"/users/{user.name}/roles", {"roles": ["auditor"]})
    admin.apply("w", {"a": shell()}, description="Nightly")
    admin.patch("workflows/w/versions/v1", {"description": "The first"})
    admin.post("workflows/w/freeze", {"reason": "An outage"})
    admin.post("workflows/w/unfreeze")

    assert user.get("/ledger/events")
    assert "The first" in [each["description"] for each in admin.items("workflows/w/versions")]
    workflow = admin.get("workflows/w")
    assert (workflow["description"], workflow["frozen"]) == ("Nightly", False)
    admin.post("workflows/w/offline")
    admin.delete("workflows/w")
    admin.get("workflows/w", expect=404)


def test_a_draft_finds_an_upstream_that_was_made_after_it(admin):
    admin.put("tasks/late", shell(after=["early"]))
    admin.put("tasks/early", shell())

    admin.post("tasks/early/move", {"to": "earliest"})

    assert admin.get("tasks/late")["definition"]["after"] == ["earliest"]
