"""Play a fleet's plan out into events, each with its true parent."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from knockon.core.rules import RuleSet
from knockon.core.times import DAY_S
from knockon.engine.arrays import Floats, Integers, expand
from knockon.miner.simulate.fleet import Fleet
from knockon.miner.simulate.plan import CRON_KIND, NEIGHBOUR_DAMPING, Link, Plan, plan_fleet

ORIGINS = ("background", "rule", "repeat", "schedule", "storm")
SEVERITY_OF = {"http_5xx": "critical", "disk_full": "critical", "queue_full": "critical", CRON_KIND: "info"}
STRETCH_EVENTS = 4_000_000  # roughly how many events are in memory at once
JOINT_STARTS_PER_DAY = 2  # of a conjunction's two causes, beyond chance
JOINT_WITHIN_S = 300
BAD_SPELL_S = 1800
BAD_SPELL_STARTS = 10


class Simulation(NamedTuple):
    """Each event also has its `origin`, the row of its `parent` and its `storm` outbreak (or -1)."""

    events: pa.Table
    truth: RuleSet


def simulate(fleet: Fleet) -> Simulation:
    """A fleet's events, and the rules, schedules and storms that were planted in them."""
    plan = plan_fleet(fleet)
    return Simulation(pa.concat_tables(stretches(plan)), plan.truth())


def stretches(plan: Plan) -> Iterator[pa.Table]:
    """The events in order of time, a stretch at once, so that any history fits in memory."""
    rows = outbreaks = 0
    for stretch in _empty_stretches(plan):
        stretch.add_background()
        stretch.add_bad_spells()
        stretch.add_cron_jobs()
        outbreaks = stretch.add_storms(outbreaks)
        stretch.add_conjunctions()
        stretch.add_effects()
        stretch.add_repeats()
        table = stretch.table(first_row=rows)
        rows += len(table)
        yield table


def _empty_stretches(plan: Plan) -> Iterator["_Stretch"]:
    """Some days each or, for a very large fleet, a part of a day. What falls past the end of one is lost."""
    fleet, per_day = plan.fleet, 1.5 * plan.rate_per_day.sum() + 1
    days_at_once, parts = math.ceil(STRETCH_EVENTS / per_day), math.ceil(per_day / STRETCH_EVENTS)
    for day in range(0, math.ceil(fleet.days), days_at_once):
        random = np.random.default_rng([fleet.seed, day, 1])
        edges = np.unique(np.minimum(np.linspace(day, day + days_at_once, parts + 1), fleet.days))
        for start, end in itertools.pairwise((fleet.start + DAY_S * edges).tolist()):
            yield _Stretch(plan, start, end, random, [])


class _Events(NamedTuple):
    time: Floats
    item: Integers
    origin: Integers
    parent: Integers
    storm: Integers


