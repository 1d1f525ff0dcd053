"""Pairs of items that bring an effect together, and hardly alone."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from knockon.miner.causes.curves import Curve, Effect, Suspect, weigh
from knockon.miner.causes.lags import binomial_contrast, first_lags
from knockon.miner.causes.search import Flags, Times
from knockon.miner.causes.timeline import Timeline

MAX_PARTS = 5  # of an effect's suspects, the strongest are tried in pairs
TOGETHER_RATIO = 3.0  # how many times the confidence of either part alone
TOGETHER_EVIDENCE = 6.0  # nats


def conjunctions(
    curves: Sequence[Curve], episodes: Mapping[int, Times], effect: Effect, timeline: Timeline
) -> Iterator[Curve]:
    strongest = sorted(
        (curve for curve in curves if not curve.suspect.from_neighbours), key=lambda curve: -curve.gain
    )
    window = timeline.search.window
    for codes in combinations(sorted(curve.suspect.codes[0] for curve in strongest[:MAX_PARTS]), 2):
        one, other = (episodes[code] for code in codes)
        both = np.union1d(one[_preceded(one, other, window)], other[_preceded(other, one, window)])
        if len(both) < timeline.search.min_count:
            continue
        together = _followed(both, effect, window)
        alone = (_alone(one, other, window), _alone(other, one, window))
        if all(_beats(together, _followed(times, effect, window), effect, timeline) for times in alone) and (
            curve := weigh(Suspect(codes, both), effect, timeline)
        ):
            yield replace(curve, price=curve.price + math.log(MAX_PARTS**2))


def _preceded(times: Times, others: Times, window: int) -> Flags:
    return np.searchsorted(others, times, "right") > np.searchsorted(others, times - window)


def _alone(times: Times, others: Times, window: int) -> Times:
    return times[first_lags(times - window, others, 0, 2 * window) < 0]


def _followed(times: Times, effect: Effect, window: int) -> tuple[int, int]:
    return int(np.count_nonzero(first_lags(times, effect.unexplained, 0, window) >= 0)), len(times)


def _beats(together: tuple[int, int], alone: tuple[int, int], effect: Effect, timeline: Timeline) -> bool:
    if not alone[1]:
        return False
    chance = 1 - math.exp(-len(effect.unexplained) * timeline.search.window / timeline.duration)
    joint, single = (hits / tries for hits, tries in (together, alone))
    return (
        joint > single
        and joint - chance > TOGETHER_RATIO * (single - chance)
        and binomial_contrast(*together, *alone) > TOGETHER_EVIDENCE
    )
