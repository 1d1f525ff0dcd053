"""Episodes in the groups that a rule's `same` labels make, with the groups' histories laid end to end.

On that timeline no lag reaches from one group into the next, so a rule with `same` is weighed and fitted
just like a rule between two series.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from knockon.core.errors import InputError
from knockon.engine.arrays import Flags, Floats, Integers, bounds_of, expand
from knockon.miner.rules.background.timeline import Timeline
from knockon.miner.rules.levels.pool import Pool
from knockon.miner.rules.lists import order_by
from knockon.miner.rules.parameters import HOUR, MINUTE, Times
from knockon.miner.rules.summarise.catalog import HOST, MISSING, Catalog, ItemSelector

MAX_NEIGHBOUR_STARTS = 200_000_000  # each episode counts once for each neighbour of its host
COPIES_AT_ONCE = 1 << 20
LAYOUTS_KEPT = 64
LIFETIME_MARGIN = 3 * HOUR  # a host is taken to exist this long before its first event and after its last

Same = tuple[int, ...]  # labels, in order


class Level(NamedTuple):
    """A rule in codes: its two items, and the labels that they must share."""

    cause: ItemSelector
    effect: ItemSelector
    same: Same = ()
    on_neighbours: bool = False  # the effect is on a neighbour of the cause's host


class GroupedEpisodes(NamedTuple):
    """An item's episodes, by group and then by time."""

    rows: Integers  # in the pool
    groups: Integers
    times: Times  # on the timeline of the groups

    def where(self, kept: Flags) -> "GroupedEpisodes":
        return GroupedEpisodes(self.rows[kept], self.groups[kept], self.times[kept])

    def folded(self, gap: int) -> "GroupedEpisodes":
        """Without repeats: ten pods that fail together are one episode of their service."""
        return self.where(np.diff(self.times, prepend=self.times[:1] - gap - 1) > gap)


@dataclass(frozen=True)
class GroupTimeline(Timeline):
    """The histories of all the groups, end to end."""

    durations: Floats = field(default_factory=lambda: np.zeros(1))  # how long each group existed

    @cached_property
    def length(self) -> int:
        """Of one group's history, with room enough after it that no lag reaches the next."""
        return self.activity.last - self.activity.first + 4 * max(self.parameters.window, LIFETIME_MARGIN)

    @property
    def duration(self) -> int:
        return self.activity.duration * len(self.durations)

    def clock(self, times: Times) -> Times:
        return times % self.length + self.activity.first

    def pair_rate(self, causes: Times, effects: Times) -> float:
        if len(self.durations) == 1:
            return super().pair_rate(causes, effects)
        openings = np.arange(len(self.durations) + 1) * self.length
        if min(len(causes), len(effects)) < len(openings):
            fewer, more = sorted((causes, effects), key=len)
            groups = fewer // self.length
            pairs = more.searchsorted(openings[groups + 1]) - more.searchsorted(openings[groups])
        else:
            groups = np.arange(len(self.durations))
            pairs = np.diff(causes.searchsorted(openings)) * np.diff(effects.searchsorted(openings))
        return max(float((pairs / self.durations[groups]).sum()), 1 / self.activity.duration)

    def place(self, clock: Times, groups: Integers) -> Times:
        """The inverse of `clock`."""
        return clock - self.activity.first + groups * self.length


class SearchContext(NamedTuple):
    """What every worker knows of the run."""

    catalog: Catalog
    timeline: GroupTimeline
    links: Integers  # a row for each host and neighbour, in order
    never_effects: Flags  # for each series: it is a change, or keeps a schedule


