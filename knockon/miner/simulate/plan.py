"""What is planted in a fleet: its items, rules, cron jobs, storms and topology."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from typing import NamedTuple

import numpy as np

from knockon.core.errors import InputError
from knockon.core.events import Item
from knockon.core.rules import Lifetime, Reach, Rule, RuleSet, Schedule, Storm
from knockon.core.times import DAY_S
from knockon.engine.arrays import Floats, Integers
from knockon.miner.simulate.fleet import Fleet

KINDS = ("cpu_high", "io_wait", "mem_low", "net_drop", "http_5xx", "slow_query", "queue_full", "disk_full",
         "gc_pause", "conn_reset")  # fmt: skip
CRON_KIND = "job_done"
ROLES = ("web", "db", "app", "cache", "queue")
NEIGHBOUR_DAMPING = 0.2  # a neighbour is hit this much less often than the cause's own host

# Each shape's links, as (causes, effect) over its own few nodes.
SINGLE = (((0,), 1),)
CHAIN = (((0,), 1), ((1,), 2))
FORK = (((0,), 1), ((0,), 2))
JOIN = (((0,), 2), ((1,), 2))
CONJUNCTION = (((0, 1), 2),)


@dataclass(frozen=True)
class Link:
    """A planted rule between items or, in a fleet by kind, between kinds."""

    causes: tuple[int, ...]
    effect: int
    confidence: float
    lag_s: float
    first: float
    last: float
    reaches_neighbours: bool = False


class CronJob(NamedTuple):
    item: int
    period_s: float
    phase_s: float


@dataclass(frozen=True)
class Plan:
    """Item number `host * len(kinds) + kind`; the last kind is the cron jobs'."""

    fleet: Fleet
    hosts: list[str]
    kinds: list[str]
    rate_per_day: Floats
    flap_gap_s: Floats  # 0 for an item that does not flap
    links: list[Link]
    jobs: list[CronJob]
    storms: list[Integers]
    topology: list[tuple[int, int]]

    @cached_property
    def neighbours(self) -> Integers:
        """A row for each host and each of its neighbours, in order."""
        pairs = np.array(self.topology, np.int64).reshape(-1, 2)
        return np.unique(np.concatenate([pairs, pairs[:, ::-1]]), axis=0)

    def item(self, number: int) -> Item:
        host, kind = divmod(number, len(self.kinds))
        return Item(host=self.hosts[host], event=self.kinds[kind])

    def truth(self) -> RuleSet:
        return RuleSet(
            by=self.fleet.by,
            rules=[self._rule(link) for link in self.links],
            schedules=[
                Schedule(
                    host=self.item(job.item).host, event=CRON_KIND, period_s=job.period_s, phase_s=job.phase_s
                )
                for job in self.jobs
            ],
            storms=[Storm(items=tuple(map(self.item, members))) for members in self.storms],
            topology=[(self.hosts[one], self.hosts[other]) for one, other in self.topology],
        )

    def _rule(self, link: Link) -> Rule:
        by_kind = self.fleet.by == "event"
        *causes, effect = (
            Item(event=self.kinds[node]) if by_kind else self.item(node)
            for node in (*link.causes, link.effect)
        )
        confidence = round(link.confidence, 3)
        return Rule(
            antecedent=tuple(causes),
            consequent=effect,
            confidence=confidence,
            lifetime=Lifetime(*(datetime.fromtimestamp(int(at), UTC) for at in (link.first, link.last))),
            reach=Reach(confidence, confidence * NEIGHBOUR_DAMPING * link.reaches_neighbours)
            if by_kind
            else None,
        )


