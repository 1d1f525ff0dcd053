"""Local stand-ins for the services, which refuse whatever their documentation refuses."""

import asyncio
import json
import re
import time
from contextlib import asynccontextmanager
from datetime import datetime
from pathlib import Path

import standardwebhooks
from aiohttp import web

from knockon.core.settings import convert_settings
from knockon.database import open_sqlite
from knockon.notify import OUTBOX_SCHEMA, Notifier, NotifySettings
from testbed.daemons import eventually

SECRET = "whsec_" + "c2VjcmV0" * 5
ROUTING_KEY = "0123456789abcdef" * 2
SLACK_TOKEN = "xoxb-local"


def settings(*receivers, **table):
    return convert_settings({"receivers": receivers, **table}, NotifySettings, "test")


@asynccontextmanager
async def running(place, *receivers, **table):
    """A notifier at work on a database, or on a new connection to the outbox in a folder."""
    database = open_sqlite(place / "outbox.db", OUTBOX_SCHEMA) if isinstance(place, Path) else place
    notifier = Notifier(settings(*receivers, **{"group_wait": 0, **table}), database, "http://knockon.test")
    task = asyncio.create_task(notifier.run())
    try:
        yield notifier
    finally:
        task.cancel()
        await asyncio.wait([task])
        if database is not place:
            database.close()
    assert task.cancelled(), task.exception()


async def drained(notifier, delivered):
    await eventually(lambda: sum(each.delivered + each.failed for each in notifier.status()) >= delivered)


class Services:
    def __init__(self):
        self.accepted = []  # bodies
        self.requests = []  # (time, headers), also of those that were refused
        self.answers = []  # responses to give instead, one a request
        self.url = None
        self.hang_up = asyncio.Event()

    @asynccontextmanager
    async def serving(self):
        app = web.Application()
        app.router.add_post("/{service}/{secret:.*}", self._handle)
        runner = web.AppRunner(app)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{runner.addresses[0][1]}"
        try:
            yield self
        finally:
            self.hang_up.set()
            await runner.cleanup()

    def receiver(self, kind, path=None, **fields):
        secrets = {"webhook": {"secret": SECRET}, "pagerduty": {"routing_key": ROUTING_KEY}}.get(kind, {})
        return {
            "type": kind,
            "name": path or kind,
            "url": f"{self.url}/{path or kind}/T0PSECRET",
            **secrets,
            **fields,
        }

    async def _handle(self, request):
        if request.match_info["service"] == "hung":
            await self.hang_up.wait()
            return web.Response(status=500)
        raw = await request.read()
        await asyncio.sleep(float(request.query.get("wait", 0)))
        self.requests.append((time.monotonic(), request.headers))
        if self.answers:
            return self.answers.pop(0)
        try:
            assert request.content_type == "application/json"
            service = request.match_info["service"] + "_change" * request.path.endswith("/v2/change/enqueue")
            response = getattr(self, f"_{service}")(json.loads(raw), raw, request.headers)
        except (AssertionError, KeyError, ValueError, standardwebhooks.WebhookVerificationError) as error:
            return web.Response(status=400, text=repr(error))
        self.accepted.append(json.loads(raw))
        return response

    def _heartbeat(self, body, raw, headers):
        return web.Response()

    def _webhook(self, body, raw, headers):
        standardwebhooks.Webhook(SECRET).verify(raw, dict(headers))
        assert "." not in headers["webhook-id"]
        assert re.fullmatch(r"\w+(\.\w+)+", body["type"])
        assert datetime.fromisoformat(body["timestamp"]).tzinfo
        assert isinstance(body["data"], dict)
        return web.Response(status=204)

    def _slack(self, body, raw, headers):
        assert body["text"] and len(body["blocks"]) <= 50
        texts = [body["text"]]
        for block in body["blocks"]:
            for text in block.get("elements") or [block["text"]]:
                assert 1 <= len(text["text"]) <= (150 if block["type"] == "header" else 3000)
                assert text["type"] == "plain_text" or block["type"] != "header"
                texts.append(
                    re.sub(r"<https?://[^<>|\s]*\|[\w ]+>", "", text["text"])
                    if text["type"] == "mrkdwn"
                    else text["text"]
                )
        assert not any(re.search(r"[<>]|&(?!amp;|lt;|gt;)", text) for text in texts)
        return web.Response(text="ok")

    def _slack_api(self, body, raw, headers):
        self._slack(body, raw, headers)
        if headers["Authorization"] != f"Bearer {SLACK_TOKEN}" or not body["channel"]:
            return web.json_response({"ok": False, "error": "invalid_auth"})
        return web.json_response({"ok": True, "ts": f"1700000000.{len(self.accepted):06}"})

    def _pagerduty_change(self, body, raw, headers):
        assert len(raw) <= 512_000 and body["routing_key"] == ROUTING_KEY
        assert 0 < len(body["payload"]["summary"]) <= 1024
        return web.json_response({"status": "success"}, status=202)

    def _pagerduty(self, body, raw, headers):
        assert len(raw) <= 512_000 and body["routing_key"] == ROUTING_KEY and len(body["dedup_key"]) <= 255
        assert all(re.match("https?://", link["href"]) for link in body.get("links", ()))
        assert body["event_action"] in ("trigger", "acknowledge", "resolve")
        if body["event_action"] == "trigger":
            payload = body["payload"]
            assert 0 < len(payload["summary"]) <= 1024 and payload["source"]
            assert payload["severity"] in ("critical", "error", "warning", "info")
            assert datetime.fromisoformat(payload["timestamp"]).tzinfo
            assert isinstance(payload["custom_details"], dict)
        return web.json_response({"status": "success", "dedup_key": body["dedup_key"]}, status=202)
