"""What `/metrics` says of the super node and its embedded admin node."""

import asyncio
import time
from collections import Counter
from collections.abc import Iterable
from typing import get_args

from knockon.core.metrics import Metric
from knockon.server.fleet import Fleet, Health, HostRecord
from knockon.server.jobs.queue import JobState
from knockon.server.node import Node


async def metrics_of(node: Node) -> list[Metric]:
    of_hosts = await asyncio.to_thread(_hosts, node.fleet, list(node.fleet.hosts.values()))
    own = [*_scoring(node), *of_hosts, *_sites(node.fleet), *_outbox(node)]
    return [metric._replace(name=f"knockon_{metric.name}") for metric in own] + node.admin.metrics()


def _scoring(node: Node) -> list[Metric]:
    counts, mined, models = node.scorer.counts, node.rulebook.mined, node.models.live.bound
    alerts = {str(kind): len(each) for kind, each in node.history.open.items()}
    jobs = _tally(JobState, (job.state for job in node.jobs.records.values()))
    failures = {name: model.failed for name, model in models.items()}
    return [
        Metric("events_scored_total", "counter", "Event starts scored.", counts["events"]),
        Metric("events_late_total", "counter", "Events that came over a window late.", counts["too_late"]),
        Metric("samples_scored_total", "counter", "Samples offered to models.", node.pipeline.samples_scored),
        Metric("open_alerts", "gauge", "Open alerts.", alerts, "kind"),
        Metric("rules", "gauge", "Live rules.", len(node.rulebook.rules)),
        Metric(
            "rules_timestamp_seconds", "gauge", "When mined rules went live.", mined.since if mined else 0
        ),
        Metric("model_failures_total", "counter", "Rows that a model could not score.", failures, "model"),
        Metric("jobs", "gauge", "Recent jobs.", jobs, "state"),
        Metric(
            "series_dropped_total", "counter", "Remote-write series past the limits.", node.series.dropped
        ),
        Metric("http_responses_total", "counter", "Responses, refusals included.", node.responses, "code"),
        Metric("problems", "gauge", "Faults in knockon itself.", len(node.problems())),
    ]


def _hosts(fleet: Fleet, hosts: list[HostRecord]) -> list[Metric]:
    now = time.time()
    health = _tally(Health, (fleet.health(host, now) for host in hosts))
    agents = [host.agent for host in hosts if host.agent]
    gaps = [agent.gap for agent in agents if agent.gap]
    lost = {"events": sum(gap.events for gap in gaps), "samples": sum(gap.samples for gap in gaps)}
    return [
        Metric("hosts", "gauge", "Hosts.", health, "health"),
        Metric("wrong_clocks", "gauge", "Hosts with a wrong clock.", sum(one.clock_is_off for one in agents)),
        Metric("spool_gap_records", "gauge", "Lost to agents' full spools.", lost, "table"),
        Metric("held_events", "gauge", "Held by agents' filters.", sum(one.held_events for one in agents)),
    ]


def _sites(fleet: Fleet) -> list[Metric]:
    reports = {
        name: site.status for name, site in fleet.sites.items() if site.status and name in fleet.connected
    }
    connected = {name: name in fleet.connected for name in fleet.sites}
    caught_up = {name: status.caught_up for name, status in reports.items()}
    lags = {name: status.upload_lag_s for name, status in reports.items()}
    refused = {name: status.refused for name, status in reports.items()}
    return [
        Metric("site_connected", "gauge", "Whether an admin node is connected.", connected, "site"),
        Metric("site_caught_up", "gauge", "Whether its whole journal has been scored.", caught_up, "site"),
        Metric("site_upload_lag_seconds", "gauge", "How far the store is behind it.", lags, "site"),
        Metric("site_refused_total", "counter", "Messages that it has refused.", refused, "site"),
    ]


def _outbox(node: Node) -> list[Metric]:
    receivers = node.notifier.status()
    waiting, delivered, failed = (
        {receiver.name: getattr(receiver, count) for receiver in receivers}
        for count in ("waiting", "delivered", "failed")
    )
    return [
        Metric("outbox_waiting", "gauge", "Notifications not yet delivered.", waiting, "receiver"),
        Metric("outbox_delivered_total", "counter", "Notifications delivered.", delivered, "receiver"),
        Metric("outbox_failed_total", "counter", "Notifications given up on.", failed, "receiver"),
    ]


def _tally(choices: object, values: Iterable[str]) -> dict[str, int]:
    """With a zero for each choice that does not occur, so that its series does not vanish."""
    return dict.fromkeys(get_args(choices), 0) | Counter(values)
