"""The notifier: alerts go in, are shared out among receivers' threads, and leave through the outbox."""

import asyncio
import logging
import math
import time
from collections.abc import Collection, Iterable
from contextlib import suppress

from msgspec.structs import replace

from knockon.core.alerts import Alert, Incident
from knockon.core.daemon import Trouble
from knockon.core.events import Event
from knockon.database import Database, DatabaseError
from knockon.notify.delivery import Sender
from knockon.notify.dispatch import Dispatch
from knockon.notify.notices import one_line
from knockon.notify.open_alerts import OpenAlert, OpenAlerts
from knockon.notify.outbox import KEEP_THREADS_S, Outbox, ReceiverStatus
from knockon.notify.settings import NotifySettings
from knockon.notify.shares import Mode, ReceiverShare
from knockon.notify.silencer import Silencer
from knockon.notify.wording.alerts import Wording

UNROUTED_SHOWN_FOR_S = 3600  # after it has resolved
_TICK_S = 0.25
_TRIM_EVERY_S = 60
_NO_SHARE = ReceiverShare()

log = logging.getLogger(__name__)


class Notifier:
    """`submit` decides what each receiver is told and stores that. `run` sends it."""

    def __init__(
        self, settings: NotifySettings, database: Database, dashboard_url: str | None = None
    ) -> None:
        self.outbox, self._default_url = Outbox(database), dashboard_url
        self._senders: dict[str, Sender] = {}
        self._open = OpenAlerts()
        self._unrouted: dict[str, tuple[str, float]] = {}  # an example, and until when it is shown, by alert
        self._in_force: object = None  # the silences and time intervals by which alerts were shared out
        self._provisional: set[str] = set()  # new incidents, which a crash could bring back under other ids
        self._catching_up = True
        self.trouble = Trouble("queueing notifications")
        self.silencer = Silencer(self.outbox, settings.router(), self._open.get)
        self.reload(settings)

    def reload(self, settings: NotifySettings) -> None:
        """Use these settings from now on. A receiver that keeps its name keeps its threads and its queue."""
        settings = replace(settings, dashboard_url=settings.dashboard_url or self._default_url)
        now = time.time()
        self.save()
        senders = {
            each.name: self._senders.get(each.name)
            or Sender(self.outbox.load_threads(each, settings, now), self.outbox)
            for each in settings.receivers
        }
        statuses = {each.name: self.outbox.load_status(each) for each in settings.receivers}
        # Nothing below can fail, so a reload happens whole or not at all.
        for name, sender in (self._senders | senders).items():
            sender.retired = name not in senders
            sender.wake.set()
        for receiver in settings.receivers:
            sender = senders[receiver.name]
            sender.threads.receiver, sender.threads.settings = receiver, settings
            sender.status = statuses[receiver.name]
            if not self._catching_up:
                sender.threads.close_all_but(self._open.by_id, now)
        self.settings, self._senders, self.router = settings, senders, settings.router()
        self._threads = {name: sender.threads for name, sender in senders.items()}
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
                    self.trim(time.time())
                    next_trim = time.monotonic() + _TRIM_EVERY_S
                await asyncio.sleep(_TICK_S)

    def submit(self, alerts: Iterable[Alert], now: float, provisional: Iterable[str] = ()) -> bool:
        """Take in new and changed alerts, and say whether an incident or an absence is to be told.

        Nobody is told of those whose ids are `provisional` until `confirm`, or until they resolve.
        """
        self._provisional.update(provisional)
        changed = self._open.take(alerts)
        for entry in changed.values():
            self._carry_over(entry.alert, now)
        intervals, routed = self._intervals_at(now), False
        for alert_id, entry in changed.items():
            if not entry.is_resting(now):
                routed |= self._dispatch(entry, intervals, now) and entry.alert.kind != "warning"
            if entry.alert.resolved_at is not None:
                self._open.forget(alert_id)
        if dispatched := [each for each in changed if each not in self._open.stale]:
            for sender in self._senders.values():
                sender.threads.release(now, dispatched)
        self._try_to_save()
        return routed

    def confirm(self, alert_ids: Collection[str], now: float) -> None:
        """These alerts are no longer provisional."""
        self._provisional.difference_update(alert_ids)
        self.submit(filter(None, map(self._open.get, alert_ids)), now)

    def release(self, now: float) -> None:
        """Queue the messages that are due. `run` does this by itself."""
        intervals, ready = self._intervals_at(now), self._open.ready(now)
        in_force = self.silencer.index, self.silencer.index.active(now), intervals
        if in_force != self._in_force:
            self._in_force, ready = in_force, set(self._open.by_id)
        due = {alert_id for sender in self._senders.values() for alert_id in sender.threads.due(now)}
        if ready := ready | (due & self._open.stale):
            for entry in [entry for alert_id, entry in self._open.by_id.items() if alert_id in ready]:
                self._dispatch(entry, intervals, now)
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
            self.outbox.save_threads([sender.threads for sender in senders])
        for sender in senders:
            if queued := sender.threads.queued:
                sender.note_queued(len(queued))
            sender.threads.mark_saved()

    def open_alerts(self) -> list[Alert]:
        return [entry.alert for entry in self._open.by_id.values()]

    def is_silenced(self, alert_id: str) -> bool:
        """Whether a critical alert that joined it could go without a page."""
        if (entry := self._open.by_id.get(alert_id)) and entry.held_after_telling:
            return True
        return self.silencer.index.singles_out(alert_id, time.time())

    def is_unanswered(self, alert_id: str) -> bool:
        """Whether it has paged a receiver that no acknowledgement covers."""
        threads = (sender.threads.open.get(alert_id) for sender in list(self._senders.values()))
        return any(each and each.paged_at is not None and each.notice.state == "open" for each in threads)

    def expect_acknowledgement(self, alert_id: str) -> None:
        """The next one covers all who were paged since the last, even if the same person gives it."""
        for sender in self._senders.values():
            sender.threads.forget_acknowledger(alert_id)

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

    async def test(self, name: str) -> None:
        """Send the receiver a test, and list it among the deliveries. Raises DeliveryError."""
        await self._senders[self.settings.receiver(name).name].test()

    def trim(self, now: float) -> None:
        """Forget what is too old. `run` does this by itself."""
        self._unrouted = {key: entry for key, entry in self._unrouted.items() if entry[1] > now}
        for sender in self._senders.values():
            sender.threads.forget(now - KEEP_THREADS_S, self._open.by_id)
        with suppress(DatabaseError):  # `save` reports a full disk.
            self.silencer.trim(now)
            self.outbox.trim(now, list(self._open.by_id))

    def _carry_over(self, alert: Alert, now: float) -> None:
        """If it has merged into another incident, its threads go on there."""
        if isinstance(alert, Incident) and isinstance(
            survivor := self._open.get(alert.merged_into), Incident
        ):
            for sender in self._senders.values():
                sender.threads.carry_over(alert.id, survivor, bool(sender.status.waiting), now)

    def _intervals_at(self, now: float) -> frozenset[str]:
        return frozenset(name for name, contains in self._intervals if contains(now))

    def _dispatch(self, entry: OpenAlert, intervals: frozenset[str], now: float) -> bool:
        """Bring each receiver's thread up to date with the alert, and say whether any has a share."""
        alert, warnings = entry.alert, list(entry.warnings.values())
        if alert.id in self._provisional and alert.resolved_at is None:
            self._open.stale.discard(alert.id)  # `confirm` brings it back.
            return False
        self._open.note_dispatch(entry, now)
        if not self._senders:
            return False
        dispatch = Dispatch(alert, warnings, self.router, self.silencer.index, self._threads, intervals, now)
        if dispatch.changes_at:
            self._open.changes_at[alert.id] = min(dispatch.changes_at)
        self._note_unrouted(alert, dispatch.unrouted, now)
        wording, entry.held_after_telling = None, False
        for name, threads in self._threads.items():
            receiver, share = threads.receiver, dispatch.shares.get(name, _NO_SHARE)
            takes_it = receiver.takes_alerts and not (entry.in_an_incident and receiver.for_people)
            if alert.id in threads.open or (takes_it and (share.events or share.warnings)):
                wording = wording or Wording(alert, warnings, self.settings.dashboard_url)
                threads.hear(wording.notice(share), share, now, self._catching_up)
                if share.recovered and alert.resolved_at is None:  # Milder alerts may need a thread next.
                    self._open.stale.add(alert.id)
            if share.events and share.mode is Mode.HELD and (thread := threads.open.get(alert.id)):
                entry.held_after_telling |= thread.paged_at is not None
        return bool(dispatch.shares)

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
