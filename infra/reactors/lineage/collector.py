"""The server that takes OpenLineage events. Only whoever starts Flowledger says where it is."""

from contextlib import closing
from http.client import HTTPConnection, HTTPSConnection
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import Field
from pydantic_settings import BaseSettings, SettingsConfigDict

from domain.kernel.model import on_mismatch

TIMEOUT = 4.0  # well within a lease

_Url = Annotated[
    str,
    Field(pattern=r"^https?://[^/@\s]+(/\S*)?$"),
    on_mismatch("Write it like https://host/path, with no user or password."),
]
_Key = Annotated[str, Field(pattern=r"^[!-~]+$"), on_mismatch("Use ASCII with no spaces.")]


class Collector(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="FLOWLEDGER_OPENLINEAGE_", env_ignore_empty=True, hide_input_in_errors=True
    )

    url: _Url | None = Field(None, repr=False)
    api_key: _Key | None = Field(None, repr=False)

    def post(self, event: bytes) -> int:
        """The answer's status. A redirect is not followed."""
        url = urlsplit(str(self.url))
        transport = HTTPSConnection if url.scheme == "https" else HTTPConnection
        path = url.path if url.path.strip("/") else "/api/v1/lineage"
        headers = {"Content-Type": "application/json"}
        if self.api_key:
            headers["Authorization"] = f"Bearer {self.api_key}"
        with closing(transport(url.netloc, timeout=TIMEOUT)) as http:
            http.request("POST", f"{path}?{url.query}" if url.query else path, event, headers)
            return http.getresponse().status