def plan_fleet(fleet: Fleet) -> Plan:
    """Choose at random what is planted in the fleet."""
    random = np.random.default_rng(fleet.seed)
    kinds = [*KINDS, *(f"alarm_{number}" for number in range(len(KINDS), fleet.kinds))][: fleet.kinds]
    kinds.append(CRON_KIND)
    items = np.arange(fleet.hosts * len(kinds)).reshape(fleet.hosts, len(kinds))
    rates = fleet.rate_per_day * random.lognormal(0, fleet.rate_spread, items.shape)
    rates[:, -1] = 0
    rates = rates.ravel()
    if fleet.by == "event":
        links = list(_links_between_kinds(fleet, random))
    else:
        links = list(_links_between_items(fleet, random.permutation(items[:, :-1].ravel()).tolist(), random))
        for link in links:
            # A cause must start often enough, while its rule holds, for anyone to see the rule.
            least = min(20 * DAY_S / (link.last - link.first), 5 * fleet.rate_per_day)
            rates[list(link.causes)] = np.maximum(rates[list(link.causes)], least)
    flaps = (random.random(items.size) < fleet.flapping_share) & (rates > 0)
    return Plan(
        fleet=fleet,
        hosts=[f"{ROLES[host % len(ROLES)]}{host // len(ROLES) + 1}" for host in range(fleet.hosts)],
        kinds=kinds,
        rate_per_day=rates,
        flap_gap_s=random.uniform(*fleet.flap_gap_s, items.size) * flaps,
        links=links,
        jobs=[
            _cron_job(fleet, int(item), random)
            for item in _some(items[:, -1], min(fleet.cron_per_host, 1), random)
        ],
        storms=[
            _some(items[:, random.integers(fleet.kinds)], fleet.storm_host_share, random)
            for _ in range(fleet.storms)
        ],
        topology=[(int(random.integers(max(0, host - 5), host)), host) for host in range(1, fleet.hosts)]
        if fleet.by == "event"
        else [],
    )


def _some(items: Integers, share: float, random: np.random.Generator) -> Integers:
    return np.sort(random.choice(items, round(share * len(items)), replace=False))


def _cron_job(fleet: Fleet, item: int, random: np.random.Generator) -> CronJob:
    period = float(fleet.cron_periods_s[random.integers(len(fleet.cron_periods_s))])
    # People like round times, which makes unrelated jobs run together.
    phases = [0, 0, 60, 300, int(random.integers(int(period)))]
    return CronJob(item, period, phases[random.integers(len(phases))] % period)


def _links_between_items(fleet: Fleet, unused: list[int], random: np.random.Generator) -> Iterator[Link]:
    wanted = round(0.4 * fleet.hosts) if fleet.rules is None else fleet.rules
    if 3 * wanted > len(unused):
        raise InputError(f"{fleet.hosts} hosts have room for {len(unused) // 3} rules, not {wanted}")
    while wanted > 0:
        shapes = [SINGLE, CHAIN, FORK, JOIN]
        shape = CONJUNCTION if random.random() < fleet.conjunction_share else shapes[random.integers(4)]
        nodes = [unused.pop() for _ in range(3)]
        lifetime = _lifetime(fleet, shape is SINGLE and random.random() < 4 * fleet.short_lived_share, random)
        for causes, effect in shape[:wanted]:
            causing = tuple(nodes[cause] for cause in causes)
            yield Link(causing, nodes[effect], *_strength_and_lag(fleet, random), *lifetime)
            wanted -= 1


def _links_between_kinds(fleet: Fleet, random: np.random.Generator) -> Iterator[Link]:
    order = random.permutation(fleet.kinds).tolist()
    pairs = [(cause, effect) for place, cause in enumerate(order) for effect in order[place + 1 :]]
    wanted = fleet.kinds if fleet.rules is None else fleet.rules
    if wanted > len(pairs):
        raise InputError(f"{fleet.kinds} kinds have room for {len(pairs)} rules, not {wanted}")
    for chosen in random.choice(len(pairs), wanted, replace=False):
        cause, effect = pairs[chosen]
        confidence, lag = _strength_and_lag(fleet, random)
        lifetime = _lifetime(fleet, random.random() < fleet.short_lived_share, random)
        yield Link((cause,), effect, confidence / 2, lag, *lifetime, bool(random.integers(2)))


def _strength_and_lag(fleet: Fleet, random: np.random.Generator) -> tuple[float, float]:
    return random.uniform(*fleet.confidence), float(np.exp(random.uniform(*np.log(fleet.lag_s))))


def _lifetime(fleet: Fleet, short: bool, random: np.random.Generator) -> tuple[float, float]:
    whole = fleet.days * DAY_S
    length = whole / 7 if short else whole
    first = fleet.start + random.uniform(0, whole - length)
    return first, first + length
