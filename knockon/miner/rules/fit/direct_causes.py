"""The direct causes of one effect."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from knockon.miner.rules.background.timeline import Timeline
from knockon.miner.rules.fit.conjunctions import conjunctions
from knockon.miner.rules.fit.curves import Antecedent, Curve, Effect, steps_between, weigh
from knockon.miner.rules.fit.mixture import Component, Share, select
from knockon.miner.rules.parameters import SECOND

REPEAT_WINDOWS = 2  # how long an episode makes another of the same item likelier
NEARNESS = 0.1  # nats for each factor of e in the lag: of suspects that explain alike, the latest stays


class Cause(NamedTuple):
    curve: Curve
    share: Share
    by_the_clock: bool = False  # both keep a schedule, so they may be two jobs


def direct_causes(effect: Effect, suspects: Sequence[Antecedent], timeline: Timeline) -> list[Cause]:
    """The suspects that explain what the background, the effect's own repeats and each other do not."""
    if len(effect.unexplained) < timeline.parameters.min_count:
        return []
    curves = [curve for suspect in suspects if (curve := weigh(suspect, effect, timeline))]
    if not curves:
        return []
    curves += conjunctions(curves, suspects, effect, timeline)
    sources = [
        curve.steps.source(curve.price + NEARNESS * math.log1p(curve.least / SECOND)) for curve in curves
    ]
    shares = select([*sources, *_by_itself(effect, timeline)], len(effect.unexplained))
    return [Cause(curve, share) for curve, share in zip(curves, shares, strict=False) if share]


def _by_itself(effect: Effect, timeline: Timeline) -> list[Component]:
    starts = effect.unexplained
    sources = [
        Component(np.array([len(starts)]), np.arange(len(starts)), densities, 0, np.zeros(1))
        for densities in timeline.backgrounds(starts)
    ]
    repeats = steps_between(effect.episodes, effect, 1, REPEAT_WINDOWS * timeline.parameters.window)
    return [*sources, repeats.source(0)]
