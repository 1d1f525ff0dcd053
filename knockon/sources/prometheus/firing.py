"""Which alerts fire. Resends, replicas and resolves go in, and one start and one end an alert come out.

It is given the time and does no I/O. What has changed waits in `unsaved` until its owner has made it durable.
"""

import math
from collections import OrderedDict
from collections.abc import Callable, Collection, Iterable, Iterator
from hashlib import blake2b
from itertools import chain
from typing import NamedTuple

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from knockon.core.alerts import ORIGIN, ORIGIN_LABEL
from knockon.core.errors import InputError, KnockonError, TooMany
from knockon.core.events import Event, Labels
from knockon.core.labels import check_labels
from knockon.core.wire import LAST_TIME
from knockon.sources.prometheus.alertmanager import PostedAlert, WebhookAlert, seconds_of
from knockon.sources.prometheus.settings import PrometheusSettings
from knockon.sources.prometheus.tracked import Expiry, Replica, TrackedAlert
from knockon.sources.prometheus.unlabelled import UnlabelledEvents

MAX_FIRING = 250_000
MAX_ENDED = 100_000  # remembered, because Prometheus resends a resolved alert for 15 minutes
REPLICA_LAG_S = 60  # One replica may still say that an alert fires for this long after the other resolved it.
WEBHOOK_LAG_S = 5  # Two webhook calls so close together may have changed places on their way.
NEW_START_S = 120  # A webhook's `startsAt` that moves on by more is a new occurrence, not another replica's.
MISSED_CHECKS = 5  # A restarted Prometheus lists no alert until it has evaluated its rules.
_MAX_REPLICAS = 32
_SAVE_SLACK_S = 60
_SHARED_TEXTS = 20_000
_UNTIL_SENT_AGAIN = math.inf

_encode_labels = msgspec.msgpack.Encoder(order="deterministic").encode


class Unsaved(Struct):
    events: list[Event] = []
    alerts: dict[bytes, TrackedAlert] = {}


class Taken(NamedTuple):
    events: int  # new starts and ends
    resent: list[TrackedAlert]  # those that were firing already
    annotated: list[TrackedAlert]  # those of them whose annotations have changed, which is not saved
    refusals: list[KnockonError]


