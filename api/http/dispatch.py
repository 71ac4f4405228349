"""Finding a request's route. FastAPI tries each in turn, which cost a fifth of a save."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cache

from starlette.routing import BaseRoute, Match
from starlette.types import Receive, Scope, Send

Segments = tuple[str, ...]


class Dispatcher(BaseRoute):
    """Looks a route up by its path's fixed segments, and builds it when it is first wanted."""

    def __init__(self, routes: Iterable[tuple[str, Callable[[], BaseRoute]]]) -> None:
        self._routes: dict[Segments, list[Callable[[], BaseRoute]]] = defaultdict(list)
        self._open_ended: list[Callable[[], BaseRoute]] = []
        masks: set[tuple[bool, ...]] = set()
        for template, build in routes:
            segments = template.split("/")
            masks.add(mask := tuple("{" not in segment for segment in segments))
            same = (
                self._open_ended if ":path}" in template else self._routes[_fixed(segments, mask)]
            )
            same.append(cache(build))
        self._masks: dict[int, list[tuple[bool, ...]]] = defaultdict(list)
        for mask in sorted(masks, reverse=True):  # a fixed segment wins over a parameter
            self._masks[len(mask)].append(mask)

    def matches(self, scope: Scope) -> tuple[Match, Scope]:
        best: tuple[Match, Scope] = (Match.NONE, {})
        for build in self._candidates(scope["path"].split("/")):
            match, found = build().matches(scope)
            if match is Match.FULL:
                return match, {**found, "chosen": build()}
            if match is Match.PARTIAL:
                best = (match, {**found, "chosen": build()})
        return best

    async def handle(self, scope: Scope, receive: Receive, send: Send) -> None:
        await scope["chosen"].handle(scope, receive, send)

    def _candidates(self, segments: list[str]) -> Iterator[Callable[[], BaseRoute]]:
        for mask in self._masks.get(len(segments), ()):
            yield from self._routes.get(_fixed(segments, mask), ())
        yield from self._open_ended


def _fixed(segments: list[str], mask: tuple[bool, ...]) -> Segments:
    return tuple(
        [text if is_fixed else "{}" for text, is_fixed in zip(segments, mask, strict=True)]
    )
