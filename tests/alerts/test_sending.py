"""Where alerts go, and that they go once."""

import pytest

from tests.support.alerts import alerts, with_email
from tests.support.cli import Cli
from tests.support.client import shell
from tests.support.clock import eventually
from tests.support.inboxes import Webhook
from tests.support.projections import projected_rows

FAILING = {"a": shell("false")}


def test_a_dead_channel_delays_only_its_own_alerts(api, hook, add_channel, cleanup):
    dead = cleanup.enter_context(Webhook())
    dead.answering.clear()
    add_channel(api, "dead", dead.url)
    add_channel(api, "live", hook.url)
    api.apply("w", FAILING)

    for count in (1, 2, 3):
        api.run("w")
        hook.wait(count)

    dead.status = 503
    dead.answering.set()
    eventually(lambda: dead.calls >= 2)
    dead.status = 200
    ids = [alert["id"] for alert in alerts(api, 3)]
    [together] = dead.messages
    assert together["title"].endswith("w.a failed (and 2 more)")
    assert all(id in together["message"] for id in ids)


def test_someone_who_has_left_the_project_is_not_sent_what_was_waiting(api, hook, add_channel):
    ana = api.new_user("developer")
    api.put(f"/users/{ana.name}/contact", {"phone": "+12025550100"})
    add_channel(api, "sms", f"{hook.url}?:to={{phone}}")
    ana.apply("w", FAILING)
    ana.run("w")
    assert hook.wait()[0]["to"] == "+12025550100"

    hook.status = 500
    ana.run("w")
    eventually(lambda: hook.calls > 1)
    api.delete(f"members/{ana.name}")

    [delivery] = alerts(api, 2)[1]["deliveries"]
    assert delivery["state"] == "dropped" and "no longer" in delivery["note"]
    api.run("w")
    assert alerts(api, 3)[2]["users"] == []


def test_a_shared_channel_carries_only_its_projects_and_if_asked_only_when_named(
    api, hook, add_channel
):
    pager, other = add_channel(api, "pager", hook.url, only_when_named=True), api.new_project()
    api.apply("minor", FAILING)
    for project in (api, other):
        project.apply("major", FAILING, alert_channels=[pager])

    api.run("minor"), other.run("major"), api.run("major")

    assert [len(each["deliveries"]) for each in alerts(api, 2)] == [0, 1]
    assert alerts(other)[0]["deliveries"][0]["state"] == "dropped"
    assert [each["title"] for each in hook.messages] == [f"[{api.project}] major.a failed"]
    assert other.items("alert-channels") == []


def test_a_redirect_is_not_followed(api, hook, add_channel, cleanup):
    elsewhere = cleanup.enter_context(Webhook())
    hook.status, hook.headers = 307, {"Location": f"http://{elsewhere.address}/"}
    name = add_channel(api, "moved", f"{hook.url}?redirect=yes")

    assert "307" in Cli(api)("alert", "channel", "test", name, expect=1).err
    assert (hook.calls, elsewhere.calls) == (1, 0)


def test_users_text_stays_text_in_a_mail(api, mail, add_channel):
    ana, output = with_email(api, api.new_user("developer")), "<b>x<b>"
    add_channel(api, "mail", f"{mail.url}&format=html")
    ana.apply("w", {"a": shell(), "b": shell(after=["a"], inputs={"n": f"a.{output}"})})

    ana.run("w")

    html = mail.wait()[0].get_body(["html"]).get_content()
    assert "&lt;b&gt;x" in html and output not in html
    for email in ("a@example.com\nBcc: b@example.com", "a@example.com,b@example.com", "a"):
        api.put(f"/users/{ana.name}/contact", {"email": email}, expect=422)


def test_only_installation_admins_set_addresses_and_none_is_shown_or_recorded(api, hook):
    owner = api.new_user("admin")
    channel = {"url": f"{hook.url}/s3cret", "projects": api.project}
    contact = {"email": "private@example.com", "phone": "+12025550199"}
    for path, body in {
        "/alert-channels/c": channel,
        f"/users/{owner.name}/contact": contact,
    }.items():
        owner.put(path, body, expect=403)
        assert [api.put(path, body)["changed"] for _ in "12"] == [True, False]
    owner.post("/alert-channels/c/test", expect=403)
    owner.delete("/alert-channels/c", expect=403)
    owner.get("/alert-channels", expect=403)

    shown = [
        api.get(path)
        for path in ("/ledger/events", "/ledger/values", "/alert-channels", "/contacts")
    ]
    shown.append(api.put("/alert-channels/c", channel | {"url": "nope://s3cret"}, expect=422))
    assert not any(hidden in str(shown) for hidden in ("s3cret", hook.address, *contact.values()))
    assert "projects" in api.put("/alert-channels/c", {"url": hook.url}, expect=422)["detail"]
    assert hook.calls == 0


@pytest.mark.slow
def test_two_servers_a_rebuild_and_a_restart_send_nothing_again(
    start_server, database_url, hook, add_channel
):
    first, second = start_server(alert_interval_seconds=0), start_server(alert_interval_seconds=0)
    add_channel(first.admin, "hook", hook.url)
    second.admin.apply("w", FAILING)
    second.admin.run("w")
    alerts(second.admin)

    rows = projected_rows(database_url)
    first.admin.post("/ledger/rebuild")
    assert projected_rows(database_url) == rows
    first.stop(), second.stop()
    api = start_server(alert_interval_seconds=3600).admin
    api.run("w")

    ids = [alert["id"] for alert in alerts(api, 2)]
    assert [[id in each["message"] for id in ids] for each in hook.messages] == [
        [True, False],
        [False, True],
    ]

    # Within the interval, the next waits to go with any others.
    api.run("w")
    eventually(lambda: len(api.items("alerts")) == 3)
    metrics = api.http.get("/metrics", headers={"Authorization": f"Bearer {api.token}"}).text
    assert 'flowledger_alerts_unsent{channel="default-hook"} 1.0' in metrics
