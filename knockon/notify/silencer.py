"""The silences that a server holds: adding and ending them, and what they cover."""

import math
import uuid
from collections.abc import Callable, Iterable

from msgspec.structs import replace

from knockon.core.alerts import Alert
from knockon.core.errors import InputError
from knockon.core.events import SEVERITIES, Event
from knockon.core.matchers import parse_matchers
from knockon.core.times import DAY_S
from knockon.notify.outbox import Outbox
from knockon.notify.repeats import parse_repeat
from knockon.notify.routes import Router
from knockon.notify.silences import Silence, Silences, events_of

KEEP_EXPIRED_S = 5 * DAY_S
MAX_EXPIRED = 1000


class Silencer:
    """Stores each change at once. `find_alert` gives the open alert with an id."""

    def __init__(self, outbox: Outbox, router: Router, find_alert: Callable[[str], Alert | None]) -> None:
        self._outbox, self._router, self._find_alert = outbox, router, find_alert
        self._all = {silence.id: silence for silence in outbox.load_silences()}
        self._index: Silences | None = None

    @property
    def index(self) -> Silences:
        if self._index is None:
            self._index = Silences(self._all.values(), self._router)
        return self._index

    def set_router(self, router: Router) -> None:
        self._router, self._index = router, None

    def all(self) -> list[Silence]:
        """With those that expired lately, the soonest to end first."""
        return sorted(self._all.values(), key=lambda silence: silence.until or math.inf)

    def get(self, silence_id: str) -> Silence | None:
        return self._all.get(silence_id)

    def silences_of(self, alert: Alert, now: float) -> list[Silence]:
        """The silences that together hold an alert back: none, if any of its worst events is uncovered."""
        worst = (event for event in events_of(alert) if event.severity == alert.severity)
        found = {}
        for silence in self.index.covering(worst, alert, now):
            if silence is None:
                return []
            found[silence.id] = silence
        return [silence for silence in found.values() if silence.id in self.index.active(now)]

    def silenced_by(self, event: Event, now: float) -> list[str]:
        """The ids of the silences in force that match the event."""
        return [each.id for each in self.index.matching(event) if each.id in self.index.active(now)]

    def prepare(self, silence: Silence, now: float) -> Silence:
        """The silence as it would be stored. Raises InputError."""
        silence = replace(
            silence,
            id=silence.id or str(uuid.uuid4()),
            starts_at=silence.starts_at if silence.id else max(silence.starts_at, now),
            matchers=tuple(parse_matchers(silence.matchers).texts()),
            repeat=silence.repeat and str(parse_repeat(silence.repeat)),
            updated=now,
        )
        if silence.until is not None and not silence.until > max(now, silence.starts_at):
            raise InputError("a silence must end in the future, and after it starts")
        if silence.state(now) == "expired":
            raise InputError(f"it would end before any of {silence.repeat}")
        if silence.receivers is None and (alert := self._find_alert(silence.alert or "")):
            events = self.preview(silence, [alert]).get(alert.id, [])
            severity = max((event.severity for event in events), key=SEVERITIES.index, default="warning")
            receivers = {name for event in events for name in self._router.receivers_of(event)}
            silence = replace(silence, severity=severity, receivers=tuple(sorted(receivers)))
        return silence

    def add(self, silence: Silence, now: float) -> Silence:
        """Add a silence or, if it has the id of one, replace that."""
        return self._save(self.prepare(silence, now))

    def end(self, silence_id: str, now: float) -> None:
        silence = self._all[silence_id]
        if silence.state(now) != "expired":
            self._save(replace(silence, starts_at=min(silence.starts_at, now), until=now, updated=now))

    def preview(self, silence: Silence, alerts: Iterable[Alert]) -> dict[str, list[Event]]:
        """The events that a silence fits, by the id of their alert."""
        alone = Silences([silence], self._router)
        found = ((each.id, [e for e in events_of(each) if alone.matching(e, each)]) for each in alerts)
        return {alert_id: events for alert_id, events in found if events}

    def trim(self, now: float) -> None:
        """Drop the silences that expired long ago."""
        expired = [silence for silence in self.all() if silence.until is not None and silence.until <= now]
        old = {silence.id for silence in expired if (silence.until or now) < now - KEEP_EXPIRED_S}
        old.update(silence.id for silence in expired[:-MAX_EXPIRED])
        if old:
            self._outbox.delete_silences(sorted(old))
            self._all, self._index = {key: each for key, each in self._all.items() if key not in old}, None

    def _save(self, silence: Silence) -> Silence:
        self._outbox.save_silence(silence)
        self._all[silence.id], self._index = silence, None
        return silence
