"""Monitoring requests, from when they are made until well after they end."""

import asyncio
from functools import cache
from typing import Literal

from msgspec import Struct, structs

from knockon.core.errors import Conflict
from knockon.core.link import MAX_LINK_MESSAGE_BYTES
from knockon.core.requests import MonitoringRequest
from knockon.core.wire import MAX_MESSAGE_BYTES, encode
from knockon.server.access import Projects
from knockon.server.changes import Changes
from knockon.server.state import Records, State

MAX_ACTIVE_REQUESTS = 200
MAX_ACTIVE_BYTES = MAX_MESSAGE_BYTES // 2  # a host gets its project's and the fleet's in one message
MAX_FLEET_BYTES = MAX_LINK_MESSAGE_BYTES // 2  # an admin node gets all in one, beside the rules' items
ENDED_REQUESTS_KEPT = 200

RequestState = Literal["active", "ended", "cancelled"]


class RequestRecord(Struct, frozen=True):
    request: MonitoringRequest
    created: float
    by: str
    cancelled: bool = False

    def state(self, now: float) -> RequestState:
        return "cancelled" if self.cancelled else "active" if self.request.is_active(now) else "ended"


class Requests:
    def __init__(self, state: State, projects: Projects, changes: Changes, now: float) -> None:
        self.records = Records(state, "requests", RequestRecord)
        self.active: tuple[MonitoringRequest, ...] = ()
        self._projects = projects
        self._changes = changes
        self._adding = asyncio.Lock()
        self.refresh(now)

    async def add(self, request: MonitoringRequest, by: str, now: float) -> RequestRecord:
        async with self._adding:
            share_of, share = cache(self._projects.share_of), self._projects.share_of(request.hosts)
            alike = [each for each in self.records.values() if share_of(each.request.hosts) == share]
            _require_room(
                request, [each.request for each in alike if each.state(now) == "active"], self.active
            )
            await self.records.put(request.id, record := RequestRecord(request, now, by))
            self.refresh(now)
            for old in [each for each in alike if each.state(now) != "active"][:-ENDED_REQUESTS_KEPT]:
                await self.records.remove(old.request.id)
        return record

    async def cancel(self, record: RequestRecord, now: float) -> None:
        if record.state(now) == "active":
            request = structs.replace(record.request, until=now)
            await self.records.put(request.id, structs.replace(record, request=request, cancelled=True))
            self.refresh(now)

    def refresh(self, now: float) -> None:
        active = tuple(each.request for each in self.records.values() if each.state(now) == "active")
        if active != self.active:
            self.active = active
            self._changes.note("requests")


def _require_room(
    request: MonitoringRequest, of_project: list[MonitoringRequest], of_fleet: tuple[MonitoringRequest, ...]
) -> None:
    if len(of_project) >= MAX_ACTIVE_REQUESTS:
        raise Conflict(f"{MAX_ACTIVE_REQUESTS} requests are active already: cancel one first")
    if len(encode([*of_project, request])) > MAX_ACTIVE_BYTES:
        raise Conflict(f"the active requests would pass {MAX_ACTIVE_BYTES >> 20} MiB: cancel one first")
    if len(encode([*of_fleet, request])) > MAX_FLEET_BYTES:
        raise Conflict(f"the active requests of all projects would pass {MAX_FLEET_BYTES >> 20} MiB")
