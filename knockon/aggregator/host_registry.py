"""Which hosts an admin node has heard from, and what each is to do. Plain code that is given the time."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable

from msgspec import structs

from knockon.core.daemon import Trouble
from knockon.core.link import MAX_CLOCK_OFFSET_S, HostStatus
from knockon.core.requests import Orders
from knockon.core.wire import MAX_MESSAGE_BYTES, Assignment, Heartbeat, encode

MAX_HOSTS = 20_000
FORGET_HOSTS_S = 7 * 86400

_MISSED_HEARTBEATS = 3


class HostRegistry:
    def __init__(self, stopped: Iterable[HostStatus], orders: Orders | None) -> None:
        self.hosts = {status.host: status for status in stopped}
        self.orders: Orders | None = None  # Until there are any, agents keep the assignments that they have.
        self._wanted: dict[str | None, set[str]] = {}
        self._assignments: dict[str, Assignment | None] = {}
        self.trouble = Trouble("requests")
        if orders is not None:
            self.take_orders(orders)

    def has_room_for(self, host: str) -> bool:
        return host in self.hosts or len(self.hosts) < MAX_HOSTS

    def hear(self, host: str, heartbeat: Heartbeat, sent: float, now: float) -> HostStatus:
        """Note a heartbeat, filling in what it left out as unchanged."""
        if known := self.hosts.get(host):
            heartbeat = heartbeat.filled_in(known.heartbeat)
        self.hosts[host] = HostStatus(host, now, sent - now, heartbeat)
        return self.hosts[host]

    def forget_silent(self, now: float) -> None:
        self.hosts = {
            host: status for host, status in self.hosts.items() if now - status.seen < FORGET_HOSTS_S
        }
        self._assignments.clear()

    def alive(self, now: float) -> list[HostStatus]:
        return [
            status
            for status in self.hosts.values()
            if not status.heartbeat.stopping
            and now - status.seen < _MISSED_HEARTBEATS * status.heartbeat.interval_s
        ]

    def take_orders(self, orders: Orders) -> None:
        self.orders = orders
        self.trouble.clear()
        self._assignments.clear()
        self._wanted = defaultdict(set)
        for item in orders.wanted:
            self._wanted[item.host].add(item.event)

    def missing_assignment(self, host: str, now: float) -> Assignment | None:
        """The host's assignment, if its last heartbeat showed another."""
        if self.orders is None or host not in self.hosts:
            return None
        if host not in self._assignments:
            self._assignments[host] = self._assign(host, self.orders)
        if (assignment := self._assignments[host]) is None:
            return None
        heartbeat = self.hosts[host].heartbeat
        # A host whose clock jumps ahead ends its requests early.
        running = {each.id for each in assignment.requests if each.is_active(now + MAX_CLOCK_OFFSET_S)}
        if heartbeat.stopping or (
            heartbeat.assignment == assignment.digest and running <= set(heartbeat.requests)
        ):
            return None
        return structs.replace(assignment, sent=now)

    def _assign(self, host: str, orders: Orders) -> Assignment | None:
        assignment = Assignment(
            # A host learns nothing of the others that a request names.
            requests=tuple(structs.replace(each, hosts=()) for each in orders.requests if each.covers(host)),
            wanted=tuple(sorted(self._wanted[host] | self._wanted[None])),
            recall=orders.recall,
        )
        if assignment == Assignment():
            return assignment
        if len(encoded := encode(assignment)) > MAX_MESSAGE_BYTES:
            # A broker would hang up on the admin node, and so on the whole site.
            self.trouble.report(f"those for {host!r} are more than 4 MiB, so it keeps the ones that it has")
            return None
        return structs.replace(assignment, digest=hashlib.blake2b(encoded, digest_size=8).hexdigest())
