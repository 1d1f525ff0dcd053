"""The notifier: alerts go in, are shared out among receivers' threads, and leave through the outbox."""

import asyncio
import logging
import math
import time
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, field

from msgspec.structs import replace

from knockon.core.alerts import Alert, Incident, Prediction
from knockon.core.daemon import Trouble
from knockon.core.events import Event
from knockon.database import Database, DatabaseError
from knockon.notify.delivery import Sender
from knockon.notify.dispatch import Dispatcher, Mode, ReceiverShare
from knockon.notify.notices import one_line
from knockon.notify.outbox import KEEP_THREADS_S, Delivery, Outbox, ReceiverStatus
from knockon.notify.settings import NotifySettings
from knockon.notify.silencer import Silencer
from knockon.notify.silences import Silence, events_of
from knockon.notify.wording import Wording

_EVENTS_A_SECOND = 2500  # that dispatching may walk, over all incidents
_EVENTS_A_SECOND_EACH = 100  # that any one incident may have walked, however busy the others are
_LONGEST_REST_S = 20
UNROUTED_SHOWN_FOR_S = 3600  # after it has resolved
_TICK_S = 0.25
_TRIM_EVERY_S = 60

log = logging.getLogger(__name__)


@dataclass
class _Tracked:
    """An open alert. The scorer changes it in place, and says when it has."""

    alert: Alert
    warnings: dict[str, Prediction] = field(default_factory=dict)  # an incident's, by id
    in_an_incident: bool = False  # a warning that people get as a line in its incident's thread
    held_after_telling: bool = False  # silenced or muted since, so what joins it would be a mere update
    dispatched_as: tuple[object, ...] = ()  # the last time
    size: int = 0  # the work of dispatching it then, in events
    rests_until: float = -math.inf


