"""The FastAPI application and its router."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import Any

from fastapi import FastAPI
from fastapi_offline import FastAPIOffline
from pydantic.warnings import UnsupportedFieldAttributeWarning
from starlette.routing import BaseRoute, Match
from starlette.types import Receive, Scope, Send

from api.composition import modules_of
from api.http.guard import Authenticator
from api.http.openapi import openapi_document
from api.http.problems import handle_problems
from api.http.routing import Route, Routes

Segments = tuple[str, ...]


class Dispatcher(BaseRoute):
    """Looks a route up by its path's fixed segments, and builds it on first use.

    FastAPI builds all routes at the start, and tries them one by one (see docs/performance.md).
    """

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


def create_app() -> FastAPI:
    # FastAPI silences this while it builds a body's validator, but ours are built on first use.
    warnings.filterwarnings("ignore", category=UnsupportedFieldAttributeWarning)
    app = FastAPIOffline(
        title="Flowledger",
        redoc_url=None,
        swagger_ui_parameters={"validatorUrl": None},
        telemetry={"tracing": False, "metrics": False, "logs": False},
    )
    app.state.authenticator = Authenticator()
    app.state.allowances = {}
    app.router.routes.insert(0, _dispatcher())
    handle_problems(app)
    app.openapi = _openapi  # type: ignore[method-assign]
    return app


@cache
def _dispatcher() -> Dispatcher:
    """Routes hold no state, so the servers of one process share them."""
    return Dispatcher((route.path, route.build) for route in all_routes())


@cache
def _openapi() -> dict[str, Any]:
    return openapi_document([route for route in all_routes() if route.answer])


def all_routes() -> list[Route]:
    declared = (value for module in modules_of("api.routes") for value in vars(module).values())
    groups = dict.fromkeys(value for value in declared if isinstance(value, Routes))
    return [route for group in groups for route in group]
