"""Sealing addresses, and sending to them with apprise, which is imported on first use."""

import logging
from typing import TYPE_CHECKING, get_args
from urllib.parse import quote

import orjson

from commands.alerts.delivering import Address
from domain.alerts.channels import Medium, channel_id, contact_id
from domain.kernel.errors import Invalid, Problem
from infra.vault import Vault

if TYPE_CHECKING:
    from apprise import NotifyBase

_NO_PROJECT = ""
_SAMPLE_CONTACT = {"email": "someone@example.com", "phone": "+12025550100"}


class Undelivered(Exception):
    """Its message may quote an address, so only an installation admin may read it."""


def seal_url(vault: Vault, channel: str, url: str) -> bytes:
    return vault.seal(_NO_PROJECT, channel_id(channel), url)


def seal_contact(vault: Vault, user: str, contact: dict[Medium, str]) -> bytes:
    return vault.seal(_NO_PROJECT, contact_id(user), orjson.dumps(contact).decode())


def describe(url: str) -> tuple[str, Medium | None]:
    """Its service, and the contact that it is filled in with. No error repeats the URL."""
    media: list[Medium] = [medium for medium in get_args(Medium) if f"{{{medium}}}" in url]
    if len(media) > 1:
        raise Invalid(Problem("A channel uses {email} or {phone}, not both.", ("url",)))
    medium = media[0] if media else None
    plugin = _plugin(_filled(url, medium, _SAMPLE_CONTACT[medium]) if medium else url)
    if plugin is None:
        message = (
            "This is not a URL that apprise can send to. Write it like jsons://host/path for a "
            "webhook, or mailtos://user:password@host?from=alerts@example.com&to={email}."
        )
        raise Invalid(Problem(message, ("url",)))
    return str(plugin.service_name), medium


def send(vault: Vault, address: Address, title: str, text: str) -> None:
    """It blocks until the other end has answered, or apprise's time limit is up."""
    from apprise import Apprise

    channel, user = address.channel, address.user
    url = vault.open(_NO_PROJECT, channel.id, address.url)
    if channel.personal and user and address.contact:
        contact = orjson.loads(vault.open(_NO_PROJECT, contact_id(user), address.contact))
        url = _filled(url, channel.personal, contact[channel.personal])
    if (plugin := _plugin(url)) is None:
        raise Undelivered("The service does not take this contact.")
    # Declared as text, it is escaped for a service that takes only HTML or Markdown.
    result = Apprise(plugin).notify(text, title, body_format="text")
    if not result:
        raise Undelivered(" ".join(entry.message for entry in result.logs()) or "It was refused.")


def _filled(url: str, medium: Medium, contact: str) -> str:
    return url.replace(f"{{{medium}}}", quote(contact, safe=""))


def _plugin(url: str) -> "NotifyBase | None":
    from apprise import Apprise, AppriseAsset

    # Its messages quote addresses and parts of URLs.
    logging.getLogger("apprise").propagate = False
    plugin = Apprise.instantiate(url, asset=AppriseAsset(http_redirects=False))
    if plugin is not None:
        plugin.redirects = False  # whatever the URL asks for
    return plugin
