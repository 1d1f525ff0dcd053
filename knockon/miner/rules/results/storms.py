"""Group the outbreaks that the same items join into storms."""

import math
from collections import Counter, defaultdict
from typing import NamedTuple

import numpy as np

from knockon.core.rules import Storm
from knockon.miner.rules.background.bursts import united
from knockon.miner.rules.background.local_storms import MIN_STORM_SERIES
from knockon.miner.rules.parameters import SECOND, moment
from knockon.miner.rules.results.findings import StormMember
from knockon.miner.rules.summarise.catalog import Catalog

LATEST_TIMES = 20
LEAST_STARTS = 30  # members times outbreaks
CLOSE_LIKENESS = 0.5  # the cosine between an outbreak's members and a storm's, from which it is that storm's
LOOSE_LIKENESS = 0.2  # the same, for storms that take other members each time
REGULAR = 0.4  # a member joins at least this share of the outbreaks that the usual member joins


class _Outbreak(NamedTuple):
    first: int
    last: int
    codes: list[int]


def group_storms(members: list[StormMember], catalog: Catalog) -> list[Storm]:
    """The storms, largest first."""
    if not members:
        return []
    outbreaks = _outbreaks(members)
    clusters = _cluster(outbreaks, CLOSE_LIKENESS)
    if 4 * sum(len(alike) for alike in clusters if len(alike) < 3) > len(outbreaks):
        clusters = _cluster(outbreaks, LOOSE_LIKENESS)
    storms = [storm for alike in clusters if (storm := _storm(alike, catalog))]
    return sorted(storms, key=lambda storm: (-len(storm.items), storm.times))


def _outbreaks(members: list[StormMember]) -> list[_Outbreak]:
    intervals = united(np.concatenate([member.outbreaks for member in members]))
    times = np.concatenate([member.times for member in members])
    codes = np.repeat([member.code for member in members], [len(member.times) for member in members])
    order = np.argsort(times)
    times, codes = times[order], codes[order]
    firsts = np.searchsorted(times, intervals[:, 0]).tolist()
    outbreaks = (
        _Outbreak(int(times[first]), int(times[past - 1]), np.unique(codes[first:past]).tolist())
        for first, past in zip(firsts, [*firsts[1:], len(times)], strict=True)
    )
    return [outbreak for outbreak in outbreaks if len(outbreak.codes) >= MIN_STORM_SERIES - 1]


def _cluster(outbreaks: list[_Outbreak], least_likeness: float) -> list[list[_Outbreak]]:
    """Those of the usual size go first: a large one may be two storms at once, and a small one a fragment."""
    usual = np.median([len(outbreak.codes) for outbreak in outbreaks] or [1])
    clusters: list[list[_Outbreak]] = []
    squares: list[int] = []  # each cluster's sum of its members' squared attendances
    attendance: dict[int, Counter[int]] = defaultdict(Counter)  # by code, then by cluster
    for outbreak in sorted(outbreaks, key=lambda each: abs(math.log(len(each.codes) / usual))):
        shared: dict[int, int] = defaultdict(int)
        for code in outbreak.codes:
            for number, count in attendance[code].items():
                shared[number] += count
        likeness, number = max(
            (
                (count / math.sqrt(squares[number] * len(outbreak.codes)), number)
                for number, count in shared.items()
            ),
            default=(0, 0),
        )
        if likeness < least_likeness:
            number = len(clusters)
            clusters.append([])
            squares.append(0)
        clusters[number].append(outbreak)
        squares[number] += 2 * shared[number] + len(outbreak.codes)
        for code in outbreak.codes:
            attendance[code][number] += 1
    return clusters


def _storm(outbreaks: list[_Outbreak], catalog: Catalog) -> Storm | None:
    codes, joined = np.unique(np.concatenate([outbreak.codes for outbreak in outbreaks]), return_counts=True)
    codes = codes[joined >= max(2, REGULAR * np.median(np.repeat(joined, joined)))]
    if len(codes) < MIN_STORM_SERIES or len(codes) * len(outbreaks) < LEAST_STARTS:
        return None
    return Storm(
        items=tuple(sorted(map(catalog.item, codes.tolist()), key=str)),
        count=len(outbreaks),
        span_s=round(float(np.median([last - first for first, last, _ in outbreaks]))) / SECOND,
        times=tuple(map(moment, sorted(outbreak.first for outbreak in outbreaks)[-LATEST_TIMES:])),
    )
