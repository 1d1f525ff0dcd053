"""Monitoring requests, from when they are made until well after they end."""

from typing import Literal

from msgspec import Struct, structs

from knockon.core.requests import MonitoringRequest
from knockon.server.access import Refused
from knockon.server.changes import Changes
from knockon.server.state import Shelf, State

MAX_ACTIVE_REQUESTS = 200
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
    def __init__(self, state: State, changes: Changes, now: float) -> None:
        self.records = Shelf(state, "requests", RequestRecord)
        self.active: tuple[MonitoringRequest, ...] = ()
        self._changes = changes
        self.refresh(now)

    async def add(self, request: MonitoringRequest, by: str, now: float) -> RequestRecord:
        if len(self.active) >= MAX_ACTIVE_REQUESTS:
            raise Refused(f"{MAX_ACTIVE_REQUESTS} requests are active already: cancel one first", 409)
        record = RequestRecord(request, now, by)
        await self.records.put(request.id, record)
        self.refresh(now)
        over = [key for key, each in self.records.items() if each.state(now) != "active"]
        for request_id in over[:-ENDED_REQUESTS_KEPT]:
            await self.records.remove(request_id)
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
