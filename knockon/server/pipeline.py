"""The live path: each record goes through the models and the scorer, and each alert to the notifier.

A checkpoint saves every decision's state together with the position in each admin node's journal. After a
crash the rest is scored again, and may group differently. So nobody is told of a new incident until a
checkpoint holds it, and an incident that has paged keeps its id.
"""

import asyncio
import logging
import time
from contextlib import suppress

from msgspec.structs import replace

from knockon.aggregator.node import AdminNode
from knockon.core.daemon import Trouble, race, wait_at_most
from knockon.core.errors import InputError, KnockonError
from knockon.core.events import Event, Sample
from knockon.core.link import Entries
from knockon.core.wire import encode
from knockon.database import DatabaseError
from knockon.notify import Notifier
from knockon.scoring import LiveScorer, Update
from knockon.scoring.models.live import LiveModels
from knockon.server.checkpoint import Checkpoint, save_checkpoint
from knockon.server.fleet import Inventory, SiteRecord
from knockon.server.history import AlertHistory
from knockon.server.series_watch import SeriesWatch
from knockon.server.state import State

CHECKPOINT_EVERY_S = 10
RECORDS_A_TURN = 500  # so that a backlog leaves the event loop time for everything else
_LEAST_REST_S, _LONGEST_REST_S = 1, 120  # between checkpoints
_LONGEST_REST_BEFORE_A_PAGE_S = 5
_SHARE, _SHARE_BEFORE_A_PAGE = 0.01, 0.05  # of a core goes to them
_RECONCILE_WITHIN_S = 60
_TRIM_EVERY_S = 10

log = logging.getLogger(__name__)


