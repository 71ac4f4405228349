"""What goes into one message, and the record that it went."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from commands.alerts.raising import can_hear
from commands.work import Reader, Work
from domain.alerts.alert import Alert, end_delivery
from domain.alerts.channels import Channel, Contact, channel_id, contact_id

MOST_SPELLED_OUT = 20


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

    @property
    def title(self) -> str:
        first, more = self.alerts[0], len(self.alerts) - 1
        return f"[{first.project}] {first.title}" + (f" (and {more} more)" if more else "")

    @property
    def text(self) -> str:
        parts = [
            f"[{alert.project}] {alert.title}\n{alert.text}\n({alert.id})"
            for alert in self.alerts[:MOST_SPELLED_OUT]
        ]
        if (more := len(self.alerts) - MOST_SPELLED_OUT) > 0:
            parts.append(f"And {more} more. See them all with: flowledger alert list")
        return "\n\n".join(parts)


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


def record_outcomes(
    work: Work, channel: str, user: str | None, outcomes: Mapping[str, str | None]
) -> None:
    """Each alert was sent, or else has the reason why it was dropped."""
    for alert in work.load_all(Alert, outcomes):
        work.record(alert, end_delivery(alert, channel, user, outcomes[alert.id]))
