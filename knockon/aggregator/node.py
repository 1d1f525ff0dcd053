"""The admin node: acknowledge agents, upload to the store, and keep the super node informed."""

import asyncio
import logging
import time
from collections.abc import AsyncGenerator, Sequence
from contextlib import AsyncExitStack, closing, suppress
from functools import partial
from typing import NoReturn, Self

from knockon.aggregator.agent_listener import AgentListener
from knockon.aggregator.broker import embedded_broker
from knockon.aggregator.host_registry import HostRegistry
from knockon.aggregator.intake import accept_submitted
from knockon.aggregator.journal import Journal
from knockon.aggregator.journal_tables import JOURNAL_SCHEMA
from knockon.aggregator.journal_thread import JournalThread
from knockon.aggregator.pending_updates import HostUpdates, next_entries
from knockon.aggregator.settings import AdminSettings
from knockon.aggregator.upload import Uploader
from knockon.core.daemon import race, wait_at_most
from knockon.core.errors import InputError
from knockon.core.events import Event, Sample
from knockon.core.folders import own_folder
from knockon.core.link import Entries, Hello, HostStatus, Status
from knockon.core.metrics import Metric
from knockon.core.mqtt import MqttConnection
from knockon.core.requests import Orders
from knockon.database import Database, DatabaseError, open_sqlite

KEEP_FOR_SUPER_NODE_S = 86400
_STATUS_EVERY_S = 1
_LONGEST_PAUSE_S = 0.05
_LAST_UPLOAD_S = 20
_FORGET_EVERY_S = 600

log = logging.getLogger(__name__)


