"""Uploads the journal's entries to the store, each exactly once."""

import asyncio
import time
from functools import partial
from itertools import groupby
from operator import attrgetter
from typing import NoReturn

from knockon.aggregator.journal import KINDS, Entry, Journal, Kind
from knockon.aggregator.journal_thread import JournalThread
from knockon.aggregator.settings import AdminSettings
from knockon.core.daemon import Trouble, back_off, in_background, wait_at_most
from knockon.core.errors import InputError, KnockonError
from knockon.core.link import HostStatus
from knockon.store import Store
from knockon.store.records import FilterReport

_APPEND_BYTES = 4 * 2**20  # of entries; an append takes several times that in memory


class Uploader:
    def __init__(self, settings: AdminSettings, journal: JournalThread) -> None:
        self._settings = settings
        self._journal = journal
        self._store: Store | None = None
        self._uploaded = dict.fromkeys(KINDS, 0)
        self._complete_as_of = journal.journal.oldest_arrival() or time.time()
        self._maintenance_trouble = Trouble("compaction and retention")
        self.trouble = Trouble(f"store {settings.store}")
        self.failures = 0

    @property
    def position(self) -> int:
        """The store has everything up to here."""
        return min(self._uploaded.values())

    @property
    def lag_s(self) -> float:
        is_complete = self.position >= self._journal.journal.last_position
        return 0 if is_complete else max(time.time() - self._complete_as_of, 0)

    async def run(self, finish: asyncio.Event) -> None:
        """Upload until one round after `finish`. A cancelled append would go on in its thread."""
        while True:
            is_last = finish.is_set()
            try:
                await self._upload_all()
                self.trouble.clear()
            except (KnockonError, OSError) as error:
                if isinstance(error, InputError) and not self._store and not self.failures:
                    raise  # Not a store at all, which no wait will cure.
                self.failures += 1
                self.trouble.report(error)
            if is_last:
                return
            await wait_at_most(self._settings.upload_every, finish)

    async def maintain(self) -> NoReturn:
        """Compact the store and apply its retention, every `maintain_every`."""
        while True:
            await asyncio.sleep(back_off(0, self._settings.maintain_every, self._settings.maintain_every))
            try:
                if self._store:
                    await in_background(partial(self._store.maintain, self._settings.retention))
                    self._maintenance_trouble.clear()
            except (KnockonError, OSError) as error:
                self._maintenance_trouble.report(error)

    async def _upload_all(self) -> None:
        if self._store is None:
            self._store = await in_background(partial(Store, self._settings.store, create=True))
        started, goal = time.time(), self._journal.journal.last_position
        while behind := [kind for kind in KINDS if self._uploaded[kind] < goal]:
            for kind in behind:
                read = partial(
                    Journal.read, after=self._uploaded[kind], kinds=[kind], most_bytes=_APPEND_BYTES
                )
                entries, reached = await self._journal.call(read)
                if entries:
                    of_one_run = list(next(groupby(entries, attrgetter("run")))[1])
                    await in_background(partial(self._append, self._store, kind, of_one_run))
                    reached = reached if len(of_one_run) == len(entries) else of_one_run[-1].position
                self._uploaded[kind] = reached
        self._complete_as_of = started

    def _append(self, store: Store, kind: Kind, entries: list[Entry]) -> None:
        run, last, site = entries[0].run, entries[-1].position, self._settings.name
        # A commit that seemed to fail, or that another server made, may have landed: only the store knows.
        while (committed := store.committed(kind, run) or 0) < last:
            rows = (row for entry in entries if entry.position > committed for row in entry.rows())
            self._journal.journal.require_active()
            if kind == "events":
                landed = store.append_events(rows, site, (run, last, committed))
            elif kind == "samples":
                landed = store.append_samples(list(rows), site, (run, last, committed))
            else:
                landed = store.append_heartbeats(list(map(_held_counts, rows)), site, (run, last, committed))
            if landed:
                return


def _held_counts(status: HostStatus) -> FilterReport:
    holdings = status.heartbeat.holdings
    assert holdings
    held = {item.event: item.count for item in holdings.items}
    return FilterReport(
        status.seen, status.host, held, holdings.min_count, holdings.slot_s, holdings.horizon_s
    )
