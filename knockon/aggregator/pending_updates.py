"""What a super node has not been told yet."""

from collections.abc import Mapping

from msgspec import structs

from knockon.aggregator.journal import Journal
from knockon.core.link import Entries, HostStatus
from knockon.core.wire import encode

_ENTRIES_BYTES = 2**18
_HOSTS_BYTES = 16 * 2**20


def next_entries(journal: Journal, after: int) -> Entries:
    entries, position = journal.read(after, ("events", "samples"), _ENTRIES_BYTES)
    events = [row for entry in entries if entry.kind == "events" for row in entry.rows()]
    samples = [row for entry in entries if entry.kind == "samples" for row in entry.rows()]
    return Entries(position, events, samples)


class HostNews:
    """One follower's knowledge of the hosts."""

    def __init__(self) -> None:
        self._told: dict[str, HostStatus] = {}

    def since_last_time(self, hosts: Mapping[str, HostStatus]) -> list[list[HostStatus]]:
        """In one part or more, since all that a large site's hosts have said would not fit in a message."""
        told, self._told = self._told, dict(hosts)
        parts: list[list[HostStatus]] = [[]]
        size = 0
        for host, status in hosts.items():
            if (known := told.get(host)) is status:
                continue
            if known:
                status = structs.replace(status, heartbeat=status.heartbeat.abridged(known.heartbeat))
            if size > _HOSTS_BYTES:
                parts.append([])
                size = 0
            parts[-1].append(status)
            size += len(encode(status))
        return parts
