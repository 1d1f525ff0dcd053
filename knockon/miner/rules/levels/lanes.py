"""Every host's history laid end to end on one timeline, so that a kind is fitted just like a single item."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from knockon.core.errors import InputError
from knockon.engine.arrays import Floats, Integers, bounds_of, expand
from knockon.miner.rules.background.activity import Activity
from knockon.miner.rules.background.timeline import Timeline
from knockon.miner.rules.parameters import HOUR, Keys, Parameters, Times
from knockon.miner.rules.summarise.catalog import Catalog
from knockon.miner.rules.summarise.days import key_of
from knockon.miner.rules.time_lists import find

MAX_NEIGHBOUR_STARTS = 200_000_000  # each episode counts once for each neighbour of its host
COPIES_AT_ONCE = 1 << 20


@dataclass(frozen=True)
class Lanes(Timeline):
    hosts: Keys  # a lane for each, in order
    shares: Floats  # each host's, of all the episodes
    links: Integers  # a row for each lane and neighbour, in order

    @cached_property
    def length(self) -> int:
        """Of one lane, with room enough after it that no lag reaches the next."""
        return self.activity.last - self.activity.first + 4 * max(self.parameters.window, HOUR)

    @property
    def duration(self) -> int:
        return self.activity.duration * len(self.hosts)

    def clock(self, times: Times) -> Times:
        return times % self.length + self.activity.first

    def on_lanes(self, clock: Times, lanes: Integers) -> Times:
        return clock - self.activity.first + lanes * self.length

    def backgrounds(self, starts: Times) -> list[Floats]:
        """Evenly or with the load; on all hosts alike, on the busy ones, or on those prone to this kind."""
        lane = starts // self.length
        prone = (np.bincount(lane)[lane] - 1) / len(starts)
        load, evenly = self.activity.load(self.clock(starts)), 1 / self.activity.duration
        return [
            np.full(len(starts), 1 / self.duration),
            self.shares[lane] * load,
            prone * evenly,
            prone * load,
        ]

    @cached_property
    def degrees(self) -> Integers:
        return np.bincount(self.links[:, 0], minlength=len(self.hosts))

    def to_neighbours(self, times: Times) -> Iterator[tuple[Times, Integers]]:
        """A batch at a time, a copy of each time on each neighbouring lane, and the place of its original."""
        first_link, step = bounds_of(self.degrees), max(1, COPIES_AT_ONCE // max(1, self.degrees.max()))
        for start in range(0, len(times), step):
            lane, clock = np.divmod(times[start : start + step], self.length)
            original, nth = expand(self.degrees[lane])
            neighbour = self.links[first_link[lane][original] + nth, 1]
            yield clock[original] + neighbour * self.length, start + original


def lay_lanes(
    catalog: Catalog, topology: Sequence[tuple[str, str]], parameters: Parameters, activity: Activity
) -> Lanes:
    hosts, lane = np.unique(catalog.hosts, return_inverse=True)
    episodes = np.bincount(lane, catalog.episodes)
    places, known = find(hosts, np.array([key_of(name) for pair in topology for name in pair], np.uint64))
    links = places.reshape(-1, 2)[known.reshape(-1, 2).all(axis=1)]
    if topology and not len(links):
        raise InputError(
            f"no pair in the topology, such as {topology[0][0]!r} and {topology[0][1]!r}, names two hosts "
            f"that have events, such as {catalog.item(0).host!r}"
        )
    links = links[links[:, 0] != links[:, 1]]
    links = np.unique(np.concatenate([links, links[:, ::-1]]), axis=0)
    if episodes[links[:, 0]].sum() > MAX_NEIGHBOUR_STARTS:
        raise InputError(
            f"the events times their hosts' neighbours pass {MAX_NEIGHBOUR_STARTS:,}: "
            "mine a shorter time with --since, or give fewer neighbours"
        )
    pairs = len(np.unique(catalog.kinds)) ** 2 * (2 if len(links) else 1)
    return Lanes(parameters, activity, pairs, hosts, episodes / episodes.sum(), links)
