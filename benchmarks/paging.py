"""What notifying costs in a storm, and whether replay's `pages` are those that a receiver gets."""

import math
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from benchmarks._harness import run_parts
from knockon.core.alerts import Incident
from knockon.core.events import Event
from knockon.core.settings import convert_settings
from knockon.database import open_sqlite
from knockon.miner.simulate.estate import Estate, simulate_estate
from knockon.notify import OUTBOX_SCHEMA, Notifier, NotifySettings, Silence
from knockon.scoring import LiveScorer
from knockon.scoring.replay import Summary, replay

ALERTS, BATCH, STORM_S, TEAMS = 50_000, 64, 60, 100
PAGER = {"type": "pagerduty", "routing_key": "unused", "url": "http://127.0.0.1:9", "rate_cap": 10_000}


def notifier_in(folder: str | None, **table: Any) -> Notifier:
    """It queues messages, and is never run to send them."""
    path = Path(folder) / f"{time.monotonic_ns()}.db" if folder else None
    return Notifier(convert_settings(table, NotifySettings, "benchmark"), open_sqlite(path, OUTBOX_SCHEMA))


def storm(folder: str) -> Iterator[Sequence[object]]:
    alerts = []
    for n in range(ALERTS):
        labels = {"pod": f"pod-{n}", "service": f"svc-{n % 500}", "team": f"t{n % TEAMS}", "cluster": "eu"}
        alerts.append(
            Event(n * STORM_S / ALERTS, f"pod-{n}", "PodDown", "critical", lasting=True, labels=labels)
        )
    one = {"receivers": [PAGER | {"name": "pager"}]}
    teams = {
        "receivers": [PAGER | {"name": f"t{n}"} for n in range(TEAMS)],
        "routes": [{"receivers": [f"t{n}"], "matchers": [f"team=t{n}"]} for n in range(TEAMS)],
    }
    for name, table, silences in (
        ("one receiver", one, 0),
        (f"{TEAMS} teams", teams, 0),
        (f"{TEAMS} teams, 1,000 silences", teams, 1000),
    ):
        notifier, incident = notifier_in(folder, **table), Incident(alerts[0], [], "critical", 0)
        for n in range(silences):
            notifier.silencer.add(Silence(until=9000, matchers=("cluster=eu", f"pod=pod-{n * 7}")), 0)
        turns = []
        for first in range(0, 2 * ALERTS, BATCH):  # and as long again, with no new alert
            now, started = first * STORM_S / ALERTS, time.process_time()
            if batch := alerts[first : first + BATCH]:
                incident.events += batch
                notifier.submit([incident], now)
            if first % (3 * BATCH) == 0:
                notifier.release(now)
            turns.append(time.process_time() - started)
        yield name, sum(turns) / ALERTS * 1e6, max(turns) * 1000, notifier.outbox.delivery_count()


def agreement(folder: str) -> Iterator[Sequence[object]]:
    for seed in (1, 2):
        events = simulate_estate(Estate(days=2, seed=seed)).events
        summary = Summary()
        for _ in replay(events, None, summary):
            pass
        steps = Counter(each.title[1:].partition("]")[0] for each in live(events).outbox.deliveries(10**6))
        yield (
            seed,
            len(events),
            summary.counts["pages"],
            steps["Critical"],
            steps["New suspect"],
            steps["Updated"],
        )


def live(events: list[Event]) -> Notifier:
    """Feed starts and ends to a scorer and a default receiver second by second, skipping idle ones."""
    by_second = defaultdict(list)
    for event in events:
        by_second[math.ceil(event.time)].append(replace(event, end=None, lasting=event.end is not None))
        if event.end is not None:
            by_second[math.ceil(event.end)].append(event)
    scorer, notifier = LiveScorer(), notifier_in(None, receivers=[PAGER | {"name": "pager"}])
    notifier.reconcile([], 0)
    for now in sorted(
        {second + later for second in by_second for later in (0, 1, 30, 60, 61, 330, 600, 601)}
    ):
        notifier.submit(scorer.score(by_second.get(now, []), now).alerts() + scorer.tick(now).alerts(), now)
        notifier.release(now)
    return notifier


if __name__ == "__main__":
    run_parts(
        {
            storm: (
                f"One incident of {ALERTS:,} alerts in {STORM_S} s, {BATCH} at a time",
                ["settings", "CPU µs an alert", "longest turn, ms", "messages"],
            ),
            agreement: (
                "Two simulated days of an estate, untrained",
                ["seed", "alerts", "replay's pages", "threads opened", "new suspects", "updates"],
            ),
        }
    )