class AdminNode:
    """Runs while it is entered. If `followed`, entries are kept until a super node confirms them.

    The journal is in `database` or, by default, in a file of the state folder.
    """

    def __init__(
        self, settings: AdminSettings, followed: bool = False, database: Database | None = None
    ) -> None:
        if not settings.store:
            raise InputError("an admin node needs a store: give --store a folder or s3://BUCKET/PREFIX")
        self._settings = settings
        self._followed = followed
        self._database = database
        self._confirmed = 0
        self._new_orders = asyncio.Event()

    async def __aenter__(self) -> Self:
        settings = self._settings
        async with AsyncExitStack() as resources:
            resources.enter_context(own_folder(settings.state))
            database = self._database or resources.enter_context(
                closing(open_sqlite(settings.state / JOURNAL_SCHEMA.file, JOURNAL_SCHEMA))
            )
            journal = Journal(database, settings.journal_mib * 2**20)
            self._journal = JournalThread(journal)
            resources.callback(self._journal.close)
            self.hello = Hello(settings.name, journal.id)
            self._registry = HostRegistry(
                journal.stopped_hosts(), journal.orders() if self._followed else Orders()
            )
            self._listener = AgentListener(self._journal, self._registry)
            self._uploader = Uploader(settings, self._journal)
            on_oversized = partial(self._listener.refuse, "oversized", "a local client", "too long a packet")
            self.broker_url = settings.broker or await resources.enter_async_context(
                embedded_broker(settings.mqtt_port, on_oversized)
            )
            self._connection = MqttConnection(self.broker_url, settings.mqtt, default_username=settings.name)
            self._finish = asyncio.Event()
            self._uploading = asyncio.create_task(self._uploader.run(self._finish))
            self._serving = asyncio.create_task(self._serve())
            resources.push_async_callback(self._stop)
            self._resources = resources.pop_all()
        log.info(
            f"admin node {settings.name} takes agents at {self.broker_url} and writes to {settings.store}"
        )
        return self

    async def __aexit__(self, *error: object) -> None:
        await self._resources.aclose()

    async def watch(self) -> NoReturn:
        """Raises when the node cannot go on."""
        done, _ = await asyncio.wait([self._serving, self._uploading], return_when=asyncio.FIRST_COMPLETED)
        raise done.pop().exception() or asyncio.CancelledError

    async def submit(self, events: Sequence[Event] = (), samples: Sequence[Sample] = ()) -> int:
        """Journal what did not come from an agent. Durable on return; gives the number of new events."""
        accepted = await self._journal.write(partial(accept_submitted, events=events, samples=samples))
        self._listener.count(accepted)
        return accepted.events

    async def submit_alerts(self, events: Sequence[Event], log: Sequence[bytes], replace: bool) -> None:
        """Journal checked, new events together with the super node's log of the alerts that fire."""

        def write(journal: Journal) -> None:
            journal.append("events", events)
            journal.log_firing(log, replace)

        await self._journal.write(write)
        self._listener.accepted["events"] += len(events)

    def count_alerts(self, resent: int, refused: int) -> None:
        self._listener.accepted["repeats"] += resent
        self._listener.refused["alert"] += refused

    async def firing_log(self) -> list[bytes]:
        return await self._journal.call(Journal.firing_log)

    async def follow(self, position: int) -> AsyncGenerator[Entries | Status, None]:
        """Each entry after `position` as soon as it is journaled, and a status every second."""
        position = min(position, self._journal.journal.last_position)
        added, hosts, status_due = asyncio.Event(), HostUpdates(), 0.0
        self._journal.watchers.add(added)
        try:
            while True:
                added.clear()
                if was_behind := position < self._journal.journal.last_position:
                    entries = await next_entries(self._journal, position)
                    position, started = entries.position, time.monotonic()
                    yield entries
                    pause_s = min(4 * (time.monotonic() - started), _LONGEST_PAUSE_S)
                caught_up = position >= self._journal.journal.last_position
                if time.monotonic() >= status_due:
                    status_due = time.monotonic() + _STATUS_EVERY_S
                    parts = hosts.since_last_time(self._registry.hosts)
                    for part in parts:
                        yield self._status(part, caught_up and part is parts[-1])
                if caught_up and was_behind:
                    await asyncio.sleep(pause_s)  # A storm's small batches cost a third less together.
                elif caught_up:
                    await wait_at_most(status_due - time.monotonic(), added)
        finally:
            self._journal.watchers.discard(added)

    def confirm(self, position: int) -> None:
        self._confirmed = min(position, self._journal.journal.last_position)

    def order(self, orders: Orders) -> None:
        if orders != self._registry.orders:
            self._registry.take_orders(orders)
            self._listener.reassign_all()
            self._new_orders.set()

    @property
    def is_accepting(self) -> bool:
        return self._listener.listening_since is not None and self._journal.trouble.message is None

    def problems(self) -> list[str]:
        troubles = (self._connection.trouble, self._journal.trouble, self._uploader.trouble)
        return [trouble.message for trouble in (*troubles, self._registry.trouble) if trouble.message]

    def metrics(self) -> list[Metric]:
        listener, alive = self._listener, self._registry.alive(time.time())
        beats = [status.heartbeat for status in alive]
        gaps = [beat.gap for beat in beats if beat.gap]
        lost = {"events": sum(gap.events for gap in gaps), "samples": sum(gap.samples for gap in gaps)}
        held = sum(item.count for beat in beats if beat.holdings for item in beat.holdings.items)
        metrics = [
            Metric("accepting", "gauge", "Whether the broker and the journal work.", self.is_accepting),
            Metric("events_total", "counter", "Event records journaled.", listener.accepted["events"]),
            Metric("samples_total", "counter", "Samples journaled.", listener.accepted["samples"]),
            Metric(
                "repeats_total", "counter", "Batches and events sent again.", listener.accepted["repeats"]
            ),
            Metric("refused_total", "counter", "Messages and batches refused.", listener.refused, "reason"),
            Metric("journal_bytes", "gauge", "The journal's size.", self._journal.journal.size),
            Metric("upload_lag_seconds", "gauge", "How far the store is behind.", self._uploader.lag_s),
            Metric("upload_failures_total", "counter", "Uploads that failed.", self._uploader.failures),
            Metric("hosts", "gauge", "Hosts whose heartbeats arrive.", len(alive)),
            Metric(
                "wrong_clocks", "gauge", "Hosts with a wrong clock.", sum(one.clock_is_off for one in alive)
            ),
            Metric(
                "backlog_bytes", "gauge", "Waiting in agents' spools.", sum(beat.backlog for beat in beats)
            ),
            Metric("spool_gap_records", "gauge", "Lost to agents' full spools.", lost, "table"),
            Metric("held_events", "gauge", "Held by agents' filters.", held),
        ]
        return [metric._replace(name=f"knockon_admin_{metric.name}") for metric in metrics]

    def _status(self, hosts: list[HostStatus], caught_up: bool) -> Status:
        since = self._listener.listening_since
        return Status(
            time=time.time(),
            hosts=hosts,
            listening_since=max(since, self._journal.working_since) if since and self.is_accepting else None,
            caught_up=caught_up,
            upload_lag_s=self._uploader.lag_s,
            refused=self._listener.refused.total(),
            problems=self.problems(),
        )

    async def _serve(self) -> None:
        listening = self._connection.keep(self._listener.converse)
        await race(listening, self._uploader.maintain(), self._trim(), self._forget(), self._keep_orders())

    async def _trim(self) -> NoReturn:
        keep_s = KEEP_FOR_SUPER_NODE_S if self._followed else 0
        while True:
            await asyncio.sleep(self._settings.upload_every)
            trim = partial(
                Journal.trim, uploaded=self._uploader.position, confirmed=self._confirmed, keep_s=keep_s
            )
            with suppress(DatabaseError):  # AgentListener reports a journal that cannot be written.
                while await self._journal.call(trim):
                    pass
                await self._journal.probe_if_failing()

    async def _forget(self) -> NoReturn:
        while True:
            self._registry.forget_silent(time.time())
            with suppress(DatabaseError):
                await self._journal.call(Journal.forget_old_senders)
                after: str | None = ""
                while after is not None:
                    after = await self._journal.call(partial(Journal.forget_submitted, after=after))
            await asyncio.sleep(_FORGET_EVERY_S)

    async def _keep_orders(self) -> NoReturn:
        """Save new orders, so that hosts get them after a restart even while the super node is down."""
        while True:
            await self._new_orders.wait()
            self._new_orders.clear()
            with suppress(DatabaseError):
                await self._journal.write(
                    partial(Journal.save_orders, orders=self._registry.orders or Orders())
                )

    async def _stop(self) -> None:
        self._serving.cancel()
        self._finish.set()
        await asyncio.wait([self._serving, self._uploading], timeout=_LAST_UPLOAD_S)
        self._uploading.cancel()
        await asyncio.gather(self._serving, self._uploading, return_exceptions=True)
        if self._uploader.lag_s:
            log.warning("some entries are not in the store yet; they are uploaded at the next start")
