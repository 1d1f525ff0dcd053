"""Every route under /api/v1/, with the least role that may call it."""

from functools import cache
from typing import Any

from knockon.server.web.api import access as admin_api
from knockon.server.web.api import (
    alerts,
    backup,
    hosts,
    ingest,
    jobs,
    models,
    notifications,
    overview,
    requests,
    rules,
    stored,
)
from knockon.server.web.api import explore as explore_api
from knockon.server.web.api import sessions as session_api
from knockon.server.web.api.openapi import openapi_document
from knockon.server.web.api.routing import Route
from knockon.sources.prometheus.remote_write import MAX_WRITE_BYTES


async def get_openapi() -> dict[str, Any]:
    """Show this document."""
    return _document()


@cache
def _document() -> dict[str, Any]:
    return openapi_document(ROUTES)


ROUTES = [
    Route("POST", "events", "sender", ingest.post_events, max_bytes=ingest.MAX_EVENTS_BYTES),
    Route("POST", "alertmanager", "sender", ingest.post_alertmanager, max_bytes=ingest.MAX_EVENTS_BYTES),
    Route("POST", "write", "sender", ingest.post_remote_write, max_bytes=MAX_WRITE_BYTES),
    Route("GET", "link", "site", ingest.open_link, status=101),
    Route("GET", "events", "viewer", stored.list_events),
    Route("GET", "overview", "viewer", overview.get_overview),
    Route("GET", "incidents", "viewer", alerts.list_incidents),
    Route("GET", "incidents/{id}", "viewer", alerts.get_incident),
    Route("POST", "incidents/{id}/acknowledge", "operator", alerts.acknowledge_incident),
    Route("POST", "incidents/{id}/resolve", "operator", alerts.resolve_incident),
    Route("GET", "warnings", "viewer", alerts.list_warnings),
    Route("GET", "absences", "viewer", alerts.list_absences),
    Route("POST", "absences/{id}/acknowledge", "operator", alerts.acknowledge_absence),
    Route("POST", "absences/{id}/resolve", "operator", alerts.resolve_absence),
    Route("GET", "silences", "viewer", notifications.list_silences),
    Route("POST", "silences", "operator", notifications.create_silence, status=201),
    Route("DELETE", "silences/{id}", "operator", notifications.delete_silence),
    Route("GET", "receivers", "viewer", notifications.list_receivers),
    Route("POST", "receivers/{name}/test", "operator", notifications.try_receiver),
    Route("GET", "deliveries", "viewer", notifications.list_deliveries),
    Route("GET", "hosts", "viewer", hosts.list_hosts),
    Route("GET", "hosts/{name}", "viewer", hosts.get_host),
    Route("GET", "hosts/{name}/samples", "viewer", stored.host_samples),
    Route("DELETE", "hosts/{name}", "operator", hosts.retire_host),
    Route("GET", "sites", "viewer", hosts.list_sites),
    Route("DELETE", "sites/{name}", "operator", hosts.retire_site),
    Route("POST", "recall", "operator", hosts.recall_held_events),
    Route("GET", "requests", "viewer", requests.list_requests),
    Route("POST", "requests", "operator", requests.create_request, status=201),
    Route("GET", "requests/{id}", "viewer", requests.get_request),
    Route("DELETE", "requests/{id}", "operator", requests.cancel_request),
    Route("GET", "rules", "viewer", rules.list_rules),
    Route("POST", "rules", "operator", rules.write_rule, status=201),
    Route("GET", "rules/{id}", "viewer", rules.get_rule),
    Route("DELETE", "rules/{id}", "operator", rules.delete_rule),
    Route("PUT", "rules/{id}/mute", "operator", rules.mute_rule),
    Route("DELETE", "rules/{id}/mute", "operator", rules.unmute_rule),
    Route("GET", "rule-set", "viewer", rules.get_rule_set),
    Route("PUT", "rule-set", "operator", rules.replace_rules, max_bytes=rules.MAX_RULES_BYTES),
    Route("GET", "schedules", "viewer", rules.list_schedules),
    Route("GET", "storms", "viewer", rules.list_storms),
    Route("GET", "jobs", "viewer", jobs.list_jobs),
    Route("POST", "jobs", "operator", jobs.start_job, status=202),
    Route("POST", "jobs/upload", "operator", jobs.mine_upload, status=202, max_bytes=jobs.MAX_UPLOAD_BYTES),
    Route("GET", "jobs/{id}", "viewer", jobs.get_job),
    Route("GET", "jobs/{id}/result", "viewer", jobs.download_result),
    Route("GET", "jobs/{id}/comparison", "viewer", jobs.compare_rules),
    Route("POST", "jobs/{id}/cancel", "operator", jobs.cancel_job),
    Route("POST", "jobs/{id}/apply", "operator", jobs.put_to_work),
    Route("GET", "models", "viewer", models.list_models),
    Route("GET", "models/{name}", "viewer", models.get_model),
    Route("PUT", "models/{name}", "operator", models.upload_model, max_bytes=models.MAX_MODEL_BYTES),
    Route("DELETE", "models/{name}", "operator", models.remove_model),
    Route("PUT", "models/{name}/binding", "operator", models.bind_model),
    Route("DELETE", "models/{name}/binding", "operator", models.unbind_model),
    Route("GET", "backup", "administrator", backup.download_backup),
    Route("GET", "openapi.json", "viewer", get_openapi),
    *admin_api.ROUTES,
    *session_api.ROUTES,
    *explore_api.ROUTES,
]
