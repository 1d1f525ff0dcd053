"""A super node on free ports, in this process or its own, and a client for its API."""

import asyncio
import atexit
import inspect
import os
import shutil
import tempfile
import time
from contextlib import asynccontextmanager, closing, contextmanager
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import aiohttp
import msgspec
from aiohttp import web

from knockon.agent.node import Agent
from knockon.agent.settings import AgentSettings
from knockon.core.settings import convert_settings
from knockon.database import open_sqlite
from knockon.server.access import ACCESS_SCHEMA, Access
from knockon.server.databases import SCHEMAS, open_in_folder
from knockon.server.node import Node
from knockon.server.run import run_server
from knockon.server.settings import ServerSettings
from knockon.server.state import STATE_SCHEMA, State
from knockon.store import Store
from testbed.daemons import Daemons, running
from testbed.postgres import shared_postgres
from testbed.support import free_port

TOKEN = "an-administrator's-token"
WEBHOOK_SECRET = "whsec_" + "A" * 44

DB_THEN_WEB = {
    "antecedent": [{"host": "db1", "event": "io_wait"}],
    "consequent": {"host": "web1", "event": "http_5xx"},
    "confidence": 0.9,
    "severity": "critical",
}


@dataclass
class Api:
    session: aiohttp.ClientSession
    url: str
    node: Node | None = None
    token: str = TOKEN

    async def call(self, method, path, body=None, status=None, **options):
        """The decoded answer, which must have this status or, by default, one of success."""
        url = self.url + (path if path.startswith("/") else f"/api/v1/{path}")
        headers = {"Authorization": f"Bearer {self.token}", **options.pop("headers", {})}
        options["json" if isinstance(body, dict | list) else "data"] = body
        async with self.session.request(method, url, headers=headers, **options) as response:
            content = await response.read()
            assert response.status == status if status else response.ok, (response.status, content)
            return msgspec.json.decode(content) if "json" in response.content_type else content

    async def get(self, path, **params):
        return await self.call("GET", path, params=params)

    async def items(self, path, **params):
        return (await self.get(path, **params))["items"]

    async def post(self, path, body=None, **params):
        return await self.call("POST", path, body, params=params)

    async def refused(self, status, method, path, body=None, **options):
        answer = await self.call(method, path, body, status=status, **options)
        return answer if path.startswith("/api/v2/") else answer["detail"]

    async def wait_for_items(self, path, count=1, **params):
        async def enough():
            items = await self.items(path, **params)
            return items if len(items) >= count else None

        return await eventually(enough)

    async def wait_until(self, path, condition):
        async def answer():
            return found if condition(found := await self.get(path)) else None

        return await eventually(answer)

    def member(self, *hosts, role="operator", matchers=()):
        """The API as a member of a project with these hosts sees it."""
        name = f"project{len(self.node.access.projects.all())}"
        self.node.access.projects.put(name, hosts, matchers)
        return replace(self, token=self.node.access.tokens.create(name, role, [name])[1])


@contextmanager
def access_in(folder, admin_token=None):
    with closing(open_sqlite(folder / ACCESS_SCHEMA.file, ACCESS_SCHEMA)) as database:
        yield Access(database, admin_token)


@contextmanager
def state_in(folder):
    with (
        closing(open_sqlite(folder / STATE_SCHEMA.file, STATE_SCHEMA)) as database,
        closing(State(database, folder)) as state,
    ):
        yield state


@cache
def database_of(folder):
    """Servers run on SQLite or, with KNOCKON_TEST_DATABASE=postgresql, on a PostgreSQL."""
    return shared_postgres().new_database() if os.environ.get("KNOCKON_TEST_DATABASE") else None


def settings_in(folder, **settings):
    places = {"store": str(folder / "store"), "state": str(folder / "state"), "database": database_of(folder)}
    quick = {"name": "home", "listen": "127.0.0.1:0", "mqtt_port": 0, "upload_every": 0.1}
    return convert_settings(places | quick | settings, ServerSettings, "the test")


@cache
def _empty_folders():
    """A new server's state and store. Copying them is quicker than making them."""
    atexit.register(shutil.rmtree, folder := Path(tempfile.mkdtemp(prefix="knockon-empty-")))
    Store(folder / "store", create=True)
    for schema in SCHEMAS:
        open_in_folder(folder / "state", schema).close()
    return folder


