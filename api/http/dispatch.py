"""Finding a request's route. FastAPI tries each in turn, which cost a fifth of a save."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cache

from starlette.routing import BaseRoute, Match
from starlette.types import Receive, Scope, Send

Shape = tuple[int, str] | None  # how many segments a path has, and its last one


class Dispatcher(BaseRoute):
    """Tries only the routes of the path's shape, and builds each when it is first tried."""

    def __init__(self, routes: Iterable[tuple[str, Callable[[], BaseRoute]]]) -> None:
        self._by_shape: dict[Shape, list[Callable[[], BaseRoute]]] = defaultdict(list)
        for template, build in routes:
            depth, last = _shape(template)
            shape = None if ":path}" in last else (depth, "{}" if "{" in last else last)
            self._by_shape[shape].append(cache(build))

    def matches(self, scope: Scope) -> tuple[Match, Scope]:
        depth, last = _shape(scope["path"])
        best: tuple[Match, Scope] = (Match.NONE, {})
        for shape in ((depth, last), (depth, "{}"), None):
            for build in self._by_shape.get(shape, ()):
                match, found = build().matches(scope)
                if match is Match.FULL:
                    return match, {**found, "chosen": build()}
                if match is Match.PARTIAL:
                    best = (match, {**found, "chosen": build()})
        return best

    async def handle(self, scope: Scope, receive: Receive, send: Send) -> None:
        await scope["chosen"].handle(scope, receive, send)


def _shape(path: str) -> tuple[int, str]:
    return path.count("/"), path.rpartition("/")[2]
