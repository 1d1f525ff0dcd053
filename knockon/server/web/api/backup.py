"""Downloading a backup."""

import asyncio
import tempfile

from aiohttp import web

from knockon.server.databases import write_backup
from knockon.server.pipeline import Pipeline
from knockon.server.recall import Recalls
from knockon.server.settings import ServerSettings
from knockon.server.web.api.routing import route


@route("GET", "backup", "administrator")
async def download_backup(settings: ServerSettings, pipeline: Pipeline, recalls: Recalls) -> web.Response:
    """Download the server's state, with its users and tokens, as a .tar.gz file."""
    await pipeline.checkpoint()
    await recalls.wait_for_uploads()  # so that a copy of the store made after this lacks nothing
    file = tempfile.TemporaryFile(dir=settings.state)  # noqa: SIM115  The response closes it.
    await asyncio.to_thread(write_backup, settings.state, settings.database, file)
    file.seek(0)
    headers = {"Content-Disposition": 'attachment; filename="knockon-state.tar.gz"'}
    return web.Response(body=file, content_type="application/gzip", headers=headers)
