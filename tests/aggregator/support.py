import asyncio
import time
from contextlib import AsyncExitStack, aclosing, asynccontextmanager, closing, contextmanager
from urllib.parse import urlsplit

import aiomqtt

from knockon.agent.node import Agent
from knockon.agent.settings import AgentSettings
from knockon.aggregator.journal import Journal
from knockon.aggregator.journal_tables import JOURNAL_SCHEMA
from knockon.aggregator.node import AdminNode
from knockon.aggregator.settings import AdminSettings
from knockon.core import wire
from knockon.core.link import Entries
from knockon.database import open_sqlite
from testbed.daemons import eventually, running


class Site:
    """An admin node in this process, and what a super node would have heard from it."""

    def __init__(self, folder, node):
        self.folder, self.node = folder, node
        self.events, self.samples, self.hosts, self.status = [], [], {}, None

    def agent(self, host="db1", **settings):
        defaults = {"broker": self.node.broker_url, "collectors": (), "interval": 0.1, "send_every": 0.1}
        return running(Agent(AgentSettings(host=host, state=self.folder / host, **(defaults | settings))))

    def names(self):
        return [event.event for event in self.events]

    def heartbeat(self, field, host="db1"):
        return host in self.hosts and getattr(self.hosts[host].heartbeat, field)

    def metric(self, name):
        return next(each.value for each in self.node.metrics() if each.name == f"knockon_admin_{name}")

    async def listen(self):
        async with aclosing(self.node.follow(0)) as messages:
            async for message in messages:
                if isinstance(message, Entries):
                    self.events += message.events
                    self.samples += message.samples
                else:
                    self.status = message
                    self.hosts |= {status.host: status for status in message.hosts}


@contextmanager
def journal_in(folder, cap_bytes):
    with closing(open_sqlite(folder / JOURNAL_SCHEMA.file, JOURNAL_SCHEMA)) as database:
        yield Journal(database, cap_bytes)


def admin_settings(folder, **settings):
    defaults = {"store": str(folder / "store"), "state": folder / "admin", "mqtt_port": 0}
    return AdminSettings(**(defaults | settings))


@asynccontextmanager
async def open_site(folder, **settings):
    async with AsyncExitStack() as stack:
        site = Site(
            folder, await stack.enter_async_context(AdminNode(admin_settings(folder, **settings), True))
        )
        stack.callback(asyncio.create_task(site.listen()).cancel)
        yield site


def batch(seq, *names):
    return wire.Batch("events", 7, seq, wire.encode([wire.Occurrence(seq, name) for name in names]))


@asynccontextmanager
async def client_of(site):
    await eventually(lambda: site.node.is_accepting)
    async with aiomqtt.Client("127.0.0.1", urlsplit(site.node.broker_url).port) as client:
        await client.subscribe(wire.DOWN + "+")
        yield client


async def deliver(client, *batches, host="db1", **fields):
    parcel = wire.Parcel(**{"id": 1, "sent": time.time(), "batches": list(batches)} | fields)
    await client.publish(wire.UP + host, wire.encode(parcel))
    return wire.decode_answer((await anext(client.messages)).payload)
