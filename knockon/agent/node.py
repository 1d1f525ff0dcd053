"""The agent: collect, detect, filter, spool and send."""

import asyncio
import logging
import time
from collections.abc import Sequence
from contextlib import ExitStack
from typing import NoReturn

from msgspec import structs

from knockon.agent import wakeup
from knockon.agent.collectors import Collectors, disks
from knockon.agent.settings import AgentSettings
from knockon.agent.spool import Spool
from knockon.agent.thresholds import own_thresholds, warn_of_idle_thresholds
from knockon.agent.ticker import Feed, Ticker
from knockon.agent.uplink import Uplink
from knockon.core.daemon import race
from knockon.core.events import Event
from knockon.core.folders import own_folder
from knockon.core.requests import MonitoringRequest
from knockon.core.thresholds import Detector
from knockon.core.wire import Assignment, Occurrence, Reading

_SAMPLES_TO_WARM_UP = 3  # A rate needs two, and a slow collector may miss one.

log = logging.getLogger(__name__)


class Agent:
    """Takes its state folder when it is made, and gives it up when `run` ends."""

    def __init__(self, settings: AgentSettings) -> None:
        self._settings = settings
        self._collectors = Collectors(settings)
        with ExitStack() as resources:
            resources.enter_context(own_folder(settings.state))
            self._spool = Spool(settings)
            resources.callback(self._spool.close)
            self._detector = Detector(settings.host, [], self._spool.firing, settings.labels)
            self._uplink = Uplink(settings, self._spool, self._detector, self._assign)
            self._resources = resources.pop_all()
        self._start = time.monotonic()
        attributes = ("*",) if settings.samples == "all" else ()
        self._own_feed = Feed(attributes, Ticker(settings.interval, self._start))
        self._requested: dict[MonitoringRequest, Feed] = {}
        self._samples_taken = 0
        self._unspooled: list[Reading] = []
        self._wake_up = asyncio.Event()
        self._emitted = asyncio.Event()

    async def run(self, stop: asyncio.Event) -> None:
        log.info(f"agent {self._settings.host} is sending to {self._settings.broker}")
        with self._resources, wakeup.listen(self._settings.state, self._emitted.set):
            self._follow_requests()
            if disks.root_is_an_image():  # It is not watched, so an event from before could never recover.
                self._spool_events(self._detector.end(disks.ROOT_ATTRIBUTES, time.time()))
            await race(self._uplink.run(), self._work_until(stop))

    def report(self, events: Sequence[Occurrence]) -> None:
        """Take events that were detected in this process."""
        self._spool.add_events(events)
        self._uplink.wake()

    async def _work_until(self, stop: asyncio.Event) -> None:
        await race(self._keep_time(), self._take_emitted(), stop.wait())
        self._spool_samples()
        self._spool.take_inbox()
        await self._uplink.say_goodbye()

    async def _keep_time(self) -> NoReturn:
        """One loop for all that is periodic, since waking up is much of what an agent costs."""
        sending = Ticker(self._settings.send_every, self._start)
        beating = Ticker(self._settings.heartbeat, self._start)
        while True:
            now = time.monotonic()
            if not all(request.is_active(time.time()) for request in self._requested):
                self._follow_requests()
            self._wake_up.clear()
            if due := [feed for feed in self._feeds() if feed.ticker.take(now)]:
                await self._sample(due, now)
            if sending.take(now):
                self._spool_samples()
            if beating.take(now):
                self._emitted.set()  # in case an `emit` was killed before it could wake the agent
                self._uplink.beat()
            tickers = [beating, *(feed.ticker for feed in self._feeds())]
            waits = [ticker.due - time.monotonic() for ticker in tickers]
            waits += [request.until - time.time() for request in self._requested if request.until]
            alarm = asyncio.get_running_loop().call_later(min(waits), self._wake_up.set)
            await self._wake_up.wait()
            alarm.cancel()

    def _feeds(self) -> list[Feed]:
        return [self._own_feed, *self._requested.values()]

    async def _sample(self, feeds: list[Feed], steady: float) -> None:
        now = time.time()
        values = await self._collectors.read()
        self._samples_taken += 1
        if self._samples_taken == _SAMPLES_TO_WARM_UP:
            warn_of_idle_thresholds(self._settings, values)
        self._spool_events(self._detector.observe(now, values, steady))
        wanted: dict[str, float] = {}
        for feed in feeds:
            wanted.update(feed.select(values))
        if wanted and self._settings.samples != "none":
            self._unspooled.append(Reading(now, wanted))

    def _spool_samples(self) -> None:
        if self._unspooled:
            self._spool.add_samples(self._unspooled)
            self._unspooled = []
            self._uplink.wake()

    def _spool_events(self, events: list[Event]) -> None:
        if events:
            self._spool.add_events(list(map(Occurrence.of, events)), self._detector.firing)
            self._uplink.wake()

    async def _take_emitted(self) -> NoReturn:
        while True:
            await self._emitted.wait()
            self._emitted.clear()
            while self._spool.take_inbox():
                self._uplink.wake()
                await asyncio.sleep(0)

    def _assign(self, assignment: Assignment) -> None:
        if assignment.recall != self._spool.assignment.recall:
            while self._spool.take_inbox():  # A recall covers all that was emitted before it.
                pass
        ahead = time.time() - assignment.sent
        requests = [
            structs.replace(each, until=each.until and each.until + ahead) for each in assignment.requests
        ]
        if self._spool.assign(structs.replace(assignment, requests=tuple(requests))):
            self._follow_requests()

    def _follow_requests(self) -> None:
        now = time.time()
        self._requested = {
            request: Feed(request.attributes, self._ticker(request))
            for request in self._spool.assignment.requests
            if request.is_active(now)
        }
        requested = [threshold for request in self._requested for threshold in request.thresholds_in_force()]
        self._spool_events(self._detector.replace([*own_thresholds(self._settings), *requested], now))
        self._wake_up.set()
        self._uplink.beat()

    def _ticker(self, request: MonitoringRequest) -> Ticker:
        """It starts by the agent's next sample, and in step with it, so that no rate spans a mere moment."""
        interval = request.interval or self._settings.interval
        first = Ticker(min(interval, self._settings.interval), self._start)
        first.take(time.monotonic())
        return Ticker(interval, first.due)
