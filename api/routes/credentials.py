"""Secrets and data sources. Their values go in, and never come out."""

import re
from typing import Annotated, Any
from urllib.parse import urlsplit

import orjson
from fastapi import Response
from pydantic import AfterValidator, Field, StringConstraints

from api.http.calls import Call, Query
from api.http.finding import current
from api.http.inputs import Reason
from api.http.preconditions import named
from api.http.routing import PROJECT, Routes
from commands.projects import credentials
from commands.work import Work
from domain.kernel.names import normalized
from domain.parameters.values import ParamName
from domain.projects.credentials import Secret, Source
from infra.server.execution.jobs import password_in
from infra.worker.masking import LONG_SECRET_BYTES, is_long
from projections.paging import Page, Paging, Where
from projections.projects import SECRETS, SOURCES, SecretView, SourceView

routes = Routes("Secrets and data sources", PROJECT)

Hidden = Annotated[str, StringConstraints(min_length=1, max_length=32 * 1024)]
_PLACE_OPTION = re.compile(r"(host|hostaddr|port|dbname|service|unix_socket)=((?!%3[Dd])[^=;])*")


def _checked_url(url: str) -> str:
    """The error never repeats the URL, since that holds a password."""
    try:
        parts = urlsplit(url)
    except ValueError:
        parts = urlsplit("")
    # An @ after the host means that part of an unescaped password was parsed as the host.
    cut_short = "#" in url or (parts.netloc and "@" in (parts.path or parts.query))
    if cut_short or not re.match(r"[a-z][\w+]*://", url, re.I):
        raise ValueError("Write it like postgresql://user:password@host/db, with / ? # escaped.")
    if re.search(r";.*=.*@", parts.netloc):
        raise ValueError("Escape ; in a password as %3B, and @ in an option as %40.")
    if "@" not in parts.netloc and not re.fullmatch(
        r"(\[.*\]|[^:,]*)(:\d*)?(,[^@]*)?", parts.netloc
    ):
        raise ValueError("Its port is not a number. Escape / ? # in a password, as in %2F.")
    return url


class Stored(Reason):
    development: bool = Field(False, description="Whether debug runs may use it.")


class SecretValue(Stored):
    value: Hidden


class SourceUrl(Stored):
    url: Annotated[Hidden, AfterValidator(_checked_url)]


@routes.command("PUT", "/secrets/{name}", SecretView, exists=named(Secret))
async def set_secret(call: Call, project: str, name: ParamName, body: SecretValue) -> Response:
    """A task that lists it in `secrets` finds it in its environment, and it is masked in logs."""
    sealed = call.services.vault.seal(normalized(project), name, body.value)
    done = await call.submit(
        lambda work: credentials.set_secret(work, project, name, sealed, body.development),
        body=sealed + bytes([body.development]),
    )
    return _respond(call, done.value, "This secret", body.value)


@routes.query("/secrets", Page[SecretView])
def list_secrets(query: Query, paging: Paging) -> Page[Any]:
    return SECRETS.page(query.connection, Where(project=query.project), paging)


@routes.query("/secrets/{name}", SecretView)
def get_secret(query: Query, name: str) -> Any:
    return current(query, SECRETS, name)


@routes.command("DELETE", "/secrets/{name}", SecretView)
def delete_secret(work: Work, project: str, name: str, body: Reason = Reason()) -> Secret:
    return credentials.delete_secret(work, project, name)


@routes.command("PUT", "/sources/{name}", SourceView, exists=named(Source))
async def set_source(call: Call, project: str, name: ParamName, body: SourceUrl) -> Response:
    """A task that lists it in `sources` finds its URL in its environment."""
    sealed, url = call.services.vault.seal(normalized(project), name, body.url), urlsplit(body.url)
    scheme = body.url.partition(":")[0].lower()
    place = (url.netloc.rpartition("@")[2] + url.path).partition(";")[0]
    if options := [each for each in url.query.split("&") if _PLACE_OPTION.fullmatch(each)]:
        place += "?" + "&".join(sorted(options))
    public = {
        "name": name,
        "development": body.development,
        "engine": scheme.partition("+")[0],
        "location": f"{scheme}://{place}",
    }
    done = await call.submit(
        lambda work: credentials.set_source(work, project, sealed, **public),
        body=sealed + bytes([body.development]),
    )
    return _respond(call, done.value, "This source's password", password_in(body.url))


@routes.query("/sources", Page[SourceView])
def list_sources(query: Query, paging: Paging) -> Page[Any]:
    return SOURCES.page(query.connection, Where(project=query.project), paging)


@routes.query("/sources/{name}", SourceView)
def get_source(query: Query, name: str) -> Any:
    return current(query, SOURCES, name)


@routes.command("DELETE", "/sources/{name}", SourceView)
def delete_source(work: Work, project: str, name: str, body: Reason = Reason()) -> Source:
    return credentials.delete_source(work, project, name)


def _respond(call: Call, answer: bytes, what: str, value: str | None) -> Response:
    """The note is left out of the stored answer: knowing that a secret is short helps guess it."""
    if not value or is_long(value):
        return call.respond(answer)
    note = (
        f"{what} has fewer than {LONG_SECRET_BYTES} bytes, so it is masked in logs only. "
        "An output that holds it is kept and passed on."
    )
    return call.respond(answer, notes=[*orjson.loads(answer)["notes"], note])
