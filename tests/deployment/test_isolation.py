"""A restored copy, beside an original that may still be running."""

import psycopg

from domain.subscribers.topics import EVENTS_TOPIC
from infra.background import alert_sender, kafka_intake
from infra.server import leases
from tests.deployment.test_backups import back_up, restore
from tests.support.client import shell
from tests.support.clock import eventually
from tests.support.inboxes import Webhook
from tests.support.kafka import new_cluster


def test_a_copy_exchanges_nothing_until_it_is_resumed(
    start_server, database_url, databases, tmp_path, cleanup, monkeypatch
):
    hook, channel = cleanup.enter_context(Webhook()), cleanup.enter_context(Webhook())
    hook.status = channel.status = 503
    original = start_server()
    api = original.admin
    api.post("/webhooks", {"name": "x", "url": f"http://{hook.address}/"})
    api.put("/alert-channels/x", {"url": channel.url, "projects": ["default"]})
    api.put("triggers/orders", {"cycle": "day"})
    api.apply("w", {"a": shell("false")})
    api.run("w")
    eventually(lambda: hook.calls and channel.calls)
    original.stop()
    file, folder, url = tmp_path / "backup", tmp_path / "copy", databases()
    assert back_up(file, tmp_path / "data", database_url).code == 0
    assert restore(file, folder, url).code == 0
    hook.status = channel.status = 200
    cluster = cleanup.enter_context(new_cluster())
    cluster.send({"project": "default", "trigger": "orders", "id": "one"})
    asked, hold = set(), leases.Lease.hold

    async def noted_hold(lease):
        cursor = await hold(lease)
        asked.add(lease._values["name"].partition(":")[0])
        return cursor

    monkeypatch.setattr(leases.Lease, "hold", noted_hold)
    for service in (alert_sender, kafka_intake):
        monkeypatch.setattr(service, "RENEW_EVERY", 0.1)

    copy = start_server(data_dir=folder, database_url=url, **cluster.settings).admin
    copy.post("/scheduling/pause")
    eventually(lambda: asked >= {"webhook", "alert_sender", "kafka_relay", "kafka_consumer"})

    assert copy.get("/scheduling") == {"paused": True, "isolated": True}
    assert "resume" in copy.post("/alert-channels/x/test", expect=409)["detail"]
    with psycopg.connect(url) as database:
        assert not database.execute(
            "SELECT FROM flowledger.leases WHERE expires_at > now()"
        ).rowcount
    assert hook.messages == channel.messages == copy.items("triggers/orders/occurrences") == []
    assert cluster.read(EVENTS_TOPIC, lambda _: True) == []

    copy.post("/scheduling/resume")
    copy.post("/scheduling/pause")  # an ordinary pause holds nothing back

    assert hook.wait() and channel.wait() and cluster.read(EVENTS_TOPIC, len)
    assert eventually(lambda: copy.items("triggers/orders/occurrences"))
