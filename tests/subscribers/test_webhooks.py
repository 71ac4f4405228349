import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from cloudevents.core.bindings.http import HTTPMessage, from_http_event
from standardwebhooks import Webhook

from tests.support.cli import Cli
from tests.support.client import shell
from tests.support.clock import eventually


class Receiver(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        body, status = self.rfile.read(int(self.headers["Content-Length"])), self.server.status
        self.server.calls.append((status, self.path, dict(self.headers), body))
        self.send_response(status)
        self.send_header("Location", "/elsewhere")
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def receiver():
    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.status, server.calls = 200, []
        server.url = f"http://127.0.0.1:{server.server_port}/hook?key=hush"
        server.accepted = lambda: [json.loads(c[3]) for c in server.calls if c[0] == 200]
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_events_come_signed_and_in_order_through_failures_and_a_restart(start_server, receiver):
    server = start_server()
    admin, receiver.status = server.admin, 307
    hook = {"name": "audit", "url": receiver.url, "project": "default", "type": "task"}
    secret = admin.post("/webhooks", hook)["secret"]
    admin.save("a", shell())
    admin.new_project().save("foreign", shell())
    assert eventually(lambda: admin.get("/webhooks/audit")["trouble"]) == "It answered 307."
    receiver.status = 200
    eventually(lambda: admin.get("/webhooks/audit")["lag"] == 0)

    server.stop()
    admin = start_server().admin
    admin.save("b", shell())

    eventually(lambda: admin.get("/webhooks/audit")["lag"] == 0)
    assert receiver.accepted() == admin.events(type="task")
    assert admin.get("/webhooks/audit")["trouble"] is None
    for _, path, headers, body in receiver.calls:
        assert path == "/hook?key=hush"
        assert Webhook(secret).verify(body, headers)["id"] == headers["webhook-id"]
        assert from_http_event(HTTPMessage(headers, body)).get_type().startswith("flowledger.task.")
    public = admin.get("/ledger/events", delivered=True) + json.dumps(admin.get("/webhooks"))
    assert "hush" not in public and secret not in public


def test_only_installation_admins_say_where_events_go(api, receiver):
    hook, owner = {"name": api.project, "url": receiver.url}, api.new_user("admin")
    owner.post("/webhooks", hook | {"project": api.project}, expect=403)
    owner.get("/webhooks", expect=403)
    for wrong in ({"url": "not a url"}, {"type": "tsk"}, {"after": 10**9}):
        api.post("/webhooks", hook | wrong, expect=422)
    api.post("/webhooks", hook | {"project": "nowhere"}, expect=404)

    cli = Cli(api)
    assert "whsec_" in cli("webhook", "create", api.project, "--after", 0, stdin=receiver.url).out
    api.post("/webhooks", hook, expect=409)
    eventually(lambda: receiver.accepted() == api.events())
    owner.delete(f"/webhooks/{api.project}", expect=403)
    cli("webhook", "delete", api.project)
    assert api.project not in cli("webhook", "list").out


def test_the_secret_is_shown_once(api, receiver):
    hook, key = {"name": api.project, "url": receiver.url}, {"Idempotency-Key": api.project}

    first, again = (api.post("/webhooks", hook, headers=key) for _ in range(2))

    assert first["secret"] and again == first | {"secret": None}
    api.delete(f"/webhooks/{api.project}")