class Pipeline:
    def __init__(
        self,
        saved: Checkpoint,
        state: State,
        scorer: LiveScorer,
        models: LiveModels,
        series: SeriesWatch,
        fleet: Inventory,
        history: AlertHistory,
        notifier: Notifier,
        admin: AdminNode,
    ) -> None:
        self._state, self._history = state, history
        self._scorer, self._models, self._series = scorer, models, series
        self._fleet, self._notifier, self._admin = fleet, notifier, admin
        self._raised = saved.raised
        self._worth_saving = asyncio.Event()
        self._unsaved_incidents: list[str] = []  # by id
        self._page_waits = asyncio.Event()
        self._saving = asyncio.Lock()
        self.safe_positions = self._positions()  # by journal, as of the last checkpoint
        self.samples_scored = 0
        self._state_trouble = Trouble("saving the server's state")
        self.troubles = [self._state_trouble, notifier.trouble]
        notifier.submit(scorer.open_alerts(), time.time())

    async def take(self, site: SiteRecord, entries: Entries) -> None:
        events, samples = entries.events, entries.samples
        for start in range(0, max(len(events), len(samples)), RECORDS_A_TURN):
            if start:
                await asyncio.sleep(0)
            turn = slice(start, start + RECORDS_A_TURN)
            try:
                self._score(site, events[turn], samples[turn])
            except Exception:  # A restart would meet the same records again, and never get past them.
                log.exception("some records of %r are stored, but could not be scored", site.name)
        site.position = entries.position

    def raise_events(self, events: list[Event]) -> None:
        """Events of the super node's own making. They are stored once the state that will end them is."""
        if events:
            self._raised += events
            self._worth_saving.set()
            self.publish(self._scorer.score(events, time.time()))

    def publish(self, update: Update) -> None:
        """Pass new and changed alerts to the history and the notifier."""
        if not (alerts := update.alerts()):
            return
        self._history.add(alerts)
        may_page = bool(self._notifier.settings.receivers)
        if new := [alert.id for alert in update.raised if may_page and alert.kind == "incident"]:
            self._unsaved_incidents += new
            self._page_waits.set()
        if self._notifier.submit(alerts, time.time(), provisional=new) or new:
            self._worth_saving.set()

    async def retire(self, hosts: set[str]) -> None:
        """Forget these hosts, and end their active events."""
        now, active = time.time(), self._scorer.active_events(hosts)
        for host in hosts:
            self._fleet.retire_host(host, now)
            self._models.forget(host)
            self.publish(self._scorer.retire(host, now))
        # Only now: the scorer has to find them active, to bring them back if their host still runs.
        self.raise_events(
            [replace(each, end=max(now, each.time), lasting=False, expired=True) for each in active]
        )
        await self.checkpoint()

    async def checkpoint(self) -> None:
        """Save the state as it is now. Raises KnockonError if it cannot."""
        async with self._saving:
            positions, raised, incidents = self._positions(), [*self._raised], [*self._unsaved_incidents]
            self._page_waits.clear()
            try:
                scorer, rest = self._scorer.snapshot(), self._encode_the_rest()
                self._notifier.save()
                await self._history.save()
                await self._state.transact(save_checkpoint, scorer, rest)
            except (KnockonError, OSError):
                self._let_page(incidents)  # A missed page is worse than one that may be repeated.
                raise
            self._let_page(incidents)
            self.safe_positions = positions
            if raised:
                await self._store(raised)

    async def run(self) -> None:
        await race(self._tick(), self._save(), self._reconcile(), self._trim())

    def _score(self, site: SiteRecord, events: list[Event], samples: list[Sample]) -> None:
        now = time.time()
        if events:
            self.publish(self._scorer.score(events, now))
        self.raise_events(self._models.score(events, samples))
        self.samples_scored += len(samples)
        self._fleet.hear_data(
            site, {each.host for each in events if not each.expired} | {each.host for each in samples}, now
        )

    def _let_page(self, incidents: list[str]) -> None:
        del self._unsaved_incidents[: len(incidents)]
        self._notifier.confirm(incidents, time.time())

    def _encode_the_rest(self) -> bytes:
        checkpoint = Checkpoint(
            models=self._models.snapshot(),
            fleet=self._fleet.registry,
            firing=self._series.firing(),
            raised=self._raised,
        )
        return encode(checkpoint)

    def _positions(self) -> dict[str, int]:
        return {site.journal: site.position for site in self._fleet.sites.values()}

    async def _store(self, raised: list[Event]) -> None:
        try:
            await self._admin.submit(raised, [])
        except InputError as error:
            log.error("cannot store the events of a model or a threshold: %s", error)
        del self._raised[: len(raised)]

    async def _tick(self) -> None:
        while True:
            self.publish(self._scorer.tick(time.time()))
            self.raise_events(self._models.tick(time.time()))
            await asyncio.sleep(1)

    async def _save(self) -> None:
        while True:
            await wait_at_most(CHECKPOINT_EVERY_S, self._worth_saving)
            self._worth_saving.clear()
            started = time.process_time()  # Waiting for the database is no reason to rest.
            try:
                await self.checkpoint()
                self._state_trouble.clear()
            except (KnockonError, OSError) as error:
                self._state_trouble.report(error)
            cost_s = time.process_time() - started
            await asyncio.sleep(rested_s := min(cost_s / _SHARE_BEFORE_A_PAGE, _LONGEST_REST_BEFORE_A_PAGE_S))
            rest_s = min(max(cost_s / _SHARE, _LEAST_REST_S), _LONGEST_REST_S)
            await wait_at_most(rest_s - rested_s, self._page_waits)

    async def _reconcile(self) -> None:
        # Once the journals have been scored again, what the notifier holds open and the scorer does not
        # was lost in a crash.
        started = time.time()
        for _ in range(_RECONCILE_WITHIN_S):
            await asyncio.sleep(1)
            if self._fleet.caught_up_since(started):
                break
        self._notifier.reconcile(self._scorer.open_alerts(), time.time())
        await asyncio.Future()

    async def _trim(self) -> None:
        while True:
            with suppress(DatabaseError):  # The checkpoint reports a failing disk.
                await self._history.trim()
            await asyncio.sleep(_TRIM_EVERY_S)
