"""moto's S3, on loopback."""

import threading
from contextlib import contextmanager
from uuid import uuid4

import httpx


class Bucket:
    """Filled and read past Flowledger."""

    def __init__(self, endpoint):
        self.endpoint, self.name = endpoint, f"b{uuid4().hex[:12]}"
        self.url = f"s3://key:s3cr%2Ft-of-the-lake@{self.name}?endpoint={endpoint}"
        self._request("PUT", "")

    def path(self, key):
        return f"s3://{self.name}/{key}"

    def put(self, key, content):
        self._request("PUT", key, content)

    def get(self, key):
        return self._request("GET", key).content

    def _request(self, method, key, content=None):
        # moto checks no signature, but keeps private objects from a request that has none.
        headers = {"Authorization": "any", "Content-Type": "application/octet-stream"}
        url = f"{self.endpoint}/{self.name}/{key}"
        with httpx.Client(trust_env=False, verify=False) as client:
            return client.request(method, url, content=content, headers=headers).raise_for_status()


@contextmanager
def s3_server():
    from moto.server import create_backend_app
    from werkzeug.serving import make_server

    with serving(make_server("127.0.0.1", 0, create_backend_app("s3"), threaded=True)) as endpoint:
        yield endpoint


@contextmanager
def serving(server):
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    try:
        yield f"http://127.0.0.1:{server.server_port}"
    finally:
        server.shutdown()
        server.server_close()
