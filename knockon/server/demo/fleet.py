"""The demo's real parts: a super node with its broker and store, agents, and a webhook, all on loopback."""

import asyncio
import base64
import secrets
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path
from typing import Any

from aiohttp import web
from aiohttp.test_utils import RawTestServer

from knockon.agent.node import Agent
from knockon.agent.settings import AgentSettings
from knockon.core.errors import KnockonError
from knockon.core.events import Event
from knockon.core.settings import convert_settings
from knockon.core.wire import Occurrence
from knockon.engine.threads import usable_cores
from knockon.server.access import Caller
from knockon.server.node import Node
from knockon.server.run import run_server
from knockon.server.settings import ServerSettings

PATIENCE_S = 120
# It ends by itself, should the demo be killed.
_BURN = f"import time\nend = time.time() + {PATIENCE_S}\nwhile time.time() < end: pass"

Calls = list[tuple[float, dict[str, Any]]]


class DemoFleet:
    operator = Caller("the demo", "operator")

    def __init__(self, node: Node, folder: Path, calls: Calls) -> None:
        self.node, self._folder, self._calls = node, folder, calls
        self._agents: dict[str, Agent] = {}
        self._running: list[asyncio.Task[None]] = []
        self._stop = asyncio.Event()

    def start_agent(self, host: str, **settings: Any) -> None:
        settings |= {"host": host, "broker": self.node.broker_url, "state": str(self._folder / host)}
        self._agents[host] = agent = Agent(convert_settings(settings, AgentSettings, "the demo"))
        self._running.append(asyncio.create_task(agent.run(self._stop)))

    def report(self, events: list[Event]) -> None:
        """Hand each event to its host's agent. A simulated host's agent reads nothing of this machine."""
        by_host = defaultdict(list)
        for event in events:
            by_host[event.host].append(Occurrence(event.time, event.event, event.severity))
        for host, occurrences in by_host.items():
            if host not in self._agents:
                self.start_agent(host, collectors=[], filter={"min_count": 1})
            self._agents[host].report(occurrences)

    async def webhook_call(self, kind: str, naming: str) -> tuple[float, str]:
        """When the webhook first heard such an alert, and its title."""

        def heard() -> list[tuple[float, str]]:
            matching = (call for call in self._calls if call[1]["kind"] == kind and naming in str(call[1]))
            return [(arrived, notice["title"]) for arrived, notice in matching]

        await until(heard, f"a {kind} to reach the webhook")
        return heard()[0]

    def count_calls(self, kind: str) -> int:
        return sum(notice["kind"] == kind for _, notice in self._calls)

    async def close(self) -> None:
        self._stop.set()
        await asyncio.gather(*self._running)


@asynccontextmanager
async def run_fleet(folder: Path, topology: list[tuple[str, str]]) -> AsyncIterator[DemoFleet]:
    calls: Calls = []
    (folder / "topology.csv").write_text("\n".join(map(",".join, [("name", "depends_on"), *topology])))

    async def receive(request: web.BaseRequest) -> web.Response:
        calls.append((time.time(), (await request.json())["data"]))
        return web.Response()

    async with RawTestServer(receive) as webhook:
        secret = f"whsec_{base64.b64encode(secrets.token_bytes(32)).decode()}"
        receiver = {"type": "webhook", "name": "demo", "url": str(webhook.make_url("/")), "secret": secret}
        settings = {
            "name": "demo",
            "store": str(folder / "store"),
            "state": str(folder / "server"),
            "listen": "127.0.0.1:0",
            "mqtt_port": 0,
            "upload_every": 1,
            "live": {"topology": str(folder / "topology.csv")},
            "notify": {"group_wait": 1, "receivers": [receiver]},
        }
        async with run_server(convert_settings(settings, ServerSettings, "the demo")) as node:
            fleet = DemoFleet(node, folder / "agents", calls)
            try:
                yield fleet
            finally:
                await fleet.close()


@contextmanager
def busy_cores() -> Iterator[None]:
    burners = [subprocess.Popen([sys.executable, "-c", _BURN]) for _ in range(usable_cores())]
    try:
        yield
    finally:
        for burner in burners:
            burner.kill()
            burner.wait()


async def until(condition: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        if time.monotonic() > deadline:
            raise KnockonError(f"the demo waited {PATIENCE_S} s in vain for {what}")
        await asyncio.sleep(0.1)
