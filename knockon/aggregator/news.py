"""What a super node has not been told yet."""

from collections.abc import Mapping

from msgspec import structs

from knockon.aggregator.journal import Journal
from knockon.core.link import Entries, HostStatus

_ENTRIES_BYTES = 2**18


def next_entries(journal: Journal, after: int) -> Entries:
    entries, position = journal.read(after, ("events", "samples"), _ENTRIES_BYTES)
    events = [row for entry in entries if entry.kind == "events" for row in entry.rows()]
    samples = [row for entry in entries if entry.kind == "samples" for row in entry.rows()]
    return Entries(position, events, samples)


class HostNews:
    """One follower's knowledge of the hosts."""

    def __init__(self) -> None:
        self._told: dict[str, HostStatus] = {}

    def since_last_time(self, hosts: Mapping[str, HostStatus]) -> list[HostStatus]:
        told, self._told = self._told, dict(hosts)
        return [
            structs.replace(status, heartbeat=status.heartbeat.abridged(told[host].heartbeat))
            if host in told
            else status
            for host, status in hosts.items()
            if told.get(host) is not status
        ]
