"""Takes the alerts of Prometheus, Alertmanager and Grafana, journals them, and expires them."""

import asyncio
import math
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import NoReturn

from knockon.aggregator.node import AdminNode
from knockon.core.alerts import Incident
from knockon.core.daemon import Trouble, in_background, race
from knockon.core.errors import KnockonError
from knockon.core.settings import read_secret
from knockon.core.wire import Decoder, encode
from knockon.scoring import LiveScorer
from knockon.server.access import Projects, Quota
from knockon.sources.prometheus.active import ActiveAlerts
from knockon.sources.prometheus.alertmanager import PostedAlert
from knockon.sources.prometheus.client import PrometheusClient
from knockon.sources.prometheus.firing import MAX_FIRING, FiringAlerts, Unsaved
from knockon.sources.prometheus.settings import PrometheusSettings
from knockon.sources.prometheus.tracked import TrackedAlert

ONSET_WAIT_S = 2  # After that, an alert goes on without its onset.
_ANSWER_WITHIN_S = 30
_EXTERNAL_LABELS_EVERY_S = 600
_PAUSE_S = 30  # A longer one between two ticks means that this process was not running.
_SHOW_REFUSAL_S = 600
_ALERTS_A_ROW = 2000  # of the log
_SMALL_LOG = 10_000  # alerts; a log so short is never worth rewriting

_decode_log: Decoder[list[TrackedAlert]] = Decoder(list[TrackedAlert])


class AlertIntake:
    """The firing alerts are saved as a log of changes, in one transaction with their events."""

    def __init__(
        self, settings: PrometheusSettings, admin: AdminNode, projects: Projects, scorer: LiveScorer
    ) -> None:
        self.settings, self._admin, self.scorer = settings, admin, scorer
        quota = Quota[TrackedAlert](
            MAX_FIRING, projects, lambda alert: (alert.event.host if alert.event else "",)
        )
        self.alerts = FiringAlerts(settings, quota.admits)
        self._prometheus = _PrometheusWatch(settings.url, settings) if settings.url else None
        self._saving = asyncio.Lock()
        self._unscored: dict[bytes, TrackedAlert] = {}  # whose new annotations came before their start
        self._logged = 0  # alerts in the log, with those that later ones replace
        self._refusal, self._refused_at = Trouble("an alert was refused"), 0.0

    async def start(self) -> None:
        """Bring back the alerts that were firing."""

        def saved(log: list[bytes]) -> Iterator[TrackedAlert]:
            for alerts in map(_decode_log, log):
                self._logged += len(alerts)
                yield from alerts

        incidents = (each for each in self.scorer.open_alerts() if isinstance(each, Incident))
        active = (event for each in incidents for event in each.events if event.lasting and event.end is None)
        self.alerts.restore(saved(await self._admin.firing_log()), active, time.time())

    async def take(self, alerts: Sequence[PostedAlert]) -> int:
        """Durable on return; gives the number of starts and ends among them.

        Senders do not retry a refusal, so the other alerts are taken before a bad one is refused.
        """
        if len(self.alerts.unsaved.events) > MAX_FIRING:
            await self._save()  # The journal is failing: take no more until it works.
        new, resent, annotated, refusals = self.alerts.take(alerts, time.time())
        self._annotate(annotated)
        self._admin.count_alerts(len(resent), len(refusals))
        if dismissed := self.scorer.backlog.dismissed:  # resolved by hand; a resend shows that it still fires
            self.alerts.unsaved.events += (
                each.event for each in resent if each.event and each.event.key in dismissed
            )
        await self._save()
        if refusals:
            self._refusal.report(error := refusals[0])
            self._refused_at = time.time()
            error.args = (f"{error}; {len(alerts) - len(refusals)} of {len(alerts)} alerts were taken",)
            raise error
        return new

    async def run(self) -> None:
        await race(self._expire(), *([self._compare(self._prometheus)] if self._prometheus else []))

    def problems(self) -> list[str]:
        troubles = [self._refusal, *([self._prometheus.trouble] if self._prometheus else [])]
        return [trouble.message for trouble in troubles if trouble.message]

    def _annotate(self, alerts: Iterable[TrackedAlert]) -> None:
        for alert in alerts:
            if alert.event and not self.scorer.annotate(alert.event):
                self._unscored[alert.fingerprint] = alert

    async def _save(self) -> None:
        async with self._saving:
            if not (self.alerts.unsaved.alerts or self.alerts.unsaved.events):
                return
            if self._prometheus:
                starts = [event.time for event in self.alerts.unsaved.events if event.end is None]
                if starts and (active := await self._prometheus.as_of(max(starts))):
                    self.alerts.add_onsets(active.since)
            unsaved, self.alerts.unsaved = self.alerts.unsaved, Unsaved()
            rewrite = self._logged > 2 * len(self.alerts) + _SMALL_LOG
            changed = list(self.alerts if rewrite else unsaved.alerts.values())
            rows = [encode(changed[at : at + _ALERTS_A_ROW]) for at in range(0, len(changed), _ALERTS_A_ROW)]
            try:
                await self._admin.submit_alerts(unsaved.events, rows, rewrite)
            except BaseException:
                since = self.alerts.unsaved
                self.alerts.unsaved = Unsaved(unsaved.events + since.events, unsaved.alerts | since.alerts)
                raise
            self._logged = len(changed) + (0 if rewrite else self._logged)

    async def _expire(self) -> NoReturn:
        while True:
            before = time.time()
            await asyncio.sleep(1)
            if (now := time.time()) > before + _PAUSE_S:
                self.alerts.wait_for_resends(now)
            self.alerts.expire(now)
            waiting, self._unscored = self._unscored, {}
            self._annotate(filter(self.alerts.is_firing, waiting.values()))
            if now > self._refused_at + _SHOW_REFUSAL_S:
                self._refusal.clear()
            with suppress(KnockonError):  # The admin node reports a journal that cannot be written.
                await self._save()

    async def _compare(self, prometheus: "_PrometheusWatch") -> NoReturn:
        await prometheus.ask()  # so that a wrong address shows at once
        while True:
            await asyncio.sleep(self.settings.check_every)
            if (prometheus.trouble.message or any(self.alerts.by_webhook())) and (
                active := await prometheus.ask()
            ):
                self.alerts.compare(active.since, active.is_its_own, time.time())


