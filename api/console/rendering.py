"""Templates into responses. Jinja is imported with the first page, not at the server's start."""

from typing import Any

from fastapi import Response
from fastapi.responses import HTMLResponse

from api.console.protection import HEADERS
from api.http.calls import Call
from domain.access.actors import Actor


async def rendered(
    call: Call, viewer: Actor, template: str, values: dict[str, Any], status: int = 200
) -> Response:
    def render() -> str:
        from api.console.templating import TEMPLATES, compile_the_rest

        html = TEMPLATES.get_template(f"{template}.html").render(values)
        compile_the_rest()
        return html

    html = await call.services.request_threads.run(viewer.name, render)
    return HTMLResponse(html, status, HEADERS | {"Cache-Control": "no-store"})
