"""What `/metrics` says of the super node and its embedded admin node."""

import asyncio
import time
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import get_args

from knockon.aggregator.node import AdminNode
from knockon.core.metrics import Metric
from knockon.notify import Notifier
from knockon.scoring import LiveScorer
from knockon.server.fleet import Health, HostRecord, Inventory
from knockon.server.history import AlertHistory
from knockon.server.jobs.queue import Jobs, JobState
from knockon.server.live_rules import LiveRules
from knockon.server.models import Models
from knockon.server.pipeline import Pipeline
from knockon.server.self_check import SelfCheck
from knockon.server.series_watch import SeriesWatch


class ResponseCounts(Counter[str]):
    """How many responses have had each status."""


@dataclass
class ServerMetrics:
    pipeline: Pipeline
    scorer: LiveScorer
    history: AlertHistory
    rulebook: LiveRules
    models: Models
    jobs: Jobs
    series: SeriesWatch
    fleet: Inventory
    notifier: Notifier
    admin: AdminNode
    self_check: SelfCheck
    responses: ResponseCounts

    async def collect(self) -> list[Metric]:
        of_hosts = await asyncio.to_thread(_hosts, self.fleet, list(self.fleet.hosts.values()))
        own = [*self._scoring(), *of_hosts, *_sites(self.fleet), *_outbox(self.notifier)]
        return [metric._replace(name=f"knockon_{metric.name}") for metric in own] + self.admin.metrics()

    def _scoring(self) -> list[Metric]:
        counts, mined, models = self.scorer.counts, self.rulebook.mined, self.models.live.bound
        alerts = {str(kind): len(each) for kind, each in self.history.open.items()}
        jobs = _tally(JobState, (job.state for job in self.jobs.records.values()))
        failures = {name: model.failed for name, model in models.items()}
        samples, live_since = self.pipeline.samples_scored, mined.since if mined else 0
        dropped, problems = self.series.dropped, self.self_check.problems()
        return [
            Metric("events_scored_total", "counter", "Event starts scored.", counts["events"]),
            Metric("events_late_total", "counter", "Events over a window late.", counts["too_late"]),
            Metric("samples_scored_total", "counter", "Samples offered to models.", samples),
            Metric("open_alerts", "gauge", "Open alerts.", alerts, "kind"),
            Metric("rules", "gauge", "Live rules.", len(self.rulebook.rules)),
            Metric("rules_timestamp_seconds", "gauge", "When mined rules went live.", live_since),
            Metric("model_failures_total", "counter", "Rows that a model failed on.", failures, "model"),
            Metric("jobs", "gauge", "Recent jobs.", jobs, "state"),
            Metric("series_dropped_total", "counter", "Remote-write series past the limits.", dropped),
            Metric("http_responses_total", "counter", "Responses, with refusals.", self.responses, "code"),
            Metric("problems", "gauge", "Faults in knockon itself.", len(problems)),
        ]


def _hosts(fleet: Inventory, hosts: list[HostRecord]) -> list[Metric]:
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


def _sites(fleet: Inventory) -> list[Metric]:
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


def _outbox(notifier: Notifier) -> list[Metric]:
    receivers = notifier.status()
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
