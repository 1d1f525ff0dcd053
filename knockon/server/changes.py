"""How the node's tasks wait for one another's changes."""

import asyncio
from collections.abc import Collection
from typing import Literal, get_args

Topic = Literal["rules", "requests", "jobs", "models"]


class Changes:
    def __init__(self) -> None:
        self.version = 0
        self._changed_at = dict.fromkeys(get_args(Topic), 0)
        self._changed = asyncio.Event()

    def note(self, topic: Topic) -> None:
        self.version += 1
        self._changed_at[topic] = self.version
        self._changed.set()
        self._changed.clear()

    async def wait(self, version: int, topics: Collection[Topic]) -> None:
        """Return once any of the topics has changed since `version`."""
        while all(self._changed_at[topic] <= version for topic in topics):
            await self._changed.wait()
