"""The notifier: alerts go in, and each receiver's courier takes what is due."""

import asyncio
import secrets
import sqlite3
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from knockon.core.alerts import Alert
from knockon.core.daemon import Trouble, race
from knockon.core.errors import InputError
from knockon.notify.delivery import Courier
from knockon.notify.notices import notice_of
from knockon.notify.outbox import Delivery, Outbox, ReceiverStatus
from knockon.notify.routing import Silence
from knockon.notify.settings import NotifySettings
from knockon.notify.threads import Threads
from knockon.notify.trial import try_receiver

_TRIM_EVERY_S = 60


class Notifier:
    def __init__(self, settings: NotifySettings, path: Path, dashboard_url: str | None = None) -> None:
        self._settings = settings = replace(settings, dashboard_url=settings.dashboard_url or dashboard_url)
        self._outbox = Outbox(path, [receiver.name for receiver in settings.receivers])
        self._threads = [Threads(receiver, settings, self._outbox) for receiver in settings.receivers]
        self._couriers = [Courier(threads, self._outbox) for threads in self._threads]
        self._unsaved: dict[str, Alert] = {}  # while the disk is full
        self.trouble = Trouble("queueing notifications")

    def close(self) -> None:
        self._outbox.close()

    async def run(self) -> None:
        await race(self._tidy(), *(courier.run() for courier in self._couriers))

    def submit(self, alerts: Iterable[Alert], now: float) -> bool:
        """Take in new and changed alerts, and say whether an incident or an absence is to be told."""
        routed = [
            (alert, ways)
            for alert in (*self._unsaved.values(), *alerts)
            if (ways := [(each, items) for each in self._threads if (items := each.routed(alert))])
        ]
        if not routed:
            return False
        try:
            with self._outbox.transaction():
                for alert, ways in routed:
                    notice = notice_of(alert, self._settings.dashboard_url)
                    for threads, items in ways:
                        threads.hear(notice, list(items), now)
            self._unsaved = {}
            self.trouble.clear()
        except sqlite3.OperationalError as error:
            self._unsaved = {alert.id: alert for alert, _ in routed}
            self.trouble.report(error)
        for courier in self._couriers:
            courier.wake.set()
        return any(alert.kind != "warning" for alert, _ in routed)

    def release(self, now: float) -> None:
        """Queue what is due. `run` does this by itself."""
        for threads in self._threads:
            threads.release(now)

    def reconcile(self, open_alerts: list[Alert], now: float) -> None:
        """Agree with the scorer after a restart: tell what is open, and resolve threads that are not."""
        self.submit(open_alerts, now)
        with suppress(sqlite3.OperationalError), self._outbox.transaction():  # `submit` reports a full disk.
            for threads in self._threads:
                threads.close_all_but({alert.id for alert in open_alerts if threads.routed(alert)}, now)

    def add_silence(self, silence: Silence, now: float) -> Silence:
        if not silence.until > now:
            raise InputError("a silence must end in the future")
        silence = replace(silence, id=secrets.token_hex(8))
        self._outbox.add_silence(silence)
        return silence

    def silences(self, now: float) -> list[Silence]:
        return self._outbox.silences(now)

    def remove_silence(self, silence_id: str, now: float) -> bool:
        with self._outbox.transaction():
            for threads in self._threads:
                threads.look_again(now)
            return self._outbox.remove_silence(silence_id)

    def status(self) -> list[ReceiverStatus]:
        return [
            self._outbox.status(each.name, each.kind, each.fingerprint) for each in self._settings.receivers
        ]

    def deliveries(self, limit: int = 100, offset: int = 0, receiver: str | None = None) -> list[Delivery]:
        """Newest first."""
        return self._outbox.deliveries(limit, offset, receiver)

    def delivery_count(self, receiver: str | None = None) -> int:
        return self._outbox.delivery_count(receiver)

    async def test(self, name: str) -> None:
        """Send a test past the outbox. If it arrives, a receiver that had asked to stop is used again."""
        await try_receiver(self._settings.receiver(name), self._settings.dashboard_url)
        self._outbox.set_stopped(name, None)

    async def _tidy(self) -> None:
        while True:
            for _ in range(_TRIM_EVERY_S):
                await asyncio.sleep(1)
                self.submit([], time.time())
            with suppress(sqlite3.OperationalError):
                self._outbox.trim(time.time())
