import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")


class ClientThread:
    """Runs one blocking client's calls in order. Unlike an executor's threads it is not waited for
    at exit, so a peer that never answers cannot keep the server from stopping.
    """

    def __init__(self, name: str) -> None:
        self._calls: SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None] = SimpleQueue()
        self._thread = threading.Thread(target=self._serve, name=name, daemon=True)

    def run(self, call: Callable[[], T]) -> asyncio.Future[T]:
        if self._thread.ident is None:
            self._thread.start()
        result: Future[T] = Future()
        self._calls.put((call, result))
        return asyncio.wrap_future(result)

    def end_with(self, last: Callable[[], object]) -> None:
        self._calls.put((last, Future()))
        self._calls.put(None)

    def _serve(self) -> None:
        for call, result in iter(self._calls.get, None):
            if result.set_running_or_notify_cancel():
                try:
                    result.set_result(call())
                except Exception as error:
                    result.set_exception(error)
