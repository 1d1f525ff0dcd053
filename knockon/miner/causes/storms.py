"""Group the items that join the same outbreaks into storms."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

import numpy as np

from knockon.core.rules import Storm
from knockon.miner.causes.bursts import united
from knockon.miner.causes.census import Census
from knockon.miner.causes.crowds import CROWD
from knockon.miner.causes.findings import StormMember, moment
from knockon.miner.causes.search import MINUTE, SECOND

LATEST_TIMES = 20
BUCKET = 2 * MINUTE  # starts in the same or the next bucket are in the same outbreak


@dataclass
class _Group:
    members: list[StormMember] = field(default_factory=list)
    buckets: set[int] = field(default_factory=set)  # one for each outbreak joined
    covered: set[int] = field(default_factory=set)


def group_storms(members: list[StormMember], census: Census) -> list[Storm]:
    groups = [_alone(member) for member in sorted(members, key=lambda member: member.code)]
    # The second pass joins the groups that grew from different outbreaks of one storm.
    groups = _merged(_merged(groups))
    storms = [storm for group in groups if len(group.members) >= CROWD and (storm := _storm(group, census))]
    return sorted(storms, key=lambda storm: (-len(storm.items), str(storm.items[0])))


def _alone(member: StormMember) -> _Group:
    covered = {
        bucket for first, last in (member.outbreaks // BUCKET).tolist() for bucket in range(first, last + 1)
    }
    return _Group([member], set((member.times // BUCKET).tolist()), covered)


def _merged(groups: list[_Group]) -> list[_Group]:
    """Each group, the largest first, joins the one that covers most of its starts, if that is over half."""
    merged: list[_Group] = []
    covering: dict[int, set[int]] = defaultdict(set)
    for group in sorted(groups, key=lambda group: (-len(group.members), -len(group.buckets))):
        votes = Counter(number for bucket in group.buckets for number in covering[bucket])
        number = min(votes, key=lambda each: (-votes[each], each), default=-1)
        if 2 * votes[number] <= len(group.buckets):
            number = len(merged)
            merged.append(_Group())
        merged[number].members += group.members
        merged[number].buckets |= group.buckets
        for bucket in group.covered - merged[number].covered:
            covering[bucket].add(number)
        merged[number].covered |= group.covered
    return merged


def _storm(group: _Group, census: Census) -> Storm | None:
    outbreaks = united(np.concatenate([member.outbreaks for member in group.members]))
    times = np.sort(np.concatenate([member.times for member in group.members]))
    firsts, pasts = np.searchsorted(times, outbreaks[:, 0]), np.searchsorted(times, outbreaks[:, 1], "right")
    # A few members may also have been caught in another storm's outbreak.
    real = pasts - firsts >= max(CROWD - 1, (pasts - firsts).max() / 5)
    if real.sum() < 2:
        return None
    firsts, pasts = firsts[real], pasts[real]
    return Storm(
        items=tuple(sorted((census.item(member.code) for member in group.members), key=str)),
        count=len(firsts),
        span_s=round(float(np.median(times[pasts - 1] - times[firsts]))) / SECOND,
        times=tuple(map(moment, times[firsts[-LATEST_TIMES:]].tolist())),
    )