class GroupedPool:
    """Lays items out in groups, and remembers the latest layouts."""

    def __init__(self, pool: Pool, context: SearchContext) -> None:
        self.pool = pool
        self.catalog, self.timeline, self.links, self.never_effects = context
        self.groups_of = lru_cache(LAYOUTS_KEPT)(self._groups_of)
        self.timeline_of = lru_cache(LAYOUTS_KEPT)(self._timeline_of)
        self.causes = lru_cache(LAYOUTS_KEPT)(self._causes)
        self.effects = lru_cache(LAYOUTS_KEPT)(self._effects)
        self._rows = lru_cache(LAYOUTS_KEPT)(lambda selector: pool.rows_of(self.catalog.select(selector)))

    def _groups_of(self, same: Same) -> tuple[Integers, int]:
        """Each series' group, or MISSING if it lacks one of the labels; and the number of groups."""
        if not same:
            return np.zeros(len(self.catalog.keys), np.int64), 1
        values = self.catalog.values[same[-1]].astype(np.int64)
        count = len(self.catalog.value_names[same[-1]])
        if len(same) == 1:
            return values, count
        outer = self.groups_of(same[:-1])[0]
        present, groups = (outer != MISSING) & (values != MISSING), np.full(len(values), MISSING)
        coded = pc.dictionary_encode(pa.array((outer * count + values)[present]))
        groups[present] = coded.indices.to_numpy()
        return groups, max(1, len(coded.dictionary))

    def _timeline_of(self, same: Same) -> GroupTimeline:
        """A group exists from its first host to its last: in a pod's short life, alerts meet by chance."""
        (groups, count), activity = self.groups_of(same), self.timeline.activity
        first, last = np.full(count + 1, activity.last), np.full(count + 1, activity.first)
        np.minimum.at(first, groups, self.lifetimes[0][self.catalog.values[HOST]])
        np.maximum.at(last, groups, self.lifetimes[1][self.catalog.values[HOST]])
        return replace(
            self.timeline, durations=np.clip(last - first, MINUTE, activity.duration)[:-1].astype(np.float64)
        )

    def _causes(self, selector: ItemSelector, same: Same) -> GroupedEpisodes:
        """The item's episodes, except those that lack one of the labels."""
        rows = self._rows(selector)
        groups = self.groups_of(same)[0][self.pool.series[rows]]
        if same:
            order = order_by(groups - MISSING)[np.count_nonzero(groups == MISSING) :]
            groups, rows = groups[order], rows[order]
        return GroupedEpisodes(rows, groups, self.timeline.place(self.pool.times[rows], groups))

    def _effects(self, selector: ItemSelector, same: Same) -> GroupedEpisodes:
        """Those of the item's episodes that a rule may explain."""
        laid = self.causes(selector, same)
        barred = self.never_effects[self.pool.series[laid.rows]]
        return laid.where(~barred) if barred.any() else laid

    def targets(self, causes: Times, effect: ItemSelector, same: Same) -> int:
        """How many series of the effect the causes could land on, in all. Each has at least one."""
        codes = self.catalog.select(effect)
        groups = self.groups_of(same)[0][codes]
        born, died = (
            np.sort(self.timeline.place(ends[self.catalog.values[HOST, codes]], groups)[groups != MISSING])
            for ends in self.lifetimes
        )
        return int(np.maximum(born.searchsorted(causes, "right") - died.searchsorted(causes), 1).sum())

    @cached_property
    def lifetimes(self) -> tuple[Times, Times]:
        """From when to when each host existed."""
        activity = self.timeline.activity
        born = np.maximum(self.catalog.born - LIFETIME_MARGIN, activity.first)
        return born, np.minimum(self.catalog.died + LIFETIME_MARGIN, activity.last)

    def to_neighbours(self, times: Times) -> Iterator[tuple[Times, Integers]]:
        """In batches, a copy of each time on each neighbour of its host, and its original's place."""
        degrees = np.bincount(self.links[:, 0], minlength=len(self.catalog.value_names[HOST]))
        first_link, step = bounds_of(degrees), max(1, COPIES_AT_ONCE // max(1, degrees.max()))
        for start in range(0, len(times), step):
            host, clock = np.divmod(times[start : start + step], self.timeline.length)
            original, nth = expand(degrees[host])
            neighbour = self.links[first_link[host][original] + nth, 1]
            yield clock[original] + neighbour * self.timeline.length, start + original

    def on_neighbours(self, times: Times) -> Times:
        """All the copies of `to_neighbours`, in order."""
        copies = np.concatenate([times[:0], *(batch for batch, _ in self.to_neighbours(times))])
        copies.sort()
        return copies


def host_links(catalog: Catalog, topology: Sequence[tuple[str, str]]) -> Integers:
    """The pairs of the topology that name two hosts with events, as codes, both ways round and in order."""
    names = pa.array([name for pair in topology for name in pair], pa.string())
    links = pc.index_in(names, catalog.value_names[HOST]).fill_null(MISSING).to_numpy().reshape(-1, 2)
    links = links[(links != MISSING).all(axis=1) & (links[:, 0] != links[:, 1])].astype(np.int64)
    both_ways: Integers = np.unique(np.concatenate([links, links[:, ::-1]]), axis=0)
    if np.bincount(catalog.values[HOST], catalog.episodes)[both_ways[:, 0]].sum() > MAX_NEIGHBOUR_STARTS:
        raise InputError(
            f"the events times their hosts' neighbours pass {MAX_NEIGHBOUR_STARTS:,}: "
            "mine a shorter time with --since, or give fewer neighbours"
        )
    return both_ways
