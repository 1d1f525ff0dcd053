"""An incident's metrics and post-mortem, and audits of the store."""

import asyncio
import time
from typing import Annotated

from aiohttp import web
from msgspec import Meta, Struct

from knockon.analysis.audit import Audit
from knockon.analysis.explain import Explanation
from knockon.analysis.explain.postmortem import charts, postmortem
from knockon.core.alerts import Incident
from knockon.render.documents import Sparkline
from knockon.server.access import Caller
from knockon.server.audits import Audits
from knockon.server.metric_evidence import BEFORE_S, MetricEvidence
from knockon.server.web.api.alert_views import Viewer, by_onset, own_part
from knockon.server.web.api.routing import route

LabelName = Annotated[str, Meta(pattern=r"^[\w.]{1,100}$")]


class AuditRequest(Struct, forbid_unknown_fields=True):
    days: Annotated[int, Meta(ge=1, le=400)] = 30
    group_by: Annotated[tuple[LabelName, ...], Meta(max_length=20)] = ("alertname",)


@route("GET", "incidents/{id}/metrics", "viewer")
async def list_incident_metrics(
    viewer: Viewer, evidence: MetricEvidence, caller: Caller, id: str
) -> list[Sparkline]:
    """List the metrics that have stood out around the start of an open incident."""
    incident = await viewer.find(Incident, id)
    own = (each for each in evidence.found.get(incident.id, ()) if caller.sees(each.host))
    return charts(own, incident.time - BEFORE_S)


@route("GET", "incidents/{id}/postmortem", "viewer")
async def download_postmortem(
    viewer: Viewer, evidence: MetricEvidence, caller: Caller, id: str
) -> web.Response:
    """Download a draft of an incident's post-mortem, as HTML."""
    whole = await viewer.find(Incident, id)
    own = await asyncio.to_thread(own_part, whole, caller)
    metrics = [each for each in await evidence.measure(whole) if caller.sees(each.host)]
    events, end = await asyncio.to_thread(by_onset, own.events), own.resolved_at or time.time()
    found = Explanation(own.time, end, list(own.suspects), events, list(own.changes), metrics)
    told = None
    if caller.whole_fleet:  # A message's title may tell of other projects' hosts.
        sent = await asyncio.to_thread(viewer.notifier.outbox.deliveries, 1000, 0, None, whole.id)
        told = [
            (each.finished or each.created, each.receiver, f"{each.title} ({each.state})") for each in sent
        ]
    page = await asyncio.to_thread(postmortem, found, told)
    headers = {"Content-Disposition": 'attachment; filename="postmortem.html"'}
    return web.Response(body=page.encode(errors="replace"), content_type="text/html", headers=headers)


@route("POST", "audit", "operator")
async def run_audit(audits: Audits, caller: Caller, body: AuditRequest) -> Audit:
    """Audit the store's last days. It answers when the audit is done."""
    caller.require_whole_fleet()
    return await audits.run(body.days, body.group_by)
