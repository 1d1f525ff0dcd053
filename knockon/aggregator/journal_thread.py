"""The journal in a thread of its own, so that waiting for the disk delays nothing else."""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from knockon.aggregator.journal import Journal, Written
from knockon.core.daemon import Trouble
from knockon.database import DatabaseError

T = TypeVar("T")

_QUIET_S = 2
_RECENT_BYTES = 4 * 2**20


class JournalThread:
    def __init__(self, journal: Journal) -> None:
        self.journal = journal
        self.trouble = Trouble("journal")
        self.working_since = time.time()
        self.watchers: set[asyncio.Event] = set()  # each is set whenever entries are added
        self.recent: deque[Written] = deque(maxlen=256)  # for a follower that keeps up to take
        self._failed = 0.0
        self._thread = ThreadPoolExecutor(max_workers=1, thread_name_prefix="journal")

    def close(self) -> None:
        self._thread.shutdown()

    async def call(self, work: Callable[[Journal], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._thread, work, self.journal)

    async def write(self, change: Callable[[Journal], T]) -> T:
        """Run `change` in a transaction, which is durable on return."""

        def in_transaction(journal: Journal) -> tuple[T, Written]:
            with journal.writing() as written:
                return change(journal), written

        try:
            result, written = await self.call(in_transaction)
        except DatabaseError as error:
            self._failed = time.monotonic()
            self.trouble.report(error)
            raise
        if written.entries:
            self.recent.append(written)
            if not self.watchers or sum(each.size for each in self.recent) > _RECENT_BYTES:
                self.recent.clear()
            self._works()
            for watcher in self.watchers:
                watcher.set()
        return result

    async def probe_if_failing(self) -> None:
        """Try a write by itself, since a load balancer sends nothing to a node that is failing."""
        if self.trouble.message and time.monotonic() > self._failed + _QUIET_S:
            await self.write(Journal.probe)
            self._works()

    def _works(self) -> None:
        if self.trouble.message:
            self.working_since = time.time()
            self.trouble.clear()
