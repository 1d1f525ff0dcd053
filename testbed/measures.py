"""How well incidents match known faults. The quality tests and benchmarks/incidents.py share these."""

import math
from collections import Counter, defaultdict
from statistics import fmean
from typing import NamedTuple

from msgspec.structs import replace

from knockon.core.alerts import Incident, KnownCause
from knockon.core.things import Topology
from knockon.reading import read_events
from knockon.scoring.replay import Summary, replay
from knockon.sources.causes import read_causes
from knockon.sources.shapes import iter_events
from knockon.sources.topology import read_topology

NOISE = -1


class Labelled(NamedTuple):
    events: list
    fault_of: list  # for each event, an index into `faults`, or NOISE
    faults: list
    topology: Topology


class Outcome(NamedTuple):
    """Of one fault, whose incident is the one that holds most of its alerts."""

    incidents: int  # that hold mostly its alerts, and at least 1
    pages: int
    hidden: bool  # it had a critical alert, and all of those are in incidents that another fault paged first
    noise: float  # the share of its incident's alerts that belong to no fault
    purity: float  # the share that belong to it
    place: float  # of its true cause among the suspects, from 1
    probability: float  # of the first suspect


def real_system(folder):
    """A folder of alerts.csv, faults.csv and topology.csv, in which alerts exist only during faults."""
    events, faults = list(iter_events(read_events(folder / "alerts.csv"))), read_causes(folder / "faults.csv")
    fault_of, at = [], 0
    for event in events:
        while at + 1 < len(faults) and faults[at + 1].start <= event.time:
            at += 1
        fault_of.append(at)
    return Labelled(events, fault_of, faults, read_topology(folder / "topology.csv"))


def simulated(history):
    faults = [KnownCause(each.start, each.end, each.cause) for each in history.outages]
    return Labelled(history.events, history.outage_of, faults, Topology(history.topology, directed=True))


def _together(pairs, faults, topology):
    events, fault_of = zip(*sorted(pairs, key=lambda pair: pair[0].time), strict=True)
    return Labelled(list(events), list(fault_of), faults, topology)


def _shifted(event, seconds):
    later = {name: time + seconds for name in ("time", "onset", "end") if (time := getattr(event, name))}
    return replace(event, **later)


def failing_at_once(one, other):
    """Each fault of `other` is moved to begin with the fault of `one` that has its number."""
    shifts = [mine.start - theirs.start for mine, theirs in zip(one.faults, other.faults, strict=False)]
    moved = [
        (_shifted(event, shifts[at]), len(one.faults) + at)
        for event, at in zip(other.events, other.fault_of, strict=True)
        if at < len(shifts)
    ]
    faults = [
        replace(each, start=each.start + by, end=each.end + by)
        for each, by in zip(other.faults, shifts, strict=False)
    ]
    return _together([*zip(one.events, one.fault_of, strict=True), *moved], one.faults + faults, Topology())


def with_noise(system, noise):
    """`noise` is moved to begin with the system's alerts, and cut off where they end."""
    shift, last = system.events[0].time - noise[0].time, system.events[-1].time
    added = [(_shifted(event, shift), NOISE) for event in noise if event.time + shift <= last]
    return _together(
        [*zip(system.events, system.fault_of, strict=True), *added], system.faults, system.topology
    )


def incidents_of(labelled, rules=None, topology=True, causes=False):
    batches = replay(
        labelled.events,
        rules,
        Summary(),
        labelled.topology if topology else None,
        labelled.faults if causes else (),
    )
    return [alert for batch in batches for alert in batch if isinstance(alert, Incident)]


def grouped_by_label(labelled, label, window_s=600):
    """As Alertmanager groups: by estate and one label, for as long as alerts keep coming or firing."""
    incidents, latest = [], {}
    for event in labelled.events:
        if event.severity not in ("change", "info"):
            value = event.event if label == "alertname" else event.labels.get(label, event.host)
            key = event.labels.get("cluster"), value
            if key not in latest or latest[key].open_until < event.time:
                incidents.append(Incident(event, [], "warning", event.time))
                latest[key] = incidents[-1]
            incident = latest[key]
            incident.events.append(event)
            incident.open_until = max(incident.open_until, event.end or event.time + window_s)
            incident.pages |= event.severity == "critical"
    return incidents