class _PrometheusWatch:
    """Asks the configured Prometheus for its alerts, one question at a time."""

    def __init__(self, url: str, settings: PrometheusSettings) -> None:
        token = read_secret(settings.token_file) if settings.token_file else None
        self._client = PrometheusClient(url, token, settings.tenant, _ANSWER_WITHIN_S)
        self._settings = settings
        self._external: dict[str, str] = {}
        self._external_due = -math.inf
        self._latest: tuple[float, ActiveAlerts] | None = None  # with when it was asked for
        self._is_slow = False
        self._answer: asyncio.Future[ActiveAlerts | None] | None = None
        self.trouble = Trouble("Prometheus")

    async def as_of(self, moment: float) -> ActiveAlerts | None:
        """An answer from after this moment, if one can be had without holding up a page for long."""
        if self._latest and self._latest[0] > max(moment, time.time() - self._settings.check_every):
            return self._latest[1]
        if not self._is_slow:
            try:
                async with asyncio.timeout(ONSET_WAIT_S):
                    return await self.ask()
            except TimeoutError:
                self._note_slowness()
        return None

    async def ask(self) -> ActiveAlerts | None:
        """A new answer, or None if Prometheus fails."""
        if self._answer is None or self._answer.done():
            self._answer = in_background(self._read)
        return await asyncio.shield(self._answer)

    def _read(self) -> ActiveAlerts | None:
        started = time.time()
        try:
            if started > self._external_due:
                self._external = self._client.external_labels()
                self._external_due = started + _EXTERNAL_LABELS_EVERY_S
            active = ActiveAlerts(self._client, self._settings, self._external)
        except Exception as error:  # Whatever it answers, paging goes on.
            self.trouble.report(error)
            return None
        self._latest, self._is_slow = (started, active), False
        if time.time() > started + ONSET_WAIT_S:
            self._note_slowness()
        else:
            self.trouble.clear()
        return active

    def _note_slowness(self) -> None:
        self._is_slow = True
        self.trouble.report(
            f"{self._client.url} takes over {ONSET_WAIT_S} s, so alerts may lack their onsets"
        )
