"""Every route of the API. A module of this package adds its own by listing them as `ROUTES`."""

from functools import cache
from typing import Any

from knockon.server.web import api
from knockon.server.web.api.openapi import openapi_document
from knockon.server.web.api.routing import Route, listed_in


async def get_openapi() -> dict[str, Any]:
    """Show this document."""
    return _document()


@cache
def _document() -> dict[str, Any]:
    return openapi_document(ROUTES)


ROUTES: list[Route] = [*listed_in(api, "ROUTES"), Route("GET", "openapi.json", "viewer", get_openapi)]
