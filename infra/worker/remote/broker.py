"""Celery, as both sides use it. A resource group is a queue, and a message is a ticket.

A ticket names no instance. Its holder gets whichever should start next, so priorities hold, and a
message that is lost, doubled or redelivered harms nothing.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, unquote

from domain.kernel.errors import Unavailable

if TYPE_CHECKING:
    from celery import Celery

TASK_NAME = "flowledger.claim"
TIMEOUT_SECONDS = 5

_PREFIX = "flowledger.tasks."


def queue_of(group: str) -> str:
    return _PREFIX + (quote(group, safe=":") or "default")


def group_of(queue: str) -> str:
    return unquote(queue.removeprefix(_PREFIX))


def celery_for(broker_url: str) -> "Celery":
    try:
        from celery import Celery
    except ModuleNotFoundError:
        raise Unavailable(
            "Celery is not installed. Add its extra: `uv tool install '.[celery]'`."
        ) from None
    from kombu.transport.virtual import Channel

    # A lost ticket is replaced anyway. If Redis has just gone away, kombu's attempt to put one
    # back ends the worker, or writes the ticket to a file.
    Channel.do_restore = False
    app = Celery("flowledger", set_as_current=False)
    app.conf.update(
        broker_url=broker_url,
        # RabbitMQ closes the channel of a worker that is too busy to use a ticket in half an hour.
        broker_channel_error_retry=True,
        broker_connection_timeout=TIMEOUT_SECONDS,
        broker_connection_max_retries=None,
        broker_connection_retry_on_startup=True,
        broker_transport_options={"socket_timeout": TIMEOUT_SECONDS, "ack_emulation": False},
        control_exchange="flowledger",
        task_ignore_result=True,
        task_publish_retry=False,
        worker_hijack_root_logger=False,
        worker_prefetch_multiplier=1,
        worker_redirect_stdouts=False,
    )
    return app


class Publisher:
    def __init__(self, broker_url: str, new_ticket: Callable[[str], tuple[str, str]]) -> None:
        self._app = celery_for(broker_url)
        self._new_ticket = new_ticket

    def stock(self, wanted: Mapping[str, int]) -> None:
        """Bring each group's queue up to that many tickets."""
        with _connected(self._app) as connection:
            for group, count in wanted.items():
                queue: Any = self._app.amqp.queues[queue_of(group)].bind(connection.default_channel)
                for _ in range(count - queue.queue_declare().message_count):
                    id, token = self._new_ticket(group)
                    self._app.send_task(
                        TASK_NAME,
                        [token],
                        task_id=id,
                        queue=queue.name,
                        connection=connection,
                        argsrepr="…",
                    )


@contextmanager
def _connected(app: "Celery") -> Iterator[Any]:
    from kombu.exceptions import OperationalError

    connection: Any = app.connection_for_write()
    try:
        with connection:
            yield connection.ensure_connection(max_retries=0)
    except (OperationalError, *connection.connection_errors) as error:
        raise Unavailable(f"The Celery broker cannot be reached: {error}") from None


def list_workers(broker_url: str) -> dict[str, list[str]]:
    """Each worker that answers within a second, with its groups."""
    with celery_for(broker_url) as app, _connected(app) as connection:
        answers = app.control.inspect(connection=connection).active_queues() or {}
    return {name: [group_of(queue["name"]) for queue in queues] for name, queues in answers.items()}
