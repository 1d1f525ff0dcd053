"""Play an estate's deploys, faults and noise out into the alerts that Prometheus would fire."""

import json
import math
from collections.abc import Iterator
from random import Random
from typing import NamedTuple

import pyarrow as pa

from knockon.core.events import Event, Series
from knockon.core.rules import RuleSet
from knockon.core.times import DAY_S
from knockon.miner.simulate.estate.faults import (
    ALERTING_RULES,
    DEPLOY,
    HELD_OUT_FAULTS,
    USUAL_FAULTS,
    Cascade,
    Condition,
    planted_rules,
)
from knockon.miner.simulate.estate.inventory import CLUSTERS, Estate, EstateParts
from knockon.miner.simulate.estate.noise import noise
from knockon.sources.shapes import to_times

NO_OUTAGE = -1

_EVALUATE_EVERY_S = 15
_OUTAGE_S = (1200, 3600)


class Outage(NamedTuple):
    start: float
    end: float
    cause: str  # the name of a node, a machine, a service or a pod
    kind: str


class EstateHistory(NamedTuple):
    events: list[Event]  # in order of time; each but a deploy has its end
    outage_of: list[int]  # for each event, an index into `outages`, or NO_OUTAGE
    parent_of: list[int]  # for each event, the index of the one that brought it about, or -1
    outages: list[Outage]
    topology: list[tuple[str, str]]  # a thing, and what it depends on
    truth: RuleSet

    def table(self) -> pa.Table:
        """A row for each event. Its labels are one JSON object, which suits CSV and Parquet alike."""
        events = self.events
        return pa.table(
            {
                "time": to_times([event.time for event in events]),
                "onset": to_times([event.began for event in events]),
                "end": to_times([event.end for event in events]),
                **{
                    name: [getattr(event, name) for event in events] for name in ("host", "event", "severity")
                },
                "labels": [json.dumps(event.labels) for event in events],
                "outage": self.outage_of,
                "parent": self.parent_of,
            }
        )


class _Spell(NamedTuple):
    condition: Condition
    end: float
    outage: int = NO_OUTAGE


def simulate_estate(estate: Estate) -> EstateHistory:
    """An estate's alerts, with the outages and the rules behind them."""
    random = Random(estate.seed)
    inventory = EstateParts(estate, random)
    spells: list[_Spell] = []
    outages: list[Outage] = []
    # Deploys and faults take turns in order of time, since each may replace the pods that the next finds.
    deploys = [(time, "") for time in _times(estate, random, estate.deploys_per_day)]
    for time, kind in sorted([*deploys, *_faults(estate, random)]):
        if not kind:
            cluster, service = random.choice(CLUSTERS), random.choice(inventory.services)
            inventory.roll_out(cluster, service, time)
            spells.append(_Spell(Condition(time, DEPLOY, inventory.service(cluster, service)), time))
            continue
        cascade, end = Cascade(inventory, random, time), time + random.uniform(*_OUTAGE_S)
        cause = (USUAL_FAULTS | HELD_OUT_FAULTS)[kind](cascade)
        spells += (_Spell(each, end + random.uniform(0, 120), len(outages)) for each in cascade.conditions)
        outages.append(Outage(time, end + 120 + _EVALUATE_EVERY_S, cause, kind))
    for time in _times(estate, random, estate.noise_per_day):
        flaps = random.random() < estate.flapping_share
        spells += (_Spell(*each) for each in noise(inventory, random, time, flaps))
    fired = sorted(_fire(spells), key=lambda pair: pair[0].time)
    index = {id(spell.condition): at for at, (_, spell) in enumerate(fired)}
    return EstateHistory(
        events=[event for event, _ in fired],
        outage_of=[spell.outage for _, spell in fired],
        parent_of=[index.get(id(spell.condition.parent), -1) for _, spell in fired],
        outages=outages,
        topology=inventory.topology(),
        truth=RuleSet(rules=list(planted_rules(inventory)) if outages else []),
    )


def _times(estate: Estate, random: Random, per_day: float) -> list[float]:
    count = round(per_day * estate.days)
    return sorted(estate.start + random.random() * estate.days * DAY_S for _ in range(count))


def _faults(estate: Estate, random: Random) -> Iterator[tuple[float, str]]:
    """When each fault begins, and its kind. No two in a row are of one kind."""
    last_time, last_kind = None, None
    for time in _times(estate, random, estate.outages_per_day):
        if last_time is not None and random.random() < estate.simultaneous_share:
            time = last_time + random.uniform(0, 120)
        late = time > estate.start + estate.days * DAY_S * 2 / 3
        kinds = HELD_OUT_FAULTS if late and random.random() < estate.held_out_share else USUAL_FAULTS
        last_time, last_kind = time, random.choice([kind for kind in kinds if kind != last_kind])
        yield last_time, last_kind


def _fire(spells: list[_Spell]) -> Iterator[tuple[Event, _Spell]]:
    """A condition fires once it has held for its rule's `for`, unless its series is pending or firing."""
    busy_until: dict[Series, float] = {}
    for spell in sorted(spells, key=lambda spell: spell.condition.onset):
        onset, kind, (host, labels), _ = spell.condition
        severity, hold_minutes = ALERTING_RULES[kind]
        if severity == "change":
            yield Event(round(onset, 3), host, kind, severity, labels=labels), spell
            continue
        onset, end = _next_evaluation(onset), _next_evaluation(spell.end)
        time, series = onset + 60 * hold_minutes, Series.of(host, kind, labels)
        if time < end and onset > busy_until.get(series, -math.inf):
            busy_until[series] = end
            labels = labels | {"severity": severity}
            yield Event(time, host, kind, severity, end, onset=onset, labels=labels), spell


def _next_evaluation(time: float) -> float:
    return float(math.ceil(time / _EVALUATE_EVERY_S) * _EVALUATE_EVERY_S)
