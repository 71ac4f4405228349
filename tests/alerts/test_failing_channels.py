"""Receivers that are strict, broken or silent."""

import asyncio
import json
import socket
import threading
from functools import partial
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qs

import pytest
from apprise.plugins.discord import NotifyDiscord
from apprise.plugins.twilio import NotifyTwilio

from commands.alerts.delivering import Address
from domain.alerts.alert import Alert
from domain.alerts.messages import Item, message_for
from infra.reactors.alerts import courier
from tests.support.alerts import alerts
from tests.support.cli import Cli
from tests.support.client import shell
from tests.support.clock import eventually

FAILING = {"a": shell("false")}


def alert(number, kind="failed", title="w.a failed", text="It failed. " * 30):
    id = f"alert_{number:020}"
    return Alert.model_construct(id=id, project="sales", kind=kind, title=title, text=text)


def send(url, batch):
    vault = SimpleNamespace(open=lambda *_: url)
    address = Address(SimpleNamespace(id="c", personal=None), b"", None, None)
    items = [
        Item(each, "raised", f"https://example.com/p/sales/alerts/{each.id}") for each in batch
    ]
    courier.send(vault, address, partial(message_for, items))


@pytest.fixture
def service(monkeypatch):
    """Stands in for Twilio and Discord, and keeps the bodies that it gets."""
    bodies = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            bodies.append(self.rfile.read(int(self.headers["Content-Length"])).decode())
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        url = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(NotifyDiscord, "notify_url", url)
        monkeypatch.setattr(NotifyTwilio, "notify_sms_url", url)
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        yield bodies
        server.shutdown()


@pytest.mark.parametrize("text", ["It failed. " * 30, "失败😀" * 2000, "*_<" * 400], ids=len)
@pytest.mark.parametrize("count", [1, 12, 500])
def test_a_batch_fits_the_service(service, text, count):
    batch = [alert(number, text=text) for number in range(count)]

    send(f"twilio://AC{'a' * 32}:{'b' * 32}@+12025550100/+12025550101", batch)
    send(f"discord://{'1' * 24}/{'t' * 64}", batch)

    sms, chat = parse_qs(service[0])["Body"][0], json.loads(service[1])["content"]
    for message, limit in ((sms, 1600), (chat, 2000)):
        assert len(message.encode("utf-16-le")) <= 2 * limit
        assert all(each.id[-20:] in message for each in batch[:12])
        assert count == 1 or f"and {count - 1} more" in message


@pytest.mark.parametrize("longest", [1600, 160])
def test_a_gateway_that_refuses_a_long_batch_gets_a_shorter_one(hook, longest):
    hook.longest = longest
    send(hook.url, [alert(number, title="x" * 200) for number in range(30)])
    [message] = hook.messages
    assert message["title"].endswith("(and 29 more)") and alert(0).id in message["message"]


def test_a_message_has_the_severity_of_its_gravest_alert_which_comes_first(hook):
    success, warning = alert(0, "succeeded", "w.a succeeded"), alert(1, "baseline_at_risk")
    for batch in ([success], [success, warning], [success, warning, alert(2)]):
        send(hook.url, batch)
    assert [each["type"] for each in hook.messages] == ["success", "warning", "failure"]
    assert hook.messages[2]["title"] == "[sales] w.a failed (and 2 more)"


def test_a_mail_server_that_takes_a_mail_and_hangs_may_have_delivered_it(mail):
    mail.handle_DATA = lambda *_: asyncio.sleep(0.5, "250 OK")
    with pytest.raises(courier.Undelivered) as raised:
        send(f"{mail.url.format(email='a@example.com')}&cto=0.2", [alert(0)])
    assert raised.value.failure.unanswered


@pytest.mark.parametrize("url", ["mailto://{}?from=a@example.com&cto=0.1", "jsons://{}?cto=0.1"])
def test_one_that_hangs_before_it_takes_the_message_has_not(url):
    with (
        socket.create_server(("127.0.0.1", 0)) as mute,
        pytest.raises(courier.Undelivered) as raised,
    ):
        send(url.format(f"127.0.0.1:{mute.getsockname()[1]}"), [alert(0)])
    assert not raised.value.failure.unanswered


def test_a_broken_channel_says_why_once_and_quotes_no_address(api, hook, add_channel):
    hook.status = 401
    add_channel(api, "chat", f"{hook.url}/s3cret")
    api.apply("w", FAILING)
    api.run("w")

    eventually(lambda: hook.calls >= 3)
    [delivery] = api.items("alerts")[0]["deliveries"]
    assert delivery["state"] == "pending"
    assert delivery["note"] == "The service answered with status 401."
    assert "failing" in Cli(api)("alert", "list").out
    readiness = api.http.get("/readyz").json()
    assert (readiness["ready"], readiness["checks"]["alert_channels"]) == (True, False)
    assert str(api.get("/ledger/events", project=api.project)).count("alert.delayed") == 1

    hook.status = 200
    [delivery] = alerts(api)[0]["deliveries"]
    assert (delivery["state"], delivery["note"]) == ("sent", None)


def test_a_receiver_that_hangs_gets_two_copies_at_most_and_newer_alerts_go_meanwhile(
    start_server, clock, hook, add_channel
):
    api = start_server(clock=clock, alert_interval_seconds=0).admin
    add_channel(api, "hook", f"{hook.url}?rto=0.3")
    api.apply("w", FAILING)

    def oldest():
        return [each["deliveries"][0] for each in api.items("alerts")][-1:]

    hook.answering.clear()
    api.run("w")
    eventually(lambda: any(each["repeat_at"] for each in oldest()))
    hook.answering.set()
    api.run("w")
    eventually(lambda: api.items("alerts")[0]["deliveries"][0]["state"] == "sent")
    first = api.items("alerts")[-1]["id"]
    assert sum(first in each["message"] for each in hook.messages) == 1

    hook.answering.clear()
    clock.advance(minutes=11)
    api.run("w")
    eventually(lambda: oldest()[0]["state"] == "dropped")
    assert "twice" in oldest()[0]["note"]
