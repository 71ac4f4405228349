"""Sending on one channel. Each has a thread of its own, so a dead one holds up no other."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from urllib.parse import quote

from commands.alerts.delivering import Failure, Parcel, pack, record_outcome
from domain.access.actors import SYSTEM
from domain.alerts.alert import Alert
from domain.alerts.messages import MOST_SPELLED_OUT, Item, gravest_first, last_lines, message_for
from domain.erasures.erasure import ERASED_CONTENTS, Log
from domain.reader import Reader
from infra.ledger.batch import Command
from infra.reactors.alerts import courier
from infra.server.logs import end_of_log
from infra.server.services import Services
from projections.alerts import unsent
from projections.tables import Connection

log = logging.getLogger(__name__)

MOST_ALERTS_A_MESSAGE = 500
FIRST_RETRY, SLOWEST_RETRY = 0.5, 60.0


class Line:
    def __init__(self, services: Services, channel: str, may_send: Callable[[], bool]) -> None:
        self._services, self._channel, self._may_send = services, channel, may_send
        self._thread = ThreadPoolExecutor(1, "alerts")
        self._quiet_until: dict[str | None, float] = {}
        self._retry_after: dict[str | None, float] = {}
        self._unrecorded: dict[str | None, tuple[Parcel, Failure | None]] = {}
        self.round: asyncio.Task[None] | None = None

    def offer(self, recipients: Iterable[str | None]) -> float | None:
        """Start on those whose turn it is. Returns the seconds until the next one's."""
        if self.round and not self.round.done():
            return None
        waits = {user: self._quiet_until.get(user, 0) - time.monotonic() for user in recipients}
        if due := [user for user, wait in waits.items() if wait <= 0]:
            self.round = asyncio.create_task(self._serve(due))
            return None
        return min(waits.values())

    def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)

    async def _serve(self, recipients: list[str | None]) -> None:
        for user in recipients:
            if not self._may_send():
                return
            try:
                failure = await self._deliver(user)
            except Exception as error:
                failure = Failure(f"It could not be read or recorded ({type(error).__name__}).")
            if failure:
                self._back_off(user, failure)
            else:
                self._retry_after.pop(user, None)

    def _back_off(self, user: str | None, failure: Failure) -> None:
        pause = self._retry_after.get(user, FIRST_RETRY)
        self._retry_after[user] = min(2 * pause, SLOWEST_RETRY)
        self._quiet_until[user] = max(self._quiet_until.get(user, 0), time.monotonic() + pause)
        log.warning(
            "Alerts on the channel %s are delayed. %s `flowledger alert channel test` shows more.",
            self._channel,
            failure.why,
            extra={"channel": self._channel, "retry_seconds": pause},
        )

    async def _deliver(self, user: str | None) -> Failure | None:
        """What went out is remembered until it is recorded, so that it does not go out again."""
        services = self._services
        if user not in self._unrecorded:
            parcel, items = await services.reads.run(partial(self._pack, user=user))
            failure = await asyncio.wrap_future(self._thread.submit(self._send, parcel, items))
            if parcel.alerts and (failure is None or failure.unanswered):
                pause = services.settings.alert_interval_seconds
                self._quiet_until[user] = time.monotonic() + pause
            self._unrecorded[user] = parcel, failure
        parcel, failure = self._unrecorded[user]
        await services.bus.submit(
            Command(SYSTEM, lambda work: record_outcome(work, self._channel, user, parcel, failure))
        )
        del self._unrecorded[user]
        return failure

    def _send(self, parcel: Parcel, items: list[Item]) -> Failure | None:
        if not (parcel.address and parcel.alerts):
            return None
        try:
            courier.send(self._services.vault, parcel.address, partial(message_for, items))
        except courier.Undelivered as error:
            return error.failure
        except Exception as error:  # such as a URL that was sealed with a lost key
            return Failure(f"The channel cannot be used ({type(error).__name__}).")
        return None

    def _pack(self, connection: Connection, user: str | None) -> tuple[Parcel, list[Item]]:
        with self._services.reads.reader(connection, SYSTEM) as reader:
            ids = unsent(connection, self._channel, user, reader.now, MOST_ALERTS_A_MESSAGE)
            parcel = pack(reader, self._channel, user, ids)
            items = gravest_first([self._item(alert, user) for alert in parcel.alerts])
            if lines := parcel.address and parcel.address.channel.log_lines:
                for n, item in enumerate(items[:MOST_SPELLED_OUT]):
                    items[n] = item._replace(log=last_lines(_log(connection, reader, item), lines))
            return parcel, items

    def _item(self, alert: Alert, user: str | None) -> Item:
        delivery, console = alert.pending(self._channel, user), self._services.settings.console_url
        link = f"{console}/p/{quote(alert.project)}/alerts/{alert.id}"
        return Item(alert, delivery.news if delivery else "raised", link)


def _log(connection: Connection, reader: Reader, item: Item) -> str:
    """It was masked before it was stored. Nothing goes once its erasure has been ordered."""
    if (of := item.alert.log) is None:
        return ""
    erasure = reader.find(ERASED_CONTENTS, Log(**vars(of)).key)
    return "" if erasure else end_of_log(connection, of.instance, of.attempt)
