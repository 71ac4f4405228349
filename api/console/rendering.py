"""Templates into responses. Jinja is imported with the first page, not at the server's start."""

import asyncio
from typing import Any

from fastapi import Response
from fastapi.responses import HTMLResponse

from api.console.protection import HEADERS


async def rendered(template: str, values: dict[str, Any], status: int = 200) -> Response:
    def render() -> str:
        from api.console.templating import TEMPLATES, compile_the_rest

        html = TEMPLATES.get_template(f"{template}.html").render(values)
        compile_the_rest()
        return html

    html = await asyncio.to_thread(render)
    return HTMLResponse(html, status, HEADERS | {"Cache-Control": "no-store"})