@asynccontextmanager
async def serving(folder, **settings):
    for name in ("state", "store"):
        if not (folder / name).exists():
            shutil.copytree(_empty_folders() / name, folder / name)
    async with run_server(settings_in(folder, **settings), TOKEN) as node, aiohttp.ClientSession() as session:
        yield Api(session, node.url, node)


@asynccontextmanager
async def serving_apart(folder, config=""):
    """`knockon serve` in its own process, for tests that signal it."""
    address = f"127.0.0.1:{free_port()}"
    options = ["--store", folder / "store", "--listen", address, "--mqtt-port", "0"]
    options += ["--database", database_of(folder)] if database_of(folder) else []
    with Daemons(folder) as daemons:
        daemon = daemons.knockon(
            "serve", "state", *options, config=config, env=os.environ | {"KNOCKON_TOKEN": TOKEN}
        )
        async with aiohttp.ClientSession() as session:
            await wait_until_up(session, f"http://{address}/healthz", daemon)
            yield Api(session, f"http://{address}"), daemon


async def wait_until_up(session, url, daemon):
    async def answers():
        assert daemon.process.poll() is None, daemon.log.read_text()
        try:
            async with session.get(url) as response:
                return response.ok
        except aiohttp.ClientError:
            return False

    await eventually(answers)


def agent_on(broker_url, folder, host, **settings):
    table = {"host": host, "broker": broker_url, "state": str(folder / host), "heartbeat": 0.2}
    quiet = {"collectors": [], "default_thresholds": False, "send_every": 0.1}
    return running(Agent(convert_settings(table | quiet | settings, AgentSettings, "the test")))


@asynccontextmanager
async def webhook(on_arrival=lambda message: None):
    """The settings of a receiver, and the list of what it has received."""
    received = []

    async def receive(request):
        received.append(await request.json())
        on_arrival(received[-1])
        return web.Response()

    app = web.Application()
    app.router.add_post("/", receive)
    runner, port = web.AppRunner(app, shutdown_timeout=0), free_port()
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", port).start()
    try:
        url = f"http://127.0.0.1:{port}/"
        yield {"type": "webhook", "name": "ops", "url": url, "secret": WEBHOOK_SECRET}, received
    finally:
        await runner.cleanup()


async def eventually(condition, seconds=200):
    """The first true value of `condition()`, which may be a coroutine function."""
    deadline, pause_s = time.monotonic() + seconds, 0.02
    while True:
        value = condition()
        if value := (await value if inspect.isawaitable(value) else value):
            return value
        assert time.monotonic() < deadline, f"still not true after {seconds} s"
        await asyncio.sleep(pause_s := min(1.5 * pause_s, 0.3))


async def skip_ahead(seconds):
    """Put the event loop's clock forward, and let what falls due run."""
    loop = asyncio.get_running_loop()
    await asyncio.sleep(0.1)  # What has just begun sets its timers first.
    earlier = loop.time
    loop.time = lambda: earlier() + seconds
    await asyncio.sleep(0.1)


def hold_up_jobs(api):
    """A job on the store then runs until it is cancelled, and the others wait."""
    api.node.recalls.wait_for_uploads = asyncio.Event().wait


def event(host, name, ago=0, severity="critical", **more):
    return {"time": time.time() - ago, "host": host, "event": name, "severity": severity, **more}


def linear_model(slope=1, field="cpu"):
    """PMML whose output `load` is `slope` times one attribute."""
    return f"""<PMML xmlns="http://www.dmg.org/PMML-4_4" version="4.4"><Header/>
      <DataDictionary>
        <DataField name="{field}" optype="continuous" dataType="double"/>
        <DataField name="load" optype="continuous" dataType="double"/>
      </DataDictionary>
      <RegressionModel functionName="regression">
        <MiningSchema>
          <MiningField name="{field}"/><MiningField name="load" usageType="target"/>
        </MiningSchema>
        <RegressionTable intercept="0">
          <NumericPredictor name="{field}" coefficient="{slope}"/>
        </RegressionTable>
      </RegressionModel></PMML>""".encode()
