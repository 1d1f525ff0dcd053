"""Style sheets and scripts, all from installed packages. A URL changes with its content, so it is cached."""

import asyncio
import gzip
import hashlib
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from aiohttp import web

from knockon.render.templating import STATIC as SHARED
from knockon.server.web.guard import allow

_OWN = Path(__file__).parent / "static"
_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


@cache
def _bundles() -> dict[str, list[Path]]:
    plotly = find_spec("plotly")  # Importing it would take longer than serving its script.
    if not (plotly and plotly.origin):
        raise ModuleNotFoundError(name="plotly")
    return {
        "knockon.css": [
            SHARED / "knockon.css",
            SHARED / "rules.css",
            SHARED / "documents.css",
            _OWN / "frame.css",
            _OWN / "pages.css",
        ],
        "knockon.js": [
            SHARED / "times.js",
            *(_OWN / f"{name}.js" for name in ("live", "forms", "actions", "charts")),
        ],
        "explore.js": [_OWN / "explore.js"],
        "plotly.js": [Path(plotly.origin).parent / "package_data" / "plotly.min.js"],
        "icon.svg": [_OWN / "icon.svg"],
    }


@cache
def asset_url(name: str) -> str:
    return f"/static/{name}?v={hashlib.sha256(_content(name)).hexdigest()[:12]}"


@allow("anyone")
async def serve_asset(request: web.Request) -> web.Response:
    if (name := request.match_info["name"]) not in _bundles():
        raise web.HTTPNotFound
    headers = {"Cache-Control": "public, max-age=31536000, immutable", "Vary": "Accept-Encoding"}
    if compress := "gzip" in request.headers.get("Accept-Encoding", ""):
        headers["Content-Encoding"] = "gzip"
    body = await asyncio.to_thread(_compressed if compress else _content, name)
    return web.Response(body=body, content_type=_TYPES[Path(name).suffix], charset="utf-8", headers=headers)


def _content(name: str) -> bytes:
    return b"\n".join(path.read_bytes() for path in _bundles()[name])


@cache
def _compressed(name: str) -> bytes:
    return gzip.compress(_content(name), compresslevel=3)
