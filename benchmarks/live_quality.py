"""How good the warnings, incidents and absences are: rules from the past, replayed on what came next."""

import json
import statistics
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

import knockon
from benchmarks._harness import TEST_DATA, print_table
from knockon.core.rules import read_rules
from knockon.core.times import DAY_S
from knockon.miner.simulate import Fleet, simulate
from knockon.scoring.replay import Summary, json_lines, replay
from knockon.sources.shapes import iter_events
from knockon.store import read_events

FLEETS = {
    "100 hosts": Fleet(seed=101),
    "1,000 hosts": Fleet(seed=102, hosts=1000),
    "exponential lags, slow flapping": Fleet(seed=103, lag_shape="exponential", flap_gap_s=(30, 120)),
    "five times the noise": Fleet(seed=104, rate_per_day=20),
    "rules between kinds": Fleet(seed=105, by="event"),
}
BARE_KEYS = {
    "rules": ("antecedent", "consequent", "count", "confidence", "lift", "q_value", "lag_s", "lifetime"),
    "schedules": ("host", "event", "period_s"),
    "storms": ("items", "count"),
}


class Figures(NamedTuple):
    warned: float  # the share of true knock-ons that were warned of beforehand
    stated: float
    observed: float
    with_their_cause: float
    strays: float  # of the events in incidents of several items, those that owe nothing to the rest
    stopped: int
    noticed: int
    other_absences: int


def lines_of(events, rules):
    """What `knockon replay` prints, by kind, with times in seconds."""

    def with_seconds(line):
        return line | {
            key: datetime.fromisoformat(line[key]).timestamp() for key in ("time", "by") if key in line
        }

    lines = defaultdict(list)
    for alerts in replay(events, rules, Summary()):
        for text in json_lines(alerts).splitlines():
            line = json.loads(text, object_hook=with_seconds)
            lines[line["kind"]].append(line)
    return lines


def item_of(named):
    return named["host"], named["event"]


def judge_warnings(warnings, events):
    """The warnings whose time ran out within the history, each with its lead, or None if nothing came."""
    starts = defaultdict(list)
    for event in events:
        starts[event.host, event.event].append(event.time)
    judged = []
    for warning in warnings:
        if warning["by"] <= events[-1].time:
            times = starts[item_of(warning["expected"])]
            following = times[bisect_right(times, warning["time"]) :][:1]
            came = following and following[0] <= warning["by"]
            judged.append((warning, following[0] - warning["time"] if came else None))
    return judged


def share_warned(warnings, events, window_s):
    given = defaultdict(list)
    for warning in warnings:
        given[item_of(warning["expected"])].append(warning["time"])
    return statistics.fmean(
        bisect_left(times := given[event.host, event.event], event.time)
        > bisect_left(times, event.time - window_s)
        for event in events
    )


def bare(rules):
    """The same rules as another program might write them, with the documented keys alone."""
    full = msgspec.to_builtins(rules)
    plain = {
        part: [{key: each[key] for key in keys} for each in full[part]] for part, keys in BARE_KEYS.items()
    }
    with TemporaryDirectory() as folder:
        (path := Path(folder) / "rules.json").write_text(json.dumps({"version": 1, "window_s": 600, **plain}))
        return read_rules(path)


