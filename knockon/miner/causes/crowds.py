"""Storms too small to show in the fleet's activity, seen among one effect's own suspects."""

import math
from collections.abc import Sequence

import numpy as np

from knockon.miner.causes.bursts import Intervals, find_bursts, padded, united, whole_ticks
from knockon.miner.causes.lags import first_lags
from knockon.miner.causes.search import Flags, Times
from knockon.miner.causes.timeline import Timeline

CROWD = 4  # different items
EARLY = 0.15  # of a burst's starts, by which its leader has started
LEADER_EVIDENCE = 7.0  # nats


def storms_around(
    effect: Times, suspects: Sequence[Times], surges: Intervals, timeline: Timeline
) -> Intervals:
    """The surges, and the bursts among these items, except those that one of the suspects sets off."""
    if len(suspects) + 1 < CROWD:
        return surges
    members = [effect, *suspects]
    times = np.concatenate(members)
    order = np.argsort(times, kind="stable")
    times, who = times[order], np.repeat(np.arange(len(members)), list(map(len, members)))[order]
    spans = whole_ticks(timeline.search.window // np.array([8, 3, 1]), timeline.activity.tick)
    bursts = find_bursts(times, who, spans, len(times) / timeline.duration, CROWD, math.log(len(times)) - 2)
    if len(bursts) < 2:
        return surges
    led = np.zeros(len(bursts), np.bool_)
    firsts, pasts = np.searchsorted(times, bursts[:, 0]), np.searchsorted(times, bursts[:, 1], "right")
    early = times[firsts + (EARLY * (pasts - firsts)).astype(np.int64)]
    # On a coarse clock half of a burst can share its first tick, and none of those leads.
    early -= early == times[(firsts + pasts) // 2]
    for suspect in suspects:
        led |= _led_by(suspect, early, timeline)
    cascades = bursts[led]
    begun, over = (
        np.searchsorted(cascades[:, 0], surges[:, 1], "right"),
        np.searchsorted(cascades[:, 1], surges[:, 0]),
    )
    return united(np.concatenate([surges[begun == over], padded(bursts[~led])]))


def _led_by(suspect: Times, early: Times, timeline: Timeline) -> Flags:
    """The bursts that the suspect opened, if it opened more than an ordinary member would."""
    window = timeline.search.window
    opened = first_lags(early - window, suspect, 0, window) >= 0
    chance = 1 - (1 - EARLY) * math.exp(-len(suspect) * window / timeline.duration)
    hits, share = int(opened.sum()), float(opened.mean())
    if share <= chance:
        return np.zeros(len(early), np.bool_)
    evidence = hits * math.log(share / chance)
    if share < 1:
        evidence += (len(early) - hits) * math.log((1 - share) / (1 - chance))
    return opened & (evidence > LEADER_EVIDENCE)
