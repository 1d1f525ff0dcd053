"""Alerts as Alertmanager takes and lists them: its API v2, and its webhook."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Literal

from aiohttp import web
from msgspec import Struct, field

from knockon.core.alerts import Incident, stable_id
from knockon.core.events import Event, EventKey, Labels
from knockon.core.matchers import Matcher, labels_of, parse_matchers
from knockon.notify import Notifier
from knockon.server.access import Caller
from knockon.server.alert_intake import AlertIntake
from knockon.server.web.api.ingest import MAX_EVENTS_BYTES, Accepted
from knockon.server.web.api.routing import Route
from knockon.server.web.api.views import moment
from knockon.sources.prometheus.alertmanager import PostedAlert, WebhookMessage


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


async def post_alerts(intake: AlertIntake, caller: Caller, body: list[PostedAlert]) -> web.Response:
    """Take alerts as an Alertmanager does. Each fires until its `endsAt`, unless it is sent again."""
    await _take(intake, caller, body)
    return web.Response()


async def post_webhook(intake: AlertIntake, caller: Caller, body: WebhookMessage) -> Accepted:
    """Receive the webhook of Alertmanager or Grafana."""
    return Accepted(len(body.alerts), await _take(intake, caller, body.alerts))


async def list_alertmanager_alerts(
    intake: AlertIntake, notifier: Notifier, caller: Caller, request: web.Request, query: AlertmanagerQuery
) -> list[GettableAlert]:
    """List the alerts that fire as Alertmanager does, with those of agents and of `POST events`."""
    return [alert for _, alert in _listed(intake, notifier, caller, request, query)]


async def list_alertmanager_groups(
    intake: AlertIntake, notifier: Notifier, caller: Caller, request: web.Request, query: AlertmanagerQuery
) -> list[AlertGroup]:
    """List the alerts that fire as Alertmanager does, in a group for each incident and receiver."""
    groups: defaultdict[tuple[str, str], list[GettableAlert]] = defaultdict(list)
    is_wanted = Matcher("receiver", "=~", query.receiver or ".*").accepts
    for incident, alert in _listed(intake, notifier, caller, request, query):
        for name in filter(is_wanted, [each["name"] for each in alert.receivers] or [""]):
            groups[incident, name].append(alert)
    return [
        AlertGroup({"incident": incident} if incident else {}, {"name": name}, alerts)
        for (incident, name), alerts in groups.items()
    ]


def _listed(
    intake: AlertIntake, notifier: Notifier, caller: Caller, request: web.Request, query: AlertmanagerQuery
) -> Iterator[tuple[str, GettableAlert]]:
    """Each alert that the caller asks for and may see, after the id of its incident, if it is in one."""
    now, matchers = time.time(), parse_matchers(request.query.getall("filter", []))
    receiver = Matcher("receiver", "=~", query.receiver) if query.receiver else None
    incidents: dict[EventKey, str] = {}
    # With its labels, when it was last heard of, and when it will expire, which an agent's never does.
    firing: dict[EventKey, tuple[Event, Labels, float, float]] = {}
    for incident in intake.scorer.open_alerts():
        if isinstance(incident, Incident):
            incident_id = incident.id
            for event in incident.events:
                if event.lasting and event.end is None:
                    incidents[key := event.key] = incident_id
                    firing[key] = event, labels_of(event), event.time, now + intake.settings.resolve_timeout
    for tracked, event in intake.alerts.firing():
        firing[event.key] = event, {"alertname": event.event} | event.labels, tracked.updated, tracked.expires

    for key, (event, labels, updated, expires) in firing.items():
        if not caller.sees_event(event) or (matchers and not matchers.matches(labels_of(event))):
            continue
        silences, receivers = notifier.silencer.silenced_by(event, now), notifier.receivers_of(event)
        if (query.silenced if silences else query.active) and (
            not receiver or any(map(receiver.accepts, receivers))
        ):
            annotations = dict(event.annotations)
            alert = GettableAlert(
                labels=labels,
                generator_url=annotations.pop("source_url", ""),
                annotations=annotations,
                starts_at=moment(event.time),
                ends_at=moment(expires),
                updated_at=moment(updated),
                fingerprint=stable_id(*event.series.parts()),
                receivers=[{"name": name} for name in receivers],
                status=AlertmanagerState("suppressed" if silences else "active", silences),
            )
            yield incidents.get(key, ""), alert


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


ROUTES = [
    Route("POST", "/api/v2/alerts", "sender", post_alerts, max_bytes=MAX_EVENTS_BYTES),
    Route("GET", "/api/v2/alerts", "viewer", list_alertmanager_alerts),
    Route("GET", "/api/v2/alerts/groups", "viewer", list_alertmanager_groups),
    Route("POST", "alertmanager", "sender", post_webhook, max_bytes=MAX_EVENTS_BYTES),
]