@dataclass
class _Stretch:
    plan: Plan
    start: float
    end: float
    random: np.random.Generator
    batches: list[_Events]

    @property
    def days(self) -> float:
        return (self.end - self.start) / DAY_S

    def add(
        self, origin: str, time: Floats, item: Integers | int, parent: Integers | int = -1, storm: int = -1
    ) -> None:
        others = item, ORIGINS.index(origin), parent, storm
        self.batches.append(_Events(time, *(np.full(len(time), column) for column in others)))

    def so_far(self) -> _Events:
        self.batches = [_Events(*map(np.concatenate, zip(*self.batches, strict=True)))]
        return self.batches[0]

    def at_random(self, per_day: float) -> Floats:
        return self.random.uniform(self.start, self.end, self.random.poisson(per_day * self.days))

    def add_background(self) -> None:
        fleet = self.plan.fleet
        at_peak = self.random.poisson(self.plan.rate_per_day * self.days * (1 + fleet.load_swing))
        item = np.repeat(np.arange(len(at_peak)), at_peak)
        time = self.random.uniform(self.start, self.end, len(item))
        zone = item // len(self.plan.kinds) % fleet.time_zones / fleet.time_zones
        load = 1 - fleet.load_swing * np.cos(2 * np.pi * (time / DAY_S + zone))
        kept = self.random.uniform(0, 1 + fleet.load_swing, len(item)) < load
        self.add("background", time[kept], item[kept])

    def add_bad_spells(self) -> None:
        fleet = self.plan.fleet
        onset = self.at_random(fleet.bad_spells_per_host * fleet.hosts / fleet.days)
        host = np.repeat(self.random.integers(fleet.hosts, size=len(onset)), BAD_SPELL_STARTS)
        time = np.repeat(onset, BAD_SPELL_STARTS) + self.random.uniform(0, BAD_SPELL_S, len(host))
        kind = self.random.integers(fleet.kinds, size=len(host))
        self.add("background", time, host * len(self.plan.kinds) + kind)

    def add_cron_jobs(self) -> None:
        item, period_s, phase_s = np.array(self.plan.jobs).reshape(-1, 3).T
        first = self.start + (phase_s - self.start) % period_s
        job, nth = expand(np.ceil((self.end - first) / period_s).astype(np.int64))
        late = self.random.uniform(0, self.plan.fleet.cron_jitter_s, len(job))
        self.add("schedule", first[job] + nth * period_s[job] + late, item[job].astype(np.int64))

    def add_storms(self, outbreak: int) -> int:
        """Number the outbreaks from `outbreak`, and return the next free number."""
        fleet = self.plan.fleet
        for members in self.plan.storms:
            for onset in self.at_random(fleet.storm_outbreaks_per_day):
                present = members[self.random.random(len(members)) < fleet.storm_turnout]
                delay = self.random.uniform(0, fleet.storm_span_s, len(present))
                self.add("storm", onset + delay, present, storm=outbreak)
                outbreak += 1
        return outbreak

    def add_conjunctions(self) -> None:
        conjunctions = [link for link in self.plan.links if len(link.causes) == 2]
        for link in conjunctions:
            together = self.at_random(JOINT_STARTS_PER_DAY)
            for cause in link.causes:
                self.add(
                    "background", together + self.random.uniform(0, JOINT_WITHIN_S, len(together)), cause
                )
        events = self.so_far()
        rows_of = _rows_by_item(events.item, {cause for link in conjunctions for cause in link.causes})
        for link in conjunctions:
            rows = np.concatenate([rows_of[cause] for cause in link.causes])
            rows = rows[np.argsort(events.time[rows])]
            completes = (np.diff(events.item[rows]) != 0) & (np.diff(events.time[rows]) <= JOINT_WITHIN_S)
            self.follow(link, events, rows[1:][completes], link.effect, link.confidence)

    def add_effects(self) -> None:
        """Each generation of events brings the next, until one brings none."""
        links = [link for link in self.plan.links if len(link.causes) == 1]
        by_kind, width = self.plan.fleet.by == "event", len(self.plan.kinds)
        done = 0
        while done < len((events := self.so_far()).time):
            node = events.item[done:] % width if by_kind else events.item[done:]
            rows_of = _rows_by_item(node, {link.causes[0] for link in links})
            for link in links:
                if not len(rows := rows_of[link.causes[0]] + done):
                    continue
                host = events.item[rows] // width
                effect = link.effect + host * width if by_kind else link.effect
                self.follow(link, events, rows, effect, link.confidence)
                if link.reaches_neighbours:
                    cause, neighbour = self.neighbours(host)
                    chance = link.confidence * NEIGHBOUR_DAMPING
                    self.follow(link, events, rows[cause], link.effect + neighbour * width, chance)
            done = len(events.time)

    def neighbours(self, hosts: Integers) -> tuple[Integers, Integers]:
        """A row for each neighbour of each of `hosts`: its place in `hosts`, and the neighbour."""
        pairs = self.plan.neighbours
        first, past = (np.searchsorted(pairs[:, 0], hosts + step) for step in (0, 1))
        place, nth = expand(past - first)
        return place, pairs[first[place] + nth, 1]

    def follow(
        self, link: Link, events: _Events, rows: Integers, effect: Integers | int, chance: float
    ) -> None:
        time = events.time[rows]
        fires = (self.random.random(len(rows)) < chance) & (link.first <= time) & (time <= link.last)
        count = int(fires.sum())
        spread = {
            "lognormal": lambda: self.random.lognormal(0, 0.4, count),
            "exponential": lambda: self.random.exponential(1 / math.log(2), count),
            "uniform": lambda: self.random.uniform(0, 2, count),
            "fixed": lambda: self.random.normal(1, 0.02, count),
        }[self.plan.fleet.lag_shape]()
        if count:
            effects = effect if isinstance(effect, int) else effect[fires]
            self.add("rule", time[fires] + link.lag_s * spread, effects, rows[fires])

    def add_repeats(self) -> None:
        events = self.so_far()
        rows = np.flatnonzero(self.plan.flap_gap_s[events.item])
        burst, nth = expand(self.random.geometric(1 / (1 + self.plan.fleet.flap_repeats), len(rows)) - 1)
        parent = rows[burst]
        gaps = self.plan.flap_gap_s[events.item[parent]] * self.random.uniform(0.5, 1.5, len(parent))
        elapsed = np.cumsum(gaps)
        since_start = elapsed - (elapsed - gaps)[np.arange(len(nth)) - nth]
        self.add("repeat", events.time[parent] + since_start, events.item[parent], parent)

    def table(self, first_row: int) -> pa.Table:
        plan, events = self.plan, self.so_far()
        order = np.argsort(events.time)[: np.count_nonzero(events.time < self.end)]
        row = np.full(len(events.time) + 1, -1)  # the spare last place answers for the parent -1
        row[order] = first_row + np.arange(len(order))
        host, kind = np.divmod(events.item[order], len(plan.kinds))
        clock_us = round(plan.fleet.clock_s * 1e6)
        severity = np.array([SEVERITY_OF.get(name, "warning") for name in plan.kinds])
        return pa.table(
            {
                "time": pa.array(
                    (events.time[order] * 1e6).astype(np.int64) // clock_us * clock_us,
                    pa.timestamp("us", "UTC"),
                ),
                "host": pa.array(plan.hosts).take(host),
                "event": pa.array(plan.kinds).take(kind),
                "severity": pa.array(severity).take(kind),
                "origin": pa.array(ORIGINS).take(events.origin[order]),
                "parent": row[events.parent[order]],
                "storm": events.storm[order],
            }
        )


def _rows_by_item(items: Integers, wanted: set[int]) -> dict[int, Integers]:
    ordered = sorted(wanted)
    rows = np.flatnonzero(np.isin(items, ordered))
    rows = rows[np.argsort(items[rows], kind="stable")]
    edges = [*np.searchsorted(items[rows], ordered), len(rows)]
    return {
        item: rows[first:past] for item, (first, past) in zip(ordered, itertools.pairwise(edges), strict=True)
    }
