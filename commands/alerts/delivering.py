"""What goes into one message, and the record that it went."""

from collections.abc import Sequence
from typing import NamedTuple

from commands.work import Work
from domain.alerts.alert import Alert, end_delivery, fail_delivery
from domain.alerts.channels import Channel, Contact, channel_id, contact_id
from domain.alerts.notices import can_hear
from domain.reader import Reader


class Address(NamedTuple):
    """Where a message goes, still sealed."""

    channel: Channel
    url: bytes
    user: str | None
    contact: bytes | None


class Parcel(NamedTuple):
    address: Address | None
    alerts: list[Alert]
    dropped: dict[str, str]
    """Why each of the others may no longer go there."""


class Failure(NamedTuple):
    why: str
    """For any member of the project, so it quotes no address."""
    unanswered: bool = False
    """The receiver took the message, and may have acted on it."""


def address_of(reader: Reader, channel: Channel, user: str | None) -> Address | None:
    if (url := reader.attachment(channel.sealed)) is None:
        return None
    if user is None:
        return None if channel.personal else Address(channel, url, None, None)
    contact = reader.get(Contact, contact_id(user))
    if contact is None or channel.personal not in contact.has:
        return None
    sealed = reader.attachment(contact.sealed)  # an export holds none, so a restore loses it
    return Address(channel, url, user, sealed) if sealed else None


def pack(reader: Reader, name: str, user: str | None, alert_ids: Sequence[str]) -> Parcel:
    """Rights are checked again: an alert may have waited for longer than someone was a member."""
    channel = reader.load(Channel, channel_id(name))
    parcel = Parcel(address_of(reader, channel, user), [], {})
    for alert in reader.load_all(Alert, alert_ids):
        if not channel.serves(alert.project):
            parcel.dropped[alert.id] = "The channel no longer serves this project."
        elif parcel.address is None:
            parcel.dropped[alert.id] = "The channel no longer has this recipient."
        elif user and not can_hear(reader, alert.project, user):
            parcel.dropped[alert.id] = f"{user} may no longer read this project."
        else:
            parcel.alerts.append(alert)
    return parcel


def record_outcome(
    work: Work, channel: str, user: str | None, parcel: Parcel, failure: Failure | None
) -> None:
    told = {each.id: each.times_told(channel, user) for each in parcel.alerts}
    for alert in work.load_all(Alert, [*parcel.dropped, *told]):
        if alert.id in told and alert.times_told(channel, user) > told[alert.id]:
            continue  # it is recorded already, and what is pending now is later news
        if failure and alert.id not in parcel.dropped:
            why, unanswered = failure
            events = fail_delivery(alert, channel, user, why, unanswered=unanswered, now=work.now)
        else:
            events = end_delivery(alert, channel, user, parcel.dropped.get(alert.id))
        work.record(alert, events)
