"""Live scoring with grouping and suspects: events a second, memory, and a storm's cost as it grows."""

import gc
import time
from itertools import groupby
from pathlib import Path

import psutil
import pyarrow.parquet as pq

from benchmarks._harness import run_parts, time_command
from knockon.core.events import Event
from knockon.miner.simulate import Fleet, simulate
from knockon.miner.simulate.estate import Estate, simulate_estate
from knockon.reading import read_events
from knockon.scoring import LiveScorer
from knockon.sources.shapes import events_table, iter_events

FLEETS = {
    "100 hosts": Fleet(days=60, seed=203),
    "10,000 hosts, a rule each": Fleet(hosts=10_000, rules=10_000, days=1, seed=201),
}
BATCH_S = 30  # of history


def score_all(table, rules):
    """In batches, as the super node does it. Returns CPU seconds, and MiB after each quarter."""
    scorer, seconds, memory = LiveScorer(rules=rules), 0.0, []
    for quarter in range(4):
        events = iter_events(table[len(table) * quarter // 4 : len(table) * (quarter + 1) // 4])
        for _, some in groupby(events, lambda event: event.time // BATCH_S):
            batch = list(some)
            start = time.process_time()
            scorer.tick(batch[-1].time)
            scorer.score(batch, batch[-1].time)
            seconds += time.process_time() - start
            gc.freeze()  # as the server does every few seconds
        memory.append(psutil.Process().memory_info().rss / 2**20)
    assert not scorer.counts["too_late"]
    return seconds, memory


def _histories():
    for name, fleet in FLEETS.items():
        simulation = simulate(fleet)
        yield name, simulation.events.select(["time", "host", "event", "severity"]), simulation.truth
    yield "a labelled estate", events_table(simulate_estate(Estate(days=400, seed=204)).events), None


def scoring(folder):
    for name, events, rules in _histories():
        table, source, options = read_events(events), Path(folder, "events.parquet"), []
        seconds, memory = score_all(table, rules)
        pq.write_table(table, source)
        if rules:
            Path(folder, "rules.json").write_text(rules.to_json())
            options = ["--rules", Path(folder, "rules.json")]
        whole, _ = time_command("replay", source, *options)
        growth = ", ".join(f"{mib - memory[0]:+.0f}" for mib in memory[1:])
        yield name, len(table), len(table) / seconds, growth, len(table) / whole


def storms(folder):
    """Pods of 500 services on 200 nodes all fail within a minute, and arrive in batches of 64."""
    for count in (12_500, 25_000, 50_000):
        events = []
        for at in range(count):
            labels = {"pod": f"pod-{at}", "service": f"service-{at % 500}", "node": f"node-{at % 200}"}
            time_s = 1.8e9 + 60 * at / count
            events.append(
                Event(time_s, labels["pod"], f"Kind{at % 19}", "critical", lasting=True, labels=labels)
            )
        scorer, seconds = LiveScorer(), []
        for first in range(0, count, 64):
            batch, start = events[first : first + 64], time.process_time()
            scorer.score(batch, batch[-1].time)
            seconds.append(time.process_time() - start)
        incidents = scorer.open_alerts()
        yield (
            count,
            len(incidents),
            sum(each.pages for each in incidents),
            1e6 * sum(seconds) / count,
            max(seconds),
        )


if __name__ == "__main__":
    rates = ["events", "scored a second", "MiB gained since the first quarter", "`knockon replay`, a second"]
    costs = ["alerts", "incidents", "pages", "µs an alert", "longest batch, s"]
    run_parts({scoring: ("Scoring", ["history", *rates]), storms: ("A storm in one minute", costs)})
