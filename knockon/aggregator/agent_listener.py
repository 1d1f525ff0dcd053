"""The admin node's side of MQTT: take parcels, journal them, acknowledge them, and hand out assignments."""

import asyncio
import logging
import time
from collections import Counter
from functools import partial
from typing import NoReturn

from knockon.aggregator.host_registry import HostRegistry
from knockon.aggregator.intake import Journaled, accept_parcels
from knockon.aggregator.journal import Journal
from knockon.aggregator.journal_thread import JournalThread
from knockon.core import wire
from knockon.core.daemon import race, wait_at_most
from knockon.core.errors import InputError, KnockonError
from knockon.core.link import HostStatus
from knockon.core.mqtt import MqttClient
from knockon.core.names import check_host_name
from knockon.database import DatabaseError

MAX_WAITING_BYTES = 256 * 2**20
_COMMIT_BYTES = 2**19
_BACKLOG_BYTES = 2**15  # A parcel so large has others waiting behind it.
_GATHER_S = 0.02  # for routine samples and heartbeats to share a write
_RETRY_S = 1

log = logging.getLogger(__name__)


class AgentListener:
    def __init__(self, journal: JournalThread, registry: HostRegistry) -> None:
        self._journal = journal
        self._registry = registry
        self._roll_call = wire.RollCall(journal.journal.id, time.time())
        # An agent has one parcel under way. A newer one replaces it, so no host can crowd out another.
        self._waiting: dict[str, wire.Parcel] = {}
        self._waiting_bytes = 0
        self._changed_hosts: dict[str, HostStatus] = {}
        self._to_assign: set[str] = set()
        self._has_parcels = asyncio.Event()
        self._is_urgent = asyncio.Event()
        self._has_assignments = asyncio.Event()
        self.listening_since: float | None = None
        self.accepted = Counter(events=0, samples=0, repeats=0)
        self.refused = Counter(malformed=0, oversized=0, overloaded=0, alert=0)

    async def converse(self, client: MqttClient) -> None:
        """Serve agents over this connection, until it fails."""
        await client.subscribe(f"{wire.UP}+", wire.EVERYONE)
        await client.publish(wire.EVERYONE, wire.encode(self._roll_call))
        self.listening_since = time.time()
        try:
            await race(self._listen(client), self._commit(client), self._assign(client))
        finally:
            self.listening_since = None

    def reassign_all(self) -> None:
        self._to_assign.update(self._registry.hosts)
        self._has_assignments.set()

    def count(self, accepted: Journaled) -> None:
        self.accepted.update(events=accepted.events, samples=accepted.samples, repeats=accepted.repeats)
        for host, reasons in accepted.refusals.items():
            for reason in reasons:
                self.refuse("malformed", host, reason)

    def refuse(self, kind: str, host: str, reason: object) -> None:
        self.refused[kind] += 1
        if self.refused[kind].bit_count() == 1:  # ever more rarely, so that a flood cannot fill the log
            log.warning(f"refused from {host[:60]!r}: {reason} ({self.refused[kind]:,} {kind} so far)")

    async def _listen(self, client: MqttClient) -> NoReturn:
        while True:
            topic, payload = await client.receive()
            host = topic.removeprefix(wire.UP)
            try:
                if len(payload) > wire.MAX_MESSAGE_BYTES:
                    self.refuse("oversized", host, f"more than {wire.MAX_MESSAGE_BYTES:,} bytes")
                elif topic == wire.EVERYONE:
                    await self._leave_if_second(client, wire.decode_answer(payload))
                else:
                    check_host_name(host)
                    self._receive(host, wire.decode_parcel(payload))
            except InputError as error:
                self.refuse("malformed", host, error)

    async def _leave_if_second(self, client: MqttClient, other: object) -> None:
        """Two admin nodes on one broker would each store everything, so the later one leaves."""
        if isinstance(other, wire.RollCall) and other.journal != self._roll_call.journal:
            if (other.started, other.journal) < (self._roll_call.started, self._roll_call.journal):
                raise KnockonError("another admin node already serves this broker; give each its own")
            await client.publish(wire.EVERYONE, wire.encode(self._roll_call))

    def _receive(self, host: str, parcel: wire.Parcel) -> None:
        if parcel.size > wire.MAX_BATCHES_BYTES:
            self.refuse("oversized", host, f"more than {wire.MAX_BATCHES_BYTES:,} bytes of batches")
        elif self._waiting_bytes + parcel.size > MAX_WAITING_BYTES or not self._registry.has_room_for(host):
            self.refuse("overloaded", host, "too many hosts, or too much waiting for the journal")
        else:
            if parcel.heartbeat:
                self._hear(host, parcel.heartbeat, parcel.sent)
            self._waiting_bytes += parcel.size - (self._waiting[host].size if host in self._waiting else 0)
            self._waiting[host] = parcel
            self._has_parcels.set()
            if parcel.size >= _BACKLOG_BYTES or any(batch.table == "events" for batch in parcel.batches):
                self._is_urgent.set()

    def _hear(self, host: str, heartbeat: wire.Heartbeat, sent: float) -> None:
        before = self._registry.hosts.get(host)
        status = self._registry.hear(host, heartbeat, sent, time.time())
        if status.clock_is_off and not (before and before.clock_is_off):
            log.warning(f"the clock of {host!r} is off by {status.clock_offset_s:+,.0f} s")
        if not before or _lasting_part(before) != _lasting_part(status):
            self._changed_hosts[host] = status
        if self._registry.missing_assignment(host, status.seen):
            self._to_assign.add(host)
            self._has_assignments.set()

    async def _commit(self, client: MqttClient) -> NoReturn:
        """Journal and acknowledge parcels. All that came during one write share the next."""
        while True:
            await self._has_parcels.wait()
            await wait_at_most(_GATHER_S, self._is_urgent)
            parcels, changed = self._next_parcels(), dict(self._changed_hosts)
            try:
                accepted = await self._journal.write(partial(_record, parcels, list(changed.values())))
            except DatabaseError:
                await asyncio.sleep(_RETRY_S)  # Unacknowledged, it all stays in the agents' spools too.
                continue
            self.count(accepted)
            self._forget(parcels, changed)
            for host, parcel in parcels.items():
                ack = wire.Ack(parcel.id, tuple(accepted.refusals.get(host, [])[:10]))
                await client.publish(wire.DOWN + host, wire.encode(ack))

    def _next_parcels(self) -> dict[str, wire.Parcel]:
        parcels, size = {}, 0
        for host, parcel in self._waiting.items():
            parcels[host] = parcel
            if (size := size + parcel.size) >= _COMMIT_BYTES:
                break
        return parcels

    def _forget(self, parcels: dict[str, wire.Parcel], changed: dict[str, HostStatus]) -> None:
        """Drop what is now journaled, but not what has replaced it meanwhile."""
        for host, parcel in parcels.items():
            if (latest := self._waiting.pop(host)) is parcel:
                self._waiting_bytes -= parcel.size
            else:
                self._waiting[host] = latest  # at the back of the queue
        self._changed_hosts = {
            host: status for host, status in self._changed_hosts.items() if changed.get(host) is not status
        }
        if not self._waiting:
            self._has_parcels.clear()
            self._is_urgent.clear()

    async def _assign(self, client: MqttClient) -> NoReturn:
        while True:
            await self._has_assignments.wait()
            self._has_assignments.clear()
            while self._to_assign:
                host = self._to_assign.pop()
                if assignment := self._registry.missing_assignment(host, time.time()):
                    await client.publish(wire.DOWN + host, wire.encode(assignment))


def _record(parcels: dict[str, wire.Parcel], changed: list[HostStatus], journal: Journal) -> Journaled:
    journal.note_hosts(changed)
    journal.append("heartbeats", [status for status in changed if status.heartbeat.holdings])
    return accept_parcels(journal, parcels)


def _lasting_part(status: HostStatus) -> object:
    return status.heartbeat.stopping, status.heartbeat.holdings
