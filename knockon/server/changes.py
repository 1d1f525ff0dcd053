"""What has changed since a reader last looked, for live pages and for the node's own tasks."""

import asyncio
import time
from collections.abc import Collection
from typing import Literal, get_args

Topic = Literal["alerts", "fleet", "rules", "requests", "jobs", "models", "silences"]
TOPICS: tuple[Topic, ...] = get_args(Topic)


class Changes:
    def __init__(self) -> None:
        # Taken from the clock, so that a reader from before a restart finds everything changed.
        self.version = time.time_ns() // 1000
        self._changed_at = dict.fromkeys(TOPICS, self.version)
        self._waiting: dict[asyncio.Event, Collection[Topic]] = {}

    def note(self, topic: Topic) -> None:
        self.version += 1
        self._changed_at[topic] = self.version
        for waiter, topics in self._waiting.items():
            if topic in topics:
                waiter.set()

    def since(self, version: int, topics: Collection[Topic] = TOPICS) -> list[Topic]:
        return [topic for topic in topics if self._changed_at[topic] > version or version > self.version]

    async def wait(self, version: int, topics: Collection[Topic] = TOPICS) -> None:
        """Return once any of the topics has changed since `version`."""
        if not self.since(version, topics):
            waiter = asyncio.Event()
            self._waiting[waiter] = topics
            try:
                await waiter.wait()
            finally:
                del self._waiting[waiter]
