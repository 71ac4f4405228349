"""A real SMTP server and a real HTTP server on loopback, which keep what they are sent."""

import asyncio
import json
import math
import threading
from email import message_from_bytes, policy
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from aiosmtpd.smtp import SMTP

from tests.support.clock import eventually


class Inbox:
    def __init__(self):
        self.messages = []

    def wait(self, count=1):
        eventually(lambda: len(self.messages) >= count)
        return self.messages


class MailServer(Inbox):
    def __enter__(self):
        self._loop = loop = asyncio.new_event_loop()
        listening = loop.create_server(
            lambda: SMTP(self, hostname="localhost", loop=loop), "127.0.0.1", 0
        )
        self._server = loop.run_until_complete(listening)
        port = self._server.sockets[0].getsockname()[1]
        self.url = f"mailto://127.0.0.1:{port}?from=alerts@example.com&to={{email}}"
        self._thread = threading.Thread(target=loop.run_forever)
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._server.close()
        self._loop.close()

    async def handle_DATA(self, server, session, envelope):
        message = message_from_bytes(envelope.content, policy=policy.default)
        message.recipients = envelope.rcpt_tos
        self.messages.append(message)
        return "250 OK"


class Webhook(Inbox):
    """It answers with `status` and `headers`, once `answering` is set. It keeps what it accepts.

    It refuses a message of over `longest` characters.
    """

    def __enter__(self):
        hook, self.status, self.headers, self.calls = self, 200, {}, 0
        self.longest = math.inf
        self.answering = threading.Event()
        self.answering.set()

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                hook.calls += 1
                hook.answering.wait(60)
                too_long = len(body.get("message", "")) > hook.longest
                if (status := 400 if too_long else hook.status) == 200:
                    hook.messages.append(body)
                self.send_response(status)
                for header in hook.headers.items():
                    self.send_header(*header)
                self.end_headers()

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.address = f"127.0.0.1:{self._server.server_port}"
        self.url = f"json://{self.address}/hook"
        threading.Thread(target=self._server.serve_forever, args=[0.02]).start()
        return self

    def __exit__(self, *_):
        self.answering.set()
        self._server.shutdown()
        self._server.server_close()
