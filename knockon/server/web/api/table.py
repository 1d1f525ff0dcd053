"""Every route of the API. A module of this package adds one with the decorator `route`."""

import asyncio
from typing import Any

from knockon.server.web import api
from knockon.server.web.api.openapi import openapi_document
from knockon.server.web.api.routing import Route, declared_in, route


@route("GET", "openapi.json", "viewer")
async def get_openapi() -> dict[str, Any]:
    """Show this document."""
    return await asyncio.to_thread(openapi_document, ROUTES)


ROUTES: list[Route] = declared_in(api)