def outcomes(labelled, incidents):
    """By fault, for each that raised an alert."""
    fault_of = {event.key: at for event, at in zip(labelled.events, labelled.fault_of, strict=True)}
    holding, owned, pages, paged, critical = defaultdict(list), Counter(), Counter(), set(), set()
    for incident in incidents:
        counts = Counter(fault_of[event.key] for event in incident.events)
        for at, count in counts.items():
            holding[at].append((count, counts, incident))
        owned[counts.most_common(1)[0][0]] += 1
        # Its pages go to the faults that it holds, in the order of their first critical alerts.
        firing = sorted(
            (each for each in incident.events if each.severity == "critical"), key=lambda each: each.time
        )
        order = list(dict.fromkeys(fault_of[each.key] for each in firing))
        critical.update(order)
        order = [at for at in order if at != NOISE] or order
        paged.update(order[: incident.pages])
        pages.update((order + order[:1] * incident.pages)[: incident.pages])
    found = {}
    for at, held in sorted(holding.items()):
        if at != NOISE:
            count, counts, incident = max(held, key=lambda each: each[0])
            names, cause = [suspect.name for suspect in incident.suspects], labelled.faults[at].name
            found[at] = Outcome(
                incidents=max(owned[at], 1),
                pages=max(pages[at], 1),
                hidden=at in critical and at not in paged,
                noise=counts[NOISE] / counts.total(),
                purity=count / counts.total(),
                place=names.index(cause) + 1 if cause in names else math.inf,
                probability=incident.suspects[0].probability if names else 0.0,
            )
    return found


class Figures(NamedTuple):
    faults: int
    incidents: float
    pages: float
    hidden: float
    noise: float
    purity: float
    first: float
    among_three: float
    stated: float  # the first suspect's mean probability, to compare with `first`


def figures(found, chosen=None):
    """Means over the chosen faults, or over all."""
    some = [each for at, each in found.items() if chosen is None or at in chosen]
    means = [fmean(values) for values in zip(*some, strict=True)]
    first, three = (fmean(each.place <= most for each in some) for most in (1, 3))
    return Figures(len(some), *means[:5], first, three, means[6])


def second_half(labelled):
    return range(len(labelled.faults) // 2, len(labelled.faults))


def system_purity(incidents, labelled, first_of_other):
    """The share of alerts whose incident holds mostly their own system's."""
    is_other = {
        event.key: at >= first_of_other for event, at in zip(labelled.events, labelled.fault_of, strict=True)
    }
    sides = [Counter(is_other[event.key] for event in incident.events) for incident in incidents]
    return sum(max(side.values()) for side in sides) / len(labelled.events)


class FleetFigures(NamedTuple):
    with_their_cause: float  # the share of knock-ons that are in one incident with what brought them
    strays: float  # of the events in incidents of several items, those that owe nothing to the rest


def fleet_figures(simulation, rules, since):
    """Of a simulated fleet with no labels, replayed from `since` on."""
    table = simulation.events
    events = list(iter_events(table.select(["time", "host", "event", "severity"])))
    parent, origin, storm = (table[name].to_pylist() for name in ("parent", "origin", "storm"))
    row_of = {event.key: row for row, event in enumerate(events) if event.time >= since}
    replayed = Labelled([events[row] for row in row_of.values()], [], [], None)
    groups = [[row_of[event.key] for event in each.events] for each in incidents_of(replayed, rules)]
    group_of = {row: number for number, group in enumerate(groups) for row in group}

    def family(row):
        while parent[row] >= 0:
            row = parent[row]
        return ("storm", storm[row]) if storm[row] >= 0 else row

    # Both parts of a conjunction are causes, though only the later is its effect's parent.
    conjunctions = (rule.antecedent for rule in simulation.truth.rules if len(rule.antecedent) > 1)
    partners = {(item.host, item.event) for antecedent in conjunctions for item in antecedent}
    strays = members = 0
    for group in groups:
        if len({events[row].series for row in group}) > 1:
            main = Counter(map(family, group)).most_common(1)[0][0]
            members += len(group)
            outside = (events[row] for row in group if family(row) != main)
            strays += sum(not {(each.host, each.event), (None, each.event)} & partners for each in outside)
    effects = [row for row in group_of if origin[row] == "rule" and parent[row] in group_of]
    return FleetFigures(fmean(group_of[row] == group_of[parent[row]] for row in effects), strays / members)
