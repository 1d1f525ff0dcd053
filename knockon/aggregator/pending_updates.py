"""The journal entries and hosts' statuses that have yet to be sent to the super node."""

from collections.abc import Mapping, Sequence
from typing import Any

from msgspec import structs

from knockon.aggregator.journal import Entry
from knockon.aggregator.journal_thread import JournalThread
from knockon.core.link import Entries, HostStatus
from knockon.core.wire import encode

_ENTRIES_BYTES = 2**18
_HOSTS_BYTES = 16 * 2**20


async def next_entries(journal: JournalThread, after: int) -> Entries:
    """The journal's next stretch. A follower that keeps up gets the very rows that were written.

    That saves reading them, and in the super node a second copy of each firing alert's labels.
    """
    recent, taken, size = journal.recent, [], 0
    while recent and recent[0].after <= after and size < _ENTRIES_BYTES:
        if (written := recent.popleft()).after == after:
            taken += written.entries
            after, size = taken[-1][0].position, size + written.size
    if taken:
        return _message(taken, after)
    entries, position = await journal.call(lambda it: it.read(after, ("events", "samples"), _ENTRIES_BYTES))
    return _message([(entry, entry.rows()) for entry in entries], position)


def _message(entries: list[tuple[Entry, Sequence[Any]]], position: int) -> Entries:
    events = [row for entry, rows in entries if entry.kind == "events" for row in rows]
    samples = [row for entry, rows in entries if entry.kind == "samples" for row in rows]
    return Entries(position, events, samples)


class HostUpdates:
    """Remembers what one follower has been told of the hosts."""

    def __init__(self) -> None:
        self._told: dict[str, HostStatus] = {}

    def since_last_time(self, hosts: Mapping[str, HostStatus]) -> list[list[HostStatus]]:
        """The statuses that have changed, in parts that each fit in a message."""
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
