"""The FastAPI application, and its OpenAPI document."""

import warnings
from functools import cache
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from fastapi_offline import FastAPIOffline
from pydantic.warnings import UnsupportedFieldAttributeWarning

from api.composition import modules_of
from api.http.dispatch import Dispatcher
from api.http.gate import Gate
from api.http.problems import handle_problems
from api.http.reports import describe_formats
from api.http.routing import Route, Routes

DESCRIPTION = """
Every change is an event in one append-only ledger. A command answers once it is durable, with the
resource and the ledger's `position`. Errors are RFC 9457 problem details.
"""


def create_app() -> FastAPI:
    # FastAPI silences this while it builds a body's validator, but ours are built on first use.
    warnings.filterwarnings("ignore", category=UnsupportedFieldAttributeWarning)
    app = FastAPIOffline(
        title="Flowledger",
        redoc_url=None,
        swagger_ui_parameters={"validatorUrl": None},
        telemetry={"tracing": False, "metrics": False, "logs": False},
    )
    app.state.gate = Gate()
    app.router.routes.insert(0, Dispatcher((route.path, route.build) for route in all_routes()))
    handle_problems(app)
    app.openapi = _openapi  # type: ignore[method-assign]
    return app


@cache
def _openapi() -> dict[str, Any]:
    document = get_openapi(
        title="Flowledger",
        version=version("flowledger"),
        description=DESCRIPTION,
        routes=[route.build(documented=True) for route in all_routes() if route.answer],
    )
    document["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    for operations in document["paths"].values():
        for operation in operations.values():
            describe_formats(operation)
    return document


def all_routes() -> list[Route]:
    declared = (value for module in modules_of("api.routes") for value in vars(module).values())
    groups = dict.fromkeys(value for value in declared if isinstance(value, Routes))
    return [route for group in groups for route in group]
