"""Alerts as Alertmanager takes and lists them: its API v2, and its webhook."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from aiohttp import web
from msgspec import Struct, field

from knockon.core.alerts import Incident, stable_id
from knockon.core.events import Event, Labels
from knockon.core.matchers import Matcher, labels_of, parse_matchers
from knockon.notify import Notifier
from knockon.server.access import Caller
from knockon.server.alert_filter import AlertFilter
from knockon.server.alert_intake import AlertIntake
from knockon.server.web.api.ingest import MAX_EVENTS_BYTES, Accepted
from knockon.server.web.api.routing import route
from knockon.server.web.api.views import moment
from knockon.sources.prometheus.alertmanager import PostedAlert, WebhookMessage
from knockon.sources.prometheus.tracked import TrackedAlert


class AlertmanagerQuery(Struct):
    """Each `filter` in the query string is a matcher. Nothing is ever inhibited or unprocessed."""

    active: bool = True
    silenced: bool = True
    receiver: str = ""  # a regular expression


class AlertmanagerState(Struct, rename="camel"):
    state: Literal["active", "suppressed"]
    silenced_by: list[str]
    inhibited_by: list[str] = []
    muted_by: list[str] = []


class GettableAlert(Struct, rename="camel", kw_only=True):
    labels: Labels
    annotations: Labels
    starts_at: datetime
    ends_at: datetime
    updated_at: datetime
    generator_url: str = field(name="generatorURL")
    fingerprint: str
    receivers: list[dict[str, str]]
    status: AlertmanagerState


class AlertGroup(Struct):
    labels: Labels
    receiver: dict[str, str]
    alerts: list[GettableAlert]


@route("POST", "/api/v2/alerts", "sender", max_bytes=MAX_EVENTS_BYTES)
async def post_alerts(intake: AlertIntake, caller: Caller, body: list[PostedAlert]) -> web.Response:
    """Take alerts as an Alertmanager does. Each fires until its `endsAt`, unless it is sent again."""
    await _take(intake, caller, body)
    return web.Response()


@route("POST", "alertmanager", "sender", max_bytes=MAX_EVENTS_BYTES)
async def post_webhook(intake: AlertIntake, caller: Caller, body: WebhookMessage) -> Accepted:
    """Receive the webhook of Alertmanager or Grafana."""
    return Accepted(len(body.alerts), await _take(intake, caller, body.alerts))


@dataclass
class AlertListing:
    """The alerts that fire, as far as one request asks for them and may see them."""

    intake: AlertIntake
    notifier: Notifier
    caller: Caller
    request: web.Request

    async def read(self, query: AlertmanagerQuery) -> list[tuple[str, GettableAlert]]:
        """Each alert after the id of its incident, if it is in one."""
        incidents = [each for each in self.intake.scorer.open_alerts() if isinstance(each, Incident)]
        listed = self._listed(query, incidents, list(self.intake.alerts.firing()))
        return await asyncio.to_thread(list[tuple[str, GettableAlert]], listed)

    def _listed(
        self, query: AlertmanagerQuery, incidents: list[Incident], tracked: list[tuple[TrackedAlert, Event]]
    ) -> Iterator[tuple[str, GettableAlert]]:
        wanted = AlertFilter(self.caller, matchers=parse_matchers(self.request.query.getall("filter", [])))
        receiver = Matcher("receiver", "=~", query.receiver) if query.receiver else None
        firing: dict[tuple[float, int], tuple[str, Event, TrackedAlert | None]] = {
            (event.time, event.fingerprint): (incident.id, event, None)
            for incident in incidents
            for event in list(incident.events)
            if event.lasting and event.end is None and wanted.takes_subject(event)
        }
        for alert, event in tracked:
            if wanted.takes_subject(event):
                key = event.time, event.fingerprint
                firing[key] = firing[key][0] if key in firing else "", event, alert
        for incident_id, event, own in firing.values():
            view = self._view(event, own)
            if (query.silenced if view.status.silenced_by else query.active) and (
                not receiver or any(receiver.accepts(each["name"]) for each in view.receivers)
            ):
                yield incident_id, view

    def _view(self, event: Event, tracked: TrackedAlert | None) -> GettableAlert:
        """An agent's event is not tracked, and never expires."""
        now, annotations = time.time(), dict(event.annotations)
        silences = self.notifier.silencer.silenced_by(event, now)
        return GettableAlert(
            labels={"alertname": event.event} | event.labels if tracked else labels_of(event),
            generator_url=annotations.pop("source_url", ""),
            annotations=annotations,
            starts_at=moment(event.time),
            ends_at=moment(tracked.expires if tracked else now + self.intake.settings.resolve_timeout),
            updated_at=moment(tracked.updated if tracked else event.time),
            fingerprint=stable_id(*event.series.parts()),
            receivers=[{"name": name} for name in self.notifier.receivers_of(event)],
            status=AlertmanagerState("suppressed" if silences else "active", silences),
        )


@route("GET", "/api/v2/alerts", "viewer")
async def list_alertmanager_alerts(listing: AlertListing, query: AlertmanagerQuery) -> list[GettableAlert]:
    """List the alerts that fire as Alertmanager does, with those of agents and of `POST events`."""
    return [alert for _, alert in await listing.read(query)]


@route("GET", "/api/v2/alerts/groups", "viewer")
async def list_alertmanager_groups(listing: AlertListing, query: AlertmanagerQuery) -> list[AlertGroup]:
    """List the alerts that fire as Alertmanager does, in a group for each incident and receiver."""
    groups: defaultdict[tuple[str, str], list[GettableAlert]] = defaultdict(list)
    is_wanted = Matcher("receiver", "=~", query.receiver or ".*").accepts
    for incident, alert in await listing.read(query):
        for name in filter(is_wanted, [each["name"] for each in alert.receivers] or [""]):
            groups[incident, name].append(alert)
    return [
        AlertGroup({"incident": incident} if incident else {}, {"name": name}, alerts)
        for (incident, name), alerts in groups.items()
    ]


async def _take(intake: AlertIntake, caller: Caller, alerts: Sequence[PostedAlert]) -> int:
    if caller.whole_fleet:
        return await intake.take(alerts)
    settings = intake.settings
    events = [settings.event_of(settings.identity_of(alert.labels), 0) for alert in alerts]
    new = await intake.take(
        [alert for alert, event in zip(alerts, events, strict=True) if caller.sees_event(event)]
    )
    caller.require_events(events)
    return new
