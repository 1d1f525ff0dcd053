"""What is kept of an alert between its notices, and across a restart."""

from typing import Literal

from msgspec import Struct

from knockon.core.events import Event

DOWNTIME_GRACE_S = 900  # the longest wait for a resend, after a time in which none could be heard

Expiry = Literal["ends_at", "timeout", "webhook"]


class Replica(Struct, array_like=True, gc=False):
    """What one sender last said of an alert. Senders that no replica label tells apart count as one."""

    name: str
    started: float  # the latest `startsAt`, or 0 if it states none
    expiry: Expiry  # what sets `expires`
    expires: float
    saved_expires: float
    saved_lifetime: float  # how far ahead that was

    def expiry_after_restart(self, now: float) -> float:
        return max(self.saved_expires, now + min(self.saved_lifetime, DOWNTIME_GRACE_S))


class TrackedAlert(Struct, array_like=True, gc=False):
    """A set of labels: the event that is open for it, if any, and how its last one ended."""

    fingerprint: bytes
    event: Event | None
    replicas: tuple[Replica, ...]
    updated: float
    last_start: float = 0
    last_end: float = 0
    last_expired: bool = False
    held_until: float = 0  # Until then its event is not announced: a lagging replica may yet resolve it.
    listed: bool = False  # whether the configured Prometheus has listed it
    missed_checks: int = 0

    @property
    def expires(self) -> float:
        return max(replica.expires for replica in self.replicas)

    def is_past(self, replica: Replica, start: float | None, end: float) -> bool:
        """Whether a resolve is of an earlier occurrence. Only senders' times count: their clocks differ."""
        assert self.event
        if start is None or replica.started in (0, start):
            return False
        return end < self.event.time or end <= self.last_end
