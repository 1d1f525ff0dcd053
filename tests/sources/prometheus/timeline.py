"""An intake with a clock that the test moves, and notices to give it."""

from datetime import UTC, datetime

import msgspec

from knockon.sources.prometheus.alertmanager import PostedAlert, WebhookAlert
from knockon.sources.prometheus.firing import FiringAlerts, Unsaved
from knockon.sources.prometheus.settings import PrometheusSettings
from knockon.sources.prometheus.tracked import TrackedAlert

DISK = {"alertname": "DiskFull", "instance": "db1:9100", "severity": "critical"}


def moment(seconds):
    return None if seconds is None else datetime.fromtimestamp(seconds, UTC)


class Timeline:
    def __init__(self, unlabelled=(), room=True):
        self._new = lambda: FiringAlerts(PrometheusSettings(), lambda new, held: room)
        self.events, self._log = [], []
        self._unlabelled = unlabelled
        self.restart(0)

    def post(self, now, start, end, **labels):
        return self._take(
            now, PostedAlert(labels=DISK | labels, starts_at=moment(start), ends_at=moment(end))
        )

    def fires(self, now, start, **labels):
        """As Prometheus says it."""
        return self.post(now, start, now + 240, **labels)

    def webhook(self, now, start, end=None, **labels):
        status = "firing" if end is None else "resolved"
        times = {"starts_at": moment(start), "ends_at": moment(end)}
        return self._take(now, WebhookAlert(status=status, labels=DISK | labels, **times))

    def at(self, now):
        """Each start as its time, and each end as a pair, or as a triple if it expired."""
        self.alerts.expire(now)
        self.save()
        return [
            each.time if each.end is None else (each.time, each.end, "expired")[: 2 + each.expired]
            for each in self.events
        ]

    def restart(self, now):
        self.alerts = self._new()
        saved = [msgspec.msgpack.decode(row, type=TrackedAlert) for row in self._log]
        self.alerts.restore(saved, self._unlabelled, now)

    def save(self):
        unsaved, self.alerts.unsaved = self.alerts.unsaved, Unsaved()
        self.events += unsaved.events
        self._log += map(msgspec.msgpack.encode, unsaved.alerts.values())

    @property
    def writes(self):
        return len(self._log)

    def _take(self, now, alert):
        self.alerts.expire(now)
        refusals = self.alerts.take([alert], now).refusals
        self.save()
        return [str(each) for each in refusals]