class Notifier:
    def __init__(
        self, settings: NotifySettings, database: Database, dashboard_url: str | None = None
    ) -> None:
        self._outbox, self._default_url = Outbox(database), dashboard_url
        self._senders: dict[str, Sender] = {}
        self._tracked: dict[str, _Tracked] = {}
        self._stale: set[str] = set()  # alerts that have changed since they were shared out
        self._escalations: dict[str, float] = {}  # when each alert may next go to a further receiver
        self._unrouted: dict[str, tuple[str, float]] = {}  # an example, and until when it is shown, by alert
        self._in_force: object = None  # the silences and time intervals by which alerts were shared out
        self._provisional: set[str] = set()  # new incidents, which a crash could bring back under other ids
        self._open_size = 0  # of all that are tracked
        self._catching_up = True
        self.trouble = Trouble("queueing notifications")
        self.silencer = Silencer(self._outbox, settings.router(), self._find_alert)
        self.reload(settings)

    def reload(self, settings: NotifySettings) -> None:
        """Use these settings from now on. A receiver that keeps its name keeps its threads and its queue."""
        settings = replace(settings, dashboard_url=settings.dashboard_url or self._default_url)
        now = time.time()
        self.save()
        senders = {
            each.name: self._senders.get(each.name)
            or Sender(self._outbox.load_threads(each, settings, now), self._outbox)
            for each in settings.receivers
        }
        statuses = {each.name: self._outbox.load_status(each) for each in settings.receivers}
        # Nothing below can fail, so a reload happens whole or not at all.
        for name, sender in (self._senders | senders).items():
            sender.retired = name not in senders
            sender.wake.set()
        for receiver in settings.receivers:
            sender = senders[receiver.name]
            sender.threads.receiver, sender.threads.settings = receiver, settings
            sender.status = statuses[receiver.name]
            if not self._catching_up:
                sender.threads.close_all_but(self._tracked, now)
        self.settings, self._senders, self.router = settings, senders, settings.router()
        self._intervals = [(each.name, each.compile()) for each in settings.time_intervals]
        self.silencer.set_router(self.router)
        self._in_force, self._unrouted = None, {}

    async def run(self) -> None:
        started: set[Sender] = set()
        next_trim = time.monotonic() + _TRIM_EVERY_S
        async with asyncio.TaskGroup() as tasks:
            while True:
                self.release(time.time())
                for sender in set(self._senders.values()) - started:
                    tasks.create_task(sender.run())
                started = set(self._senders.values())
                if time.monotonic() >= next_trim:
                    self._trim(time.time())
                    next_trim = time.monotonic() + _TRIM_EVERY_S
                await asyncio.sleep(_TICK_S)

    def submit(self, alerts: Iterable[Alert], now: float, provisional: Iterable[str] = ()) -> bool:
        """Take in new and changed alerts, and say whether an incident or an absence is to be told.

        Nobody is told of those whose ids are `provisional` until `confirm`, or until they resolve.
        """
        self._provisional.update(provisional)
        changed: dict[str, _Tracked] = {}
        for alert in sorted(alerts, key=_names_an_incident):  # That incident comes first.
            changed.update(self._track(alert, now))
        self._stale.update(changed)
        dispatcher, routed = self._dispatcher(now), False
        for alert_id, tracked in changed.items():
            if now >= tracked.rests_until or _standing(tracked.alert) != tracked.dispatched_as:
                routed |= self._dispatch(tracked, dispatcher) and tracked.alert.kind != "warning"
            if tracked.alert.resolved_at is not None:
                del self._tracked[alert_id]
        for sender in self._senders.values():
            sender.threads.release(now, (each for each in changed if each not in self._stale))
        self._try_to_save()
        return routed

    def confirm(self, alert_ids: Collection[str], now: float) -> None:
        """These alerts are no longer provisional."""
        self._provisional.difference_update(alert_ids)
        confirmed = [self._tracked[each] for each in alert_ids if each in self._tracked]
        for tracked in confirmed:
            tracked.rests_until = -math.inf
        self.submit([tracked.alert for tracked in confirmed], now)

    def release(self, now: float) -> None:
        """Queue the messages that are due. `run` does this by itself."""
        dispatcher = self._dispatcher(now)
        ready = {each for each in self._stale if now >= self._tracked[each].rests_until}
        if (in_force := (self.silencer.active(now), dispatcher.intervals)) != self._in_force:
            self._in_force, ready = in_force, set(self._tracked)
        ready.update(alert_id for alert_id, due in self._escalations.items() if due <= now)
        due = {alert_id for sender in self._senders.values() for alert_id in sender.threads.due(now)}
        if ready := ready | (due & self._stale):
            for tracked in [tracked for alert_id, tracked in self._tracked.items() if alert_id in ready]:
                self._dispatch(tracked, dispatcher)
        if ready or due:
            for sender in self._senders.values():
                sender.threads.release(now, sender.threads.open)
        self._try_to_save()

    def reconcile(self, open_alerts: list[Alert], now: float) -> None:
        """Agree with the scorer after a restart: tell what is open, and resolve threads that are not."""
        self._catching_up, self._in_force = False, None
        self.submit(open_alerts, now)
        for sender in self._senders.values():
            sender.threads.close_all_but((alert.id for alert in open_alerts), now)
        self._try_to_save()

    def save(self) -> None:
        """Store what has been decided. Nothing is sent before it is stored. Raises DatabaseError."""
        if senders := [sender for sender in self._senders.values() if sender.threads.changed]:
            self._outbox.save_threads([sender.threads for sender in senders])
        for sender in senders:
            if queued := sender.threads.queued:
                sender.note_queued(len(queued))
            sender.threads.mark_saved()

    def open_alerts(self) -> list[Alert]:
        return [tracked.alert for tracked in self._tracked.values()]

    def is_silenced(self, alert_id: str) -> bool:
        """Whether a critical alert that joined it could go without a page."""
        if (tracked := self._tracked.get(alert_id)) and tracked.held_after_telling:
            return True
        return self.silencer.index.singles_out(alert_id, time.time())

    def silences_of(self, alert: Alert, now: float) -> list[Silence]:
        """The silences that together hold an alert back: none, if any of its worst events is uncovered."""
        worst = (event for event in events_of(alert) if event.severity == alert.severity)
        found = {}
        for silence in self.silencer.index.covering(worst, alert, now):
            if silence is None:
                return []
            found[silence.id] = silence
        return [silence for silence in found.values() if silence.state(now) == "active"]

    def silenced_by(self, event: Event, now: float) -> list[str]:
        """The ids of the silences in force that match the event."""
        return [
            silence.id for silence in self.silencer.index.matching(event) if silence.state(now) == "active"
        ]

    def receivers_of(self, event: Event) -> list[str]:
        return sorted(self.router.receivers_of(event))

    def problems(self) -> list[str]:
        """Receivers that get nothing, and critical alerts that no route takes."""
        failing = [problem for sender in self._senders.values() if (problem := sender.problem())]
        if not self._unrouted:
            return failing
        (example, _), others = next(reversed(self._unrouted.values())), len(self._unrouted) - 1
        more = f", nor {others:,} more" if others else ""
        return [*failing, f"no route takes the critical alert {example}{more}, so nobody is told"]

    def status(self) -> list[ReceiverStatus]:
        return [sender.status for sender in self._senders.values()]

    def deliveries(
        self, limit: int = 100, offset: int = 0, receiver: str | None = None, alert: str | None = None
    ) -> list[Delivery]:
        """Newest first."""
        return self._outbox.deliveries(limit, offset, receiver, alert)

    def delivery_count(self, receiver: str | None = None, alert: str | None = None) -> int:
        return self._outbox.delivery_count(receiver, alert)

    async def test(self, name: str) -> None:
        """Send the receiver a test, and list it among the deliveries. Raises DeliveryError."""
        await self._senders[self.settings.receiver(name).name].test()

    def _find_alert(self, alert_id: str) -> Alert | None:
        return self._tracked[alert_id].alert if alert_id in self._tracked else None

    def _track(self, alert: Alert, now: float) -> dict[str, _Tracked]:
        """Note the alert, and return it with the incident that it changes, if any."""
        tracked = self._tracked.setdefault(alert.id, _Tracked(alert))
        tracked.alert = alert
        changed = {alert.id: tracked}
        if isinstance(alert, Prediction) and (incident := self._tracked.get(alert.incident or "")):
            tracked.in_an_incident, incident.warnings[alert.id] = True, alert
            if alert.outcome in ("missed", "unknown"):
                del incident.warnings[alert.id]
            changed[incident.alert.id] = incident
        elif isinstance(alert, Incident) and (survivor := self._tracked.get(alert.merged_into or "")):
            survivor.warnings |= tracked.warnings
            changed[survivor.alert.id] = survivor
            for threads in (sender.threads for sender in self._senders.values()):
                if isinstance(survivor.alert, Incident) and not threads.receiver.keeps_threads_apart:
                    threads.carry_over(alert.id, survivor.alert, now)
        return changed

    def _dispatcher(self, now: float) -> Dispatcher:
        receivers = {name: sender.threads.receiver for name, sender in self._senders.items()}
        intervals = frozenset(name for name, contains in self._intervals if contains(now))
        return Dispatcher(self.router, self.silencer.index, receivers, intervals, self._unanswered_since, now)

    def _unanswered_since(self, receiver: str, alert: Alert) -> float | None:
        threads, by = self._senders[receiver].threads, getattr(alert, "acknowledged_by", None)
        if not (thread := threads.open.get(alert.id)):
            return None if threads.receiver.takes_alerts else math.inf
        # Threads hear of a new acknowledgement only after the alert has been shared out.
        answered = by is not None and (by != thread.acknowledged_by or thread.acknowledged == "critical")
        return math.inf if answered else thread.paged_at

    def _dispatch(self, tracked: _Tracked, dispatcher: Dispatcher) -> bool:
        """Bring each receiver's thread up to date with the alert, and say whether any has a share."""
        alert, now, warnings = tracked.alert, dispatcher.now, list(tracked.warnings.values())
        alert_id = alert.id
        self._stale.discard(alert_id)
        self._escalations.pop(alert_id, None)
        tracked.dispatched_as = _standing(alert)
        tracked.rests_until = now + self._rest_s(tracked)
        if not self._senders:
            return False
        dispatch = dispatcher.dispatch(alert, warnings)
        if dispatch.next_escalation is not None:
            self._escalations[alert_id] = dispatch.next_escalation
        self._note_unrouted(alert, dispatch.unrouted, now)
        if alert_id in self._provisional and alert.resolved_at is None:
            return bool(dispatch.shares)

        wording = Wording(alert, warnings, self.settings.dashboard_url)
        for name, sender in self._senders.items():
            threads, receiver = sender.threads, sender.threads.receiver
            takes_it = receiver.takes_alerts and not (tracked.in_an_incident and receiver.for_people)
            if alert_id in threads.open or (takes_it and name in dispatch.shares):
                share = dispatch.shares.get(name, ReceiverShare())
                threads.hear(
                    wording.notice(share, receiver.split_labels), share, now, may_be_stale=self._catching_up
                )
        held = (name for name, share in dispatch.shares.items() if share.mode is Mode.HELD)
        threads_held = (self._senders[name].threads.open.get(alert_id) for name in held)
        tracked.held_after_telling = any(thread and thread.paged_at is not None for thread in threads_held)
        return bool(dispatch.shares)

    def _rest_s(self, tracked: _Tracked) -> float:
        """How long an alert that only grows is left alone, so that a storm is not walked at each event."""
        alert = tracked.alert
        size = len(events_of(alert)) - 1 + 10 * len(tracked.warnings) if alert.resolved_at is None else 0
        self._open_size, tracked.size = self._open_size + size - tracked.size, size
        return min(self._open_size / _EVENTS_A_SECOND, size / _EVENTS_A_SECOND_EACH, _LONGEST_REST_S)

    def _note_unrouted(self, alert: Alert, events: list[Event], now: float) -> None:
        """With no route at all, alerts are meant for the dashboard alone."""
        known = self._unrouted.pop(alert.id, None)
        if events and self.router.branches and getattr(alert, "merged_into", None) is None:
            example = one_line(f"{events[0].host} {events[0].event}")
            shown_until = math.inf if alert.resolved_at is None else now + UNROUTED_SHOWN_FOR_S
            self._unrouted[alert.id] = example, shown_until
            if not known:
                log.warning("no route takes the critical alert %s", example)

    def _try_to_save(self) -> None:
        """What cannot be stored now stays in memory, and is tried again."""
        try:
            self.save()
            self.trouble.clear()
        except DatabaseError as error:
            self.trouble.report(error)

    def _trim(self, now: float) -> None:
        self._unrouted = {key: entry for key, entry in self._unrouted.items() if entry[1] > now}
        for sender in self._senders.values():
            sender.threads.forget(now - KEEP_THREADS_S)
        with suppress(DatabaseError):  # `save` reports a full disk.
            self.silencer.trim(now)


def _names_an_incident(alert: Alert) -> bool:
    return isinstance(alert, Prediction) or (isinstance(alert, Incident) and alert.merged_into is not None)


def _standing(alert: Alert) -> tuple[object, ...]:
    """A change in any of these is shared out at once, however large the alert."""
    return alert.severity, alert.resolved_at, getattr(alert, "acknowledged_by", None)
