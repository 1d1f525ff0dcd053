"""The direct causes of one effect."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from knockon.miner.rules.background.timeline import Timeline
from knockon.miner.rules.fit.conjunctions import conjunctions
from knockon.miner.rules.fit.curves import Antecedent, Curve, Effect, steps_between, weigh
from knockon.miner.rules.fit.mixture import Component, Share, background, select
from knockon.miner.rules.parameters import SECOND

REPEAT_WINDOWS = 2  # how long an episode makes another of the same item likelier
NEARNESS = 0.1  # nats for each factor of e in the lag: of antecedents that explain alike, the latest stays


class Cause(NamedTuple):
    """A curve that stayed in the mixture, with its share."""

    curve: Curve
    share: Share
    by_the_clock: bool = False  # both keep a schedule, so they may be two jobs


def direct_causes(effect: Effect, antecedents: Sequence[Antecedent], timeline: Timeline) -> list[Cause]:
    """The antecedents that explain what the background, the effect's own repeats and each other do not."""
    if len(effect.unexplained) < timeline.parameters.min_count:
        return []
    curves = [curve for antecedent in antecedents if (curve := weigh(antecedent, effect, timeline))]
    if not curves:
        return []
    curves += conjunctions(curves, antecedents, effect, timeline)
    components = [curve.steps.component(price_of(curve)) for curve in curves]
    shares = select([*components, *_by_itself(effect, timeline)], len(effect.unexplained))
    return [Cause(curve, share) for curve, share in zip(curves, shares, strict=False) if share]


def price_of(curve: Curve) -> float:
    """The nats that a curve must add to the mixture."""
    return curve.price + NEARNESS * math.log1p(curve.least / SECOND)


def _by_itself(effect: Effect, timeline: Timeline) -> list[Component]:
    repeats = steps_between(effect.episodes, effect, 1, REPEAT_WINDOWS * timeline.parameters.window)
    return [*map(background, timeline.backgrounds(effect.unexplained)), repeats.component(0)]
