"""One fault, one page, and the page names the cause: how far that holds, beside grouping by label."""

from collections import deque
from statistics import fmean

import pyarrow as pa
import pyarrow.compute as pc

import knockon
from benchmarks._harness import TEST_DATA, run_parts
from knockon.core.events import SEVERITIES
from knockon.core.times import DAY_S
from knockon.miner.simulate import Fleet, simulate
from knockon.miner.simulate.estate import HELD_OUT_FAULTS, Estate, simulate_estate
from knockon.reading import read_events
from knockon.scoring import LiveScorer
from knockon.scoring.incidents.groups import GROUP_WAIT_S
from knockon.sources.shapes import events_table, iter_events
from testbed import measures
from testbed.measures import Labelled, figures, grouped_by_label, incidents_of, outcomes

SEEDS = (11, 12, 13, 14)  # none was used to choose a default
DAYS = 28
FLEETS = {
    "100 hosts": Fleet(seed=101),
    "exponential lags, slow flapping": Fleet(seed=103, lag_shape="exponential", flap_gap_s=(30, 120)),
    "five times the noise": Fleet(seed=104, rate_per_day=20),
    "rules between kinds": Fleet(seed=105, by="event"),
}
FIGURES = [
    "faults",
    "incidents a fault",
    "pages a fault",
    "hidden",
    "noise",
    "purity",
    "first",
    "among three",
    "stated",
]


def _systems():
    folders = (TEST_DATA / "storms" / name for name in ("boutique-1", "gaia"))
    return {folder.name: measures.real_system(folder) for folder in folders if folder.exists()}


def real(folder):
    noise = simulate_estate(Estate(days=32, seed=9, outages_per_day=0)).events
    for name, system in _systems().items():
        noisy = measures.with_noise(system, noise)
        for way, labelled, incidents in (
            ("by service", system, grouped_by_label(system, "service")),
            ("alerts alone", system, incidents_of(system, topology=False)),
            ("with the topology", system, incidents_of(system)),
            ("and background noise", noisy, incidents_of(noisy)),
            ("with the topology and earlier causes", system, incidents_of(system, causes=True)),
        ):
            yield name, way, *figures(outcomes(labelled, incidents), measures.second_half(system))


def at_once(folder):
    if systems := list(_systems().values()):
        both = measures.failing_at_once(*systems)
        incidents = incidents_of(both)
        purity = measures.system_purity(incidents, both, len(systems[0].faults))
        yield figures(outcomes(both, incidents)).incidents, purity


def _estate_ways(history):
    """Rules are mined on the first half, and every way is replayed on the second half alone."""
    whole, half = measures.simulated(history), history.events[0].time + DAYS / 2 * DAY_S
    first = next(at for at, event in enumerate(whole.events) if event.time >= half)
    later = whole._replace(events=whole.events[first:], fault_of=whole.fault_of[first:])
    rules = knockon.mine(events_table(whole.events[:first]))
    ways = {
        "by cluster and alertname": grouped_by_label(later, "alertname"),
        "by cluster and service": grouped_by_label(later, "service"),
        "untrained": incidents_of(later, topology=False),
        "untrained, with the topology": incidents_of(later),
        "mined rules": incidents_of(later, rules, topology=False),
        "mined rules and the topology": incidents_of(later, rules),
        "and earlier causes": incidents_of(later, rules, causes=True),
    }
    return {way: outcomes(later, incidents) for way, incidents in ways.items()}


def estate(folder):
    found, held_out = {}, set()
    for seed in SEEDS:
        history = simulate_estate(Estate(days=DAYS, seed=seed))
        held_out |= {
            (seed, at) for at, outage in enumerate(history.outages) if outage.kind in HELD_OUT_FAULTS
        }
        for way, by_fault in _estate_ways(history).items():
            found.setdefault(way, {}).update({(seed, at): outcome for at, outcome in by_fault.items()})
    for way, by_fault in found.items():
        yield "usual", way, *figures(by_fault, by_fault.keys() - held_out)
    for way, by_fault in found.items():
        yield "held out", way, *figures(by_fault, held_out)


def _named_at_the_page(labelled):
    """For each fault: whether its first suspect is right 30 s after its first alert of the worst severity."""
    scorer, waiting, seen, named = LiveScorer(), deque(), {measures.NOISE}, []
    worst = max((event.severity for event in labelled.events), key=SEVERITIES.index)
    for event, fault in zip(labelled.events, labelled.fault_of, strict=True):
        while waiting and waiting[0][0].time + GROUP_WAIT_S < event.time:
            first, cause = waiting.popleft()
            scorer.rank(incident := scorer.incidents.lifecycle.find(first).group.incident)
            named.append(incident.suspects[0].name == cause)
        scorer.tick(event.time)
        scorer.score([event], event.time)
        if event.severity == worst and fault not in seen:
            seen.add(fault)
            waiting.append((event, labelled.faults[fault].name))
    return named


def first_page(folder):
    estates = (measures.simulated(simulate_estate(Estate(days=DAYS // 2, seed=seed))) for seed in SEEDS)
    systems = {name: [each] for name, each in _systems().items()}
    for name, histories in {"simulated estates": estates, **systems}.items():
        named = [each for labelled in histories for each in _named_at_the_page(labelled)]
        yield name, len(named), fmean(named)


def calibration(folder):
    systems = _systems().values()
    found = [each for system in systems for each in outcomes(system, incidents_of(system)).values()]
    for low, high in ((0, 0.3), (0.3, 0.5), (0.5, 0.7), (0.7, 1)):
        if some := [each for each in found if low <= each.probability < high]:
            stated, right = fmean(each.probability for each in some), fmean(each.place == 1 for each in some)
            yield f"{low} to {high}", len(some), stated, right


def fleets(folder):
    for name, fleet in FLEETS.items():
        simulation, split = simulate(fleet), fleet.start + 10 * DAY_S
        past = simulation.events.filter(pc.field("time").cast(pa.int64()) < split * 1e6)
        past = past.select(["time", "host", "event", "severity"])
        rules = knockon.mine(past, by=fleet.by, topology=simulation.truth.topology or None)
        yield name, *measures.fleet_figures(simulation, rules, split)


def alarms(folder):
    if (path := TEST_DATA / "alarms/wireless-18/alarms.csv").exists():
        table = read_events(path)
        split = len(table) * 7 // 10
        later, opened, groups = Labelled(list(iter_events(table[split:])), [], [], None), {}, 0
        for event in later.events:
            if event.time - opened.get(event.host, -601) > 600:
                opened[event.host], groups = event.time, groups + 1
        yield "by host, for 10 minutes", len(later.events) / groups
        yield "untrained", len(later.events) / len(incidents_of(later))
        yield (
            "mined rules",
            len(later.events) / len(incidents_of(later, knockon.mine(table[:split], by="event"))),
        )


if __name__ == "__main__":
    run_parts(
        {
            real: ("Real systems, the second half of their faults", ["system", "grouping", *FIGURES]),
            at_once: ("Both real systems, failing at once", ["incidents a fault", "purity by system"]),
            first_page: ("The suspect in the first page, untrained", ["system", "faults", "right"]),
            calibration: ("The first suspect on real systems", ["probability", "faults", "stated", "right"]),
            estate: ("Simulated estates, 14 days each", ["kinds of fault", "grouping", *FIGURES]),
            fleets: (
                "Fleets with no labels: ten days mined, four replayed",
                ["fleet", "with their cause", "strays"],
            ),
            alarms: ("wireless-18: 70% mined, the rest replayed", ["grouping", "alerts an incident"]),
        }
    )
