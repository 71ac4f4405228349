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
from api.http.gate import Gate
from api.http.problems import handle_problems
from api.http.routing import Routes

API_ROOT = "/api/v1"

DESCRIPTION = """
Every change is an event in one append-only ledger. A command answers once it is durable, with the
resource and the ledger's `position`. Errors are RFC 9457 problem details.
"""


def create_app() -> FastAPI:
    # FastAPI silences this while it builds a body's validator, but ours are built on first use.
    warnings.filterwarnings("ignore", category=UnsupportedFieldAttributeWarning)
    app = FastAPIOffline(
        title="Flowledger", redoc_url=None, swagger_ui_parameters={"validatorUrl": None}
    )
    app.state.gate = Gate()
    _add_routes(app, documented=False)
    handle_problems(app)
    app.openapi = _openapi  # type: ignore[method-assign]
    return app


@cache
def _openapi() -> dict[str, Any]:
    """From a second application: building every answer's model would double the time to start."""
    app = FastAPI()
    _add_routes(app, documented=True)
    document = get_openapi(
        title="Flowledger",
        version=version("flowledger"),
        description=DESCRIPTION,
        routes=app.routes,
    )
    document["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    return document


def _add_routes(app: FastAPI, documented: bool) -> None:
    for module in modules_of("api.routes"):
        for routes in vars(module).values():
            if isinstance(routes, Routes):
                routes.add_to(app.router, API_ROOT, documented)
