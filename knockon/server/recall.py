"""Getting into the store what is still on its way, or held back by the agents' filters."""

import asyncio
import secrets
import time
from collections.abc import Callable

from knockon.server.changes import Changes
from knockon.server.fleet import HostRecord, Inventory
from knockon.server.state import Records, State

RECALL_WAIT_S = 60
UPLOAD_WAIT_S = 30
_POLL_S = 0.2


class Recalls:
    def __init__(self, state: State, fleet: Inventory, changes: Changes) -> None:
        self._tokens = Records(state, "recall", str)
        self._fleet = fleet
        self._changes = changes

    @property
    def token(self) -> str:
        """Agents send what they hold whenever this changes, also those that come back later."""
        return self._tokens.get("latest", "")

    async def recall(self) -> list[HostRecord]:
        """Have agents send what they hold, and wait until it is stored. Returns the hosts that did not."""
        await self._tokens.put("latest", secrets.token_hex(8))
        self._changes.note("requests")
        await _wait_until(lambda: not any(map(self._can_answer, self._owing())), RECALL_WAIT_S)
        await self.wait_for_uploads()
        return [host for host in self._owing() if host.agent and host.agent.held_events]

    async def wait_for_uploads(self) -> None:
        """Wait until the connected admin nodes have stored what they have now."""
        start = time.time()

        def stored() -> bool:
            sites = [self._fleet.sites[name] for name in self._fleet.connected]
            return all(site.status and site.seen - site.status.upload_lag_s > start for site in sites)

        await _wait_until(stored, UPLOAD_WAIT_S)

    def _owing(self) -> list[HostRecord]:
        return [
            host for host in self._fleet.hosts.values() if host.agent and host.agent.recalled != self.token
        ]

    def _can_answer(self, host: HostRecord) -> bool:
        return host.site in self._fleet.connected and self._fleet.health(host, time.time()) == "up"


async def _wait_until(condition: Callable[[], bool], seconds: float) -> None:
    for _ in range(round(seconds / _POLL_S)):
        if condition():
            return
        await asyncio.sleep(_POLL_S)
