"""A start that the scorer remembers."""

from msgspec import Struct

from knockon.core.alerts import Incident
from knockon.core.events import Event


class Seen(Struct, gc=False):
    time: float
    event: Event
    incident: Incident

    def is_cause(self) -> bool:
        """Whether its incident began with it, so that nothing explains it yet."""
        return self.incident.cause == self.event
