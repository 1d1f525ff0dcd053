"""Pairs of items that bring an effect together, and hardly alone."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from knockon.miner.rules.background.timeline import Timeline
from knockon.miner.rules.evidence import binomial_contrast, excess
from knockon.miner.rules.fit.curves import Antecedent, Curve, Effect, weigh
from knockon.miner.rules.fit.lags import has_near
from knockon.miner.rules.parameters import Times

ANCHORS = 3  # an effect's strongest antecedents, each of which is tried with the others
PARTNERS = 10
TOGETHER_RATIO = 3.0  # how many times the confidence of either part alone
CLEAR_RATIO = 20.0  # the same, against a part that does bring the effect alone now and then
TOGETHER_EVIDENCE = 3.0  # nats; the mixture asks for far more
ALONE_EVIDENCE = 6.0


def conjunctions(
    curves: Sequence[Curve], antecedents: Sequence[Antecedent], effect: Effect, timeline: Timeline
) -> Iterator[Curve]:
    """The curves of pairs of antecedents that the effect follows far more often than either alone."""
    anchors = sorted(
        (curve for curve in curves if not curve.antecedent.from_neighbours), key=lambda curve: -curve.gain
    )
    partners = [antecedent for antecedent in antecedents if not antecedent.from_neighbours][:PARTNERS]
    window, tried = timeline.parameters.window, set()
    for anchor in anchors[:ANCHORS]:
        tried.add(anchor.antecedent.codes)
        for partner in (partner for partner in partners if partner.codes not in tried):
            one, other = anchor.antecedent.times, partner.times
            both = joint_times(one, other, window)
            if len(both) < timeline.parameters.min_count:
                continue
            alone = (
                times[~has_near(times, rest, window, window)] for times, rest in ((one, other), (other, one))
            )
            if all(_beats(both, times, effect, anchor.most, timeline) for times in alone):
                codes = tuple(sorted(anchor.antecedent.codes + partner.codes))
                if curve := weigh(Antecedent(codes, both), effect, timeline):
                    yield replace(curve, price=curve.price + math.log(ANCHORS * PARTNERS))


def joint_times(one: Times, other: Times, window: int) -> Times:
    """The moments at which both had started within the window."""
    return np.union1d(one[has_near(one, other, window, 0)], other[has_near(other, one, window, 0)])


def _beats(both: Times, alone: Times, effect: Effect, within: int, timeline: Timeline) -> bool:
    if not len(alone):
        return False
    hits, lone_hits = (
        int(np.count_nonzero(has_near(times, effect.unexplained, 0, within))) for times in (both, alone)
    )
    chance = -math.expm1(-timeline.pair_rate(alone, effect.unexplained) * within / len(alone))
    joint, single = hits / len(both), lone_hits / len(alone)
    acts_alone = excess(lone_hits, chance * len(alone)) > ALONE_EVIDENCE
    return (
        joint > single
        and joint - chance > (CLEAR_RATIO if acts_alone else TOGETHER_RATIO) * (single - chance)
        and binomial_contrast(*map(float, (hits, len(both), lone_hits, len(alone)))) > TOGETHER_EVIDENCE
    )
