"""Storms too small to show in the fleet's activity, seen among one effect's own candidates."""

import math
from collections.abc import Sequence

import numpy as np

from knockon.engine.arrays import Flags, Integers, expand
from knockon.miner.rules.background.bursts import Intervals, find_bursts, padded, united, whole_ticks
from knockon.miner.rules.background.timeline import Timeline
from knockon.miner.rules.parameters import Times

MIN_STORM_SERIES = 4  # different items
EARLY = 0.15  # of a burst's starts, by which its leader has started
LEADER_EVIDENCE = 7.0  # nats


def storms_around(
    effect: Times, antecedents: Sequence[Times], surges: Intervals, timeline: Timeline
) -> Intervals:
    """The surges, and the bursts among these items, except those that a candidate sets off."""
    if len(antecedents) + 1 < MIN_STORM_SERIES:
        return surges
    members = [effect, *antecedents]
    times = np.concatenate(members)
    order = np.argsort(times, kind="stable")
    times, who = times[order], np.repeat(np.arange(len(members)), list(map(len, members)))[order]
    spans = whole_ticks(timeline.parameters.window // np.array([8, 3, 1]), timeline.activity.tick)
    bursts = find_bursts(
        times, who, spans, len(times) / timeline.duration, MIN_STORM_SERIES, math.log(len(times)) - 2
    )
    if len(bursts) < 2:
        return surges
    led = _led(times, who, bursts, timeline)
    cascades = bursts[led]
    begun, over = (
        np.searchsorted(cascades[:, 0], surges[:, 1], "right"),
        np.searchsorted(cascades[:, 1], surges[:, 0]),
    )
    return united(np.concatenate([surges[begun == over], padded(bursts[~led])]))


def _led(times: Times, who: Integers, bursts: Intervals, timeline: Timeline) -> Flags:
    """The bursts that a candidate opened, if it opened more than a member would and hardly ever came late."""
    window, episodes = timeline.parameters.window, np.bincount(who)
    firsts, pasts = times.searchsorted(bursts[:, 0]), times.searchsorted(bursts[:, 1], "right")
    early = times[firsts + (EARLY * (pasts - firsts)).astype(np.int64)]
    # On a coarse clock half of a burst can share its first tick, and none of those leads.
    early -= early == times[(firsts + pasts) // 2]
    opened = _present(who, times.searchsorted(early - window), times.searchsorted(early, "right"))
    came_late = _present(who, firsts, pasts) & ~opened
    share = np.minimum(opened.sum(axis=1) / len(bursts), 0.999)
    chance = np.minimum(1 - (1 - EARLY) * np.exp(-episodes * window / timeline.duration), 0.999)
    share = np.maximum(share, chance)
    evidence = share * np.log(share / chance) + (1 - share) * np.log((1 - share) / (1 - chance))
    evidence *= len(bursts)
    # In a short cascade, one stray start is enough to make its leader seem late.
    lateness = np.where(evidence > 2 * LEADER_EVIDENCE, 2 * EARLY, EARLY)
    leads = (evidence > LEADER_EVIDENCE) & (came_late.sum(axis=1) <= lateness * opened.sum(axis=1))
    led: Flags = opened[1:][leads[1:]].any(axis=0)  # the effect itself is no leader
    return led


def _present(who: Integers, firsts: Integers, pasts: Integers) -> Flags:
    """A row for each member and a column for each range of `who`."""
    column, nth = expand(pasts - firsts)
    present = np.zeros((who.max() + 1, len(firsts)), np.bool_)
    present[who[firsts[column] + nth], column] = True
    return present
