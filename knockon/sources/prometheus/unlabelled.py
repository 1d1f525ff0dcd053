"""Events that have been open since before alerts kept their labels. Several alerts may share one."""

from collections.abc import Iterable

from knockon.core.events import Event, Labels
from knockon.core.labels import FLEET, bare_name


def unlabelled_hosts(labels: Labels) -> tuple[str, ...]:
    """Each name that version 1, which kept no labels, may have taken for the host."""
    return (*labels.values(), *map(bare_name, labels.values()), FLEET)


class UnlabelledEvents:
    def __init__(self, events: Iterable[Event] = ()) -> None:
        self._open = {(e.time, e.event, e.host): (e, set[bytes]()) for e in events if not e.labels}

    def join(self, fingerprint: bytes, event: Event) -> Event | None:
        """The event that is open for this alert, if any. It then lasts until the alert has left."""
        if self._open:
            for host in (event.host, *unlabelled_hosts(event.labels)):
                if found := self._open.get((event.time, event.event, host)):
                    found[1].add(fingerprint)
                    return found[0]
        return None

    def leave(self, fingerprint: bytes, event: Event) -> bool:
        """The alert has ended. Returns whether its event has too."""
        if not event.labels and (found := self._open.get(key := (event.time, event.event, event.host))):
            found[1].discard(fingerprint)
            if found[1]:
                return False
            del self._open[key]
        return True
