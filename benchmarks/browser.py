"""A client for answers of any kind and length: the console's pages, and the API's downloads."""

from http.client import HTTPConnection, HTTPResponse
from urllib.parse import quote, urlsplit

from benchmarks.client import Client


class Browser:
    def __init__(self, client: Client) -> None:
        self._home = f"/p/{quote(client.project)}"
        self._connection = HTTPConnection(urlsplit(client.url).netloc, timeout=300)
        self._headers = {"authorization": f"Bearer {client.token}"}
        (admitted := self._ask(sign_in_path(client), 303)).read()
        self._headers["cookie"] = admitted.headers["set-cookie"].partition(";")[0]

    def get(self, path: str) -> bytes:
        return self._ask(path, 200).read()

    def page(self, path: str) -> bytes:
        return self.get(self._home + path)

    def close(self) -> None:
        self._connection.close()

    def _ask(self, path: str, status: int) -> HTTPResponse:
        self._connection.request("GET", path, headers=self._headers)
        response = self._connection.getresponse()
        if response.status != status:
            raise RuntimeError(f"{path} answered {response.status}: {response.read(500)!r}")
        return response


def sign_in_path(client: Client) -> str:
    return str(client.post("/console/links")["path"])