def judge_fleet(fleet, adapt=lambda rules: rules):
    """Mine ten days and replay the rest, with every second hourly job stopped a day into it."""
    simulation, split = simulate(fleet), fleet.start + 10 * DAY_S
    past = simulation.events.filter(pc.field("time").cast(pa.int64()) < split * 1e6)
    past = past.select(["time", "host", "event", "severity"])
    rules = adapt(knockon.mine(past, by=fleet.by, topology=simulation.truth.topology or None))
    table = simulation.events.append_column(
        "end", pa.nulls(len(simulation.events), pa.timestamp("us", "UTC"))
    )
    events = list(iter_events(table))
    parent, origin, storm = (table[name].to_pylist() for name in ("parent", "origin", "storm"))
    stopped = set([(job.host, job.event) for job in simulation.truth.schedules if job.period_s == 3600][::2])
    rows = [
        row
        for row, event in enumerate(events)
        if event.time >= split and not ((event.host, event.event) in stopped and event.time > split + DAY_S)
    ]
    replayed = [events[row] for row in rows]
    lines = lines_of(replayed, rules)

    def key(time, host, event):
        return round(time, 3), host, event

    def family(row):
        while parent[row] >= 0:
            row = parent[row]
        return ("storm", storm[row]) if storm[row] >= 0 else row

    row_of = {key(events[row].time, events[row].host, events[row].event): row for row in rows}
    groups = [
        [row_of[key(each["time"], *item_of(each))] for each in line["events"]] for line in lines["incident"]
    ]
    group_of = {row: number for number, group in enumerate(groups) for row in group}
    # Both parts of a conjunction are causes, though only the later is its effect's parent.
    parts = {
        frozenset((item.host, item.event) for item in rule.antecedent) for rule in simulation.truth.rules
    }
    partners = {item for part in parts if len(part) > 1 for item in part}
    strays = members = 0
    for group in groups:
        if len({(events[row].host, events[row].event) for row in group}) > 1:
            main = Counter(map(family, group)).most_common(1)[0][0]
            members += len(group)
            outside = (events[row] for row in group if family(row) != main)
            strays += sum(not {(each.host, each.event), (None, each.event)} & partners for each in outside)
    effects = [row for row in rows if origin[row] == "rule" and parent[row] in group_of]
    judged = judge_warnings(lines["warning"], replayed)
    missed_jobs = [
        (item_of(line["expected"]), line["time"]) for line in lines["absence"] if not line["because"]
    ]
    noticed = {item for item, time in missed_jobs if item in stopped and 0 < time - split - DAY_S < 7200}
    return Figures(
        warned=share_warned(lines["warning"], [events[row] for row in effects], rules.window_s),
        stated=statistics.fmean(warning["probability"] for warning, _ in judged),
        observed=statistics.fmean(lead is not None for _, lead in judged),
        with_their_cause=statistics.fmean(group_of[row] == group_of[parent[row]] for row in effects),
        strays=strays / members,
        stopped=len(stopped),
        noticed=len(noticed),
        other_absences=len(lines["absence"]) - len(noticed),
    )


def simulated_rows():
    for name, fleet in FLEETS.items():
        yield name, *judge_fleet(fleet)
    yield "100 hosts, documented keys only", *judge_fleet(FLEETS["100 hosts"], bare)


def grouped_by_host(events, window_s):
    """How many groups there are when each holds one host's alerts for a window from its first."""
    opened, groups = {}, 0
    for event in events:
        if event.time - opened.get(event.host, -window_s - 1) > window_s:
            opened[event.host], groups = event.time, groups + 1
    return groups


def real_rows(name):
    table = read_events(TEST_DATA / "alarms" / name / "alarms.csv")
    split = len(table) * 7 // 10
    rules, events = knockon.mine(table[:split], by="event"), list(iter_events(table[split:]))
    lines = lines_of(events, rules)
    judged = judge_warnings(lines["warning"], events)
    leads = [lead for _, lead in judged if lead is not None]
    yield "alerts replayed", len(events)
    yield "warnings", len(judged)
    yield (
        "precision (stated)",
        f"{len(leads) / len(judged):.2f} ({statistics.fmean(w['probability'] for w, _ in judged):.2f})",
    )
    yield "median lead, s", statistics.median(leads)
    yield "alerts warned of", f"{share_warned(lines['warning'], events, rules.window_s):.0%}"
    yield "alerts per incident", len(events) / len(lines["incident"])
    yield "alerts per group, by host and a 10-minute window", len(events) / grouped_by_host(events, 600)


def main() -> None:
    header = ["fleet", "knock-ons warned of", "stated", "observed", "effects with their cause", "strays"]
    print_table(
        "Ten days mined, four replayed",
        [*header, "jobs stopped", "noticed", "other absences"],
        simulated_rows(),
    )
    if (TEST_DATA / "alarms").exists():
        print_table("wireless-18: 70% mined, the rest replayed", ["what", "figure"], real_rows("wireless-18"))


if __name__ == "__main__":
    main()