class FiringAlerts:
    """`has_room` says whether one more alert may join those that fire."""

    def __init__(
        self, settings: PrometheusSettings, has_room: Callable[[TrackedAlert, Collection[TrackedAlert]], bool]
    ) -> None:
        self._settings, self._has_room = settings, has_room
        self._unlabelled = UnlabelledEvents()
        self._firing: dict[bytes, TrackedAlert] = {}
        self._ended: OrderedDict[bytes, TrackedAlert] = OrderedDict()
        self._next_due = math.inf
        self._texts: dict[str, str] = {}
        self.unsaved = Unsaved()

    def __len__(self) -> int:
        return len(self._firing) + len(self._ended)

    def __iter__(self) -> Iterator[TrackedAlert]:
        """All that must be saved to carry on."""
        return chain(self._ended.values(), self._firing.values())

    def firing(self) -> Iterator[tuple[TrackedAlert, Event]]:
        return ((each, each.event) for each in self._firing.values() if each.event and not each.held_until)

    def is_firing(self, alert: TrackedAlert) -> bool:
        return self._firing.get(alert.fingerprint) is alert

    def restore(self, saved: Iterable[TrackedAlert], scored: Iterable[Event], now: float) -> None:
        """Carry on from saved changes, the oldest first. `scored` are the active events of open incidents."""
        known = {(event.time, event.fingerprint): event for event in scored}
        for alert in saved:
            if event := alert.event:
                own = known.get((event.time, event.fingerprint), event)  # It has the later annotations.
                for texts in (own.labels, own.annotations):
                    texts |= self._shared(texts)  # in place, so that one copy serves the incident too
                alert.event = replace(event, labels=own.labels, annotations=own.annotations)
            self._file(alert)
        self._unlabelled = UnlabelledEvents(known.values())
        for alert, event in self.firing():
            if not event.labels:
                self._unlabelled.join(alert.fingerprint, event)
        self.wait_for_resends(now)

    def wait_for_resends(self, now: float) -> None:
        """Call it after a time in which nothing could be heard, so that no alert expires because of that."""
        for alert in self._firing.values():
            for replica in alert.replicas:
                replica.expires = max(replica.expires, replica.expiry_after_restart(now))
        self._next_due = now

    def take(self, alerts: Iterable[PostedAlert], now: float) -> Taken:
        """Take every alert that can be taken."""
        taken, events_before = Taken(0, [], [], []), len(self.unsaved.events)
        for posted in alerts:
            try:
                if posted.labels.get(ORIGIN_LABEL) != ORIGIN:  # knockon's own, back from Alertmanager
                    self._take(posted, now, taken)
            except (InputError, TooMany) as error:
                taken.refusals.append(error)
        return taken._replace(events=len(self.unsaved.events) - events_before)

    def expire(self, now: float) -> None:
        """End the alerts that nobody has sent again in time, and announce those that were held."""
        if now < self._next_due:
            return
        self._next_due = math.inf
        for alert in list(self._firing.values()):
            if (expires := alert.expires) <= now:
                self._end(alert, expires, expired=True)
                continue
            if 0 < alert.held_until <= now:
                self._announce(alert, now)
            self._next_due = min(self._next_due, expires, alert.held_until or math.inf)

    def add_onsets(self, active_since: Callable[[Event], float | None]) -> None:
        """Give the unsaved events the onsets that Prometheus knows."""

        def with_onset(event: Event, onset: float | None) -> Event:
            # With no `for`, the two times differ only in how they were rounded.
            is_earlier = onset is not None and event.onset is None and 0 <= onset < event.time - 0.002
            return replace(event, onset=onset) if is_earlier else event

        self.unsaved.events = [with_onset(event, active_since(event)) for event in self.unsaved.events]
        for alert in self.unsaved.alerts.values():
            if alert.event and (onset := active_since(alert.event)) is not None:
                alert.event, alert.listed = with_onset(alert.event, onset), True

    def by_webhook(self) -> Iterator[tuple[TrackedAlert, Event]]:
        """The alerts whose end may never be sent, since Alertmanager sends nothing of one that is muted."""
        return (each for each in self.firing() if each[0].replicas[0].expiry == "webhook")

    def compare(
        self, active_since: Callable[[Event], float | None], is_its_own: Callable[[Event], bool], now: float
    ) -> None:
        """Keep the webhook's alerts that Prometheus still lists, and end its own that it does not."""
        for alert, event in list(self.by_webhook()):
            if active_since(event) is not None:
                if not alert.listed:
                    self.unsaved.alerts[alert.fingerprint] = alert
                alert.listed, alert.missed_checks = True, 0
                alert.replicas[0].expires = now + self._settings.expire_after
            elif alert.listed or is_its_own(event):
                alert.missed_checks += 1
                if alert.missed_checks >= MISSED_CHECKS:
                    self._end(alert, now - (MISSED_CHECKS - 1) * self._settings.check_every, expired=True)

    def _take(self, posted: PostedAlert, now: float, taken: Taken) -> None:
        labels, sender = self._settings.identity_of(posted.labels), ""
        if labels is not posted.labels:
            sender = "".join(posted.labels.get(name, "") for name in self._settings.replica_labels)[:256]
        fingerprint = blake2b(_encode_labels(labels), digest_size=16).digest()
        start, end = seconds_of(posted.starts_at), seconds_of(posted.ends_at)
        expiry: Expiry = "timeout" if end is None else "ends_at"
        if isinstance(posted, WebhookAlert):
            if posted.status == "resolved":
                end = max(now if end is None else end, start or 0)
                return self._resolve(fingerprint, labels, sender, posted, start, end, now)
            expiry, end = "webhook", now + self._settings.expire_after
        elif end is None:
            end = now + self._settings.resolve_timeout
        elif start is not None and end < start:
            raise InputError("an alert's `endsAt` is before its `startsAt`")
        elif end > LAST_TIME:  # as some senders say "never"
            end = LAST_TIME
        elif end <= now:
            return self._resolve(fingerprint, labels, sender, posted, start, end, now)

        if (alert := self._firing.get(fingerprint)) and self._renew(alert, sender, start, expiry, end, now):
            taken.resent.append(alert)
            # Replicas may word them differently for ever, so the first one speaks for all.
            if alert.replicas[0].name == sender and self._annotate(alert, posted.annotations_with_link()):
                taken.annotated.append(alert)
            return None
        replica = Replica(sender, start or 0, expiry, end, end, end - now)
        event = self._event(labels, posted, now if start is None else start)
        return self._start(TrackedAlert(fingerprint, None, (replica,), now), event, now)

    def _annotate(self, alert: TrackedAlert, annotations: Labels) -> bool:
        """Keep an alert's latest annotations, and say whether they are new."""
        assert alert.event
        if annotations == alert.event.annotations:
            return False
        check_labels(annotations, "annotations")
        alert.event = replace(alert.event, annotations=self._shared(annotations))
        return True

    def _renew(
        self, alert: TrackedAlert, sender: str, start: float | None, expiry: Expiry, end: float, now: float
    ) -> bool:
        """Note that an alert still fires. False if it had ended unheard, and this is its next occurrence."""
        if alert.held_until != _UNTIL_SENT_AGAIN:
            alert.updated = now
        elif start != alert.last_start:
            self._end(alert, now, expired=False)
            return False
        elif now >= alert.updated + _lag_s(expiry):
            self._announce(alert, now)
        for replica in alert.replicas:
            if replica.name == sender:
                break
        else:
            others = [each for each in alert.replicas if each.expires > now][1 - _MAX_REPLICAS :]
            alert.replicas = (*others, Replica(sender, start or 0, expiry, end, end, end - now))
            self.unsaved.alerts[alert.fingerprint] = alert
            self._next_due = min(self._next_due, end)
            return True
        if expiry == "webhook":
            if replica.expiry != "webhook":  # It also comes straight from Prometheus, which knows better.
                return True
            if start and 0 < replica.started < start - NEW_START_S:
                # Alertmanager keeps an alert's first start for as long as it fires.
                self._end(alert, min(start, now), expired=True)
                return False
        if start is not None and replica.started < start <= LAST_TIME:
            replica.started = start
        if replica.expiry != "ends_at" or end > replica.expires:  # As in Alertmanager, a stated end stands.
            replica.expiry, replica.expires = expiry, end
            # Only what a restart would get wrong is saved, so Prometheus's resends never touch the disk.
            if end > replica.expiry_after_restart(now) + _SAVE_SLACK_S or end < replica.saved_expires:
                replica.saved_expires, replica.saved_lifetime = end, end - now
                self.unsaved.alerts[alert.fingerprint] = alert
            if end < self._next_due:
                self._next_due = end
        return True

    def _start(self, alert: TrackedAlert, event: Event, now: float) -> None:
        alert.event = event
        if not self._has_room(alert, self._firing.values()):
            raise TooMany(f"{MAX_FIRING:,} alerts are firing, which is the limit", 60)
        replica = alert.replicas[0]
        if before := self._ended.pop(alert.fingerprint, None):
            alert.last_start, alert.last_end = before.last_start, before.last_end
        if before is None and (older := self._unlabelled.join(alert.fingerprint, event)):
            alert.event = older
        elif before is None or event.time > min(before.last_end, before.last_start + REPLICA_LAG_S):
            self.unsaved.events.append(event)
        elif before.last_expired:
            self._announce(alert, now)
        elif replica.started == before.last_start and now < before.updated + _lag_s(replica.expiry):
            alert.held_until = _UNTIL_SENT_AGAIN  # Its own resolve has overtaken it.
        else:
            alert.held_until = now + REPLICA_LAG_S
        self._next_due = min(self._next_due, replica.expires, alert.held_until or math.inf)
        self._firing[alert.fingerprint] = self.unsaved.alerts[alert.fingerprint] = alert

    def _announce(self, alert: TrackedAlert, now: float) -> None:
        """Start an event for an alert that still fires though its last event has ended."""
        assert alert.event
        alert.event, alert.held_until = replace(alert.event, time=now, onset=None), 0
        self.unsaved.events.append(alert.event)
        self.unsaved.alerts[alert.fingerprint] = alert

    def _resolve(
        self,
        fingerprint: bytes,
        labels: Labels,
        sender: str,
        posted: PostedAlert,
        start: float | None,
        end: float,
        now: float,
    ) -> None:
        _check_time(end)
        if alert := self._firing.get(fingerprint):
            replica = next((each for each in alert.replicas if each.name == sender), None)
            if replica is None or alert.is_past(replica, start, end):
                return
            if others := tuple(each for each in alert.replicas if each is not replica and each.expires > now):
                alert.replicas = others
                self._next_due = min(self._next_due, *(each.expires for each in others))
                self._changed(alert)
            else:
                alert.updated = now
                self._end(alert, end, expired=False)
        # One that overlaps the last event is that event, whenever this replica had it start.
        elif not (before := self._ended.get(fingerprint)) or (start or 0) > before.last_end:
            event = self._event(labels, posted, end if start is None else start)
            event = self._unlabelled.join(fingerprint, event) or event
            self._end(TrackedAlert(fingerprint, event, (), now), end, False)

    def _end(self, alert: TrackedAlert, end: float, expired: bool) -> None:
        assert alert.event
        if alert.held_until:
            end, expired = alert.last_end, False
        else:
            end = max(round(end, 6), alert.event.time)
            if self._unlabelled.leave(alert.fingerprint, alert.event):
                self.unsaved.events.append(replace(alert.event, end=end, expired=expired, lasting=False))
        start = max([alert.event.time, *(replica.started for replica in alert.replicas)])
        self._changed(TrackedAlert(alert.fingerprint, None, (), alert.updated, start, end, expired))

    def _changed(self, alert: TrackedAlert) -> None:
        self.unsaved.alerts[alert.fingerprint] = alert
        self._file(alert)

    def _file(self, alert: TrackedAlert) -> None:
        self._ended.pop(alert.fingerprint, None)
        if alert.event:
            self._firing[alert.fingerprint] = alert
        else:
            self._firing.pop(alert.fingerprint, None)
            self._ended[alert.fingerprint] = alert
            if len(self._ended) > MAX_ENDED:
                self._ended.popitem(last=False)

    def _event(self, labels: Labels, posted: PostedAlert, start: float) -> Event:
        if not labels:
            raise InputError("an alert has no labels")
        _check_time(start)
        annotations = posted.annotations_with_link()
        check_labels(labels)
        check_labels(annotations, "annotations")
        return replace(
            self._settings.event_of(self._shared(labels), start), annotations=self._shared(annotations)
        )

    def _shared(self, labels: Labels) -> Labels:
        """Most values recur from alert to alert, and keeping one copy of each halves an alert's memory."""
        if len(self._texts) > _SHARED_TEXTS:
            self._texts.clear()  # `sys.intern` would keep every pod's name for ever on Python 3.12.
        share = self._texts.setdefault
        return {name: share(text, text) for name, text in labels.items()}


def _lag_s(expiry: Expiry) -> float:
    """For how long after a resolve a firing notice with the same start may be only a late one.

    Prometheus soon says it again if it is not. Alertmanager may not for hours, so it is doubted less.
    """
    return WEBHOOK_LAG_S if expiry == "webhook" else REPLICA_LAG_S


def _check_time(seconds: float) -> None:
    if not 0 <= seconds <= LAST_TIME:
        raise InputError("an alert's times lie outside the years 1970 to 2100")
