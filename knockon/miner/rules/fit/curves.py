"""One antecedent against one effect, with no rivals yet: its lag curve, lifetime and direction."""

import math
from dataclasses import dataclass
from itertools import pairwise, starmap
from typing import NamedTuple

import numpy as np

from knockon.engine.arrays import Floats, Integers
from knockon.miner.rules.background.episodes import episodes_of
from knockon.miner.rules.background.timeline import Timeline
from knockon.miner.rules.evidence import excess
from knockon.miner.rules.fit.lags import (
    above_chance,
    best_run,
    count_lags,
    first_lags,
    fit_steps,
    sample_lags,
    step_columns,
    step_price,
    surprise,
)
from knockon.miner.rules.fit.mixture import Component
from knockon.miner.rules.parameters import SECOND, Times

CLEAR_LEAD = 4.0  # standard deviations between "after" and "before"
LEAD_RATIO = 2.0  # times as many pairs after as before; folding repeats gives a smaller lead by itself
FAINT_LEAD = 1.5  # the same, where nearly all pairs share a time stamp
MAX_LAGS = 1 << 20  # from which a curve is drawn; a long window can hold billions of pairs


class Antecedent(NamedTuple):
    """An item's episodes, a kind's on the neighbouring hosts, or the moments when a conjunction was met."""

    codes: tuple[int, ...]
    times: Times
    from_neighbours: bool = False
    kind: int = 0  # with `codes`, it orders two items that nothing else can


class Effect(NamedTuple):
    """The episodes of the item that is to be explained."""

    code: int
    episodes: Times
    unexplained: Times  # the episodes that no schedule or storm accounts for
    tick: int  # of the clock that stamped them
    crowding: float = 1  # for a kind: how much busier a typical other kind is around it
    between_kinds: bool = False  # unlabelled: crowding alone sets chance, and any lead gives the direction
    kind: int = 0


class Steps(NamedTuple):
    """The histogram of the lags between causes and effects."""

    causes: Times
    effects: Times
    lags: Integers  # in order: all of them, or an even sample
    edges: Integers  # in ticks
    bounds: Integers  # the same as lags, within those that were sought
    counts: Integers
    tick: int

    def component(self, price: float) -> Component:
        room = int(np.minimum(self.counts, len(self.effects)).sum())
        sizes, (rows, causes) = np.zeros_like(self.counts), np.empty((2, room), np.int64)
        filled = step_columns(self.causes, self.effects, self.bounds, sizes, rows, causes)
        densities = 1 / (np.diff(self.edges) * float(self.tick * len(self.causes)))
        prices = np.array(list(starmap(step_price, pairwise(self.edges.tolist()))))
        return Component(sizes, rows[:filled], causes[:filled] * densities.repeat(sizes), price, prices)

    def spread(self, weights: Floats) -> Floats:
        """Each step's weight, shared among its `lags`."""
        sizes = np.diff(self.lags.searchsorted(self.bounds))
        return (weights / np.maximum(sizes, 1)).repeat(sizes)


@dataclass(frozen=True)
class Curve:
    """How long after an antecedent the effect comes, and how far that beats chance."""

    antecedent: Antecedent
    times: Times  # the antecedent's, within the lifetime
    steps: Steps
    least: int  # the lags between these are above chance
    most: int
    gain: float  # nats over chance alone, less the price of its steps
    price: float
    lifetime: tuple[int, int] | None = None  # for a rule that held only for a while


def steps_between(causes: Times, effect: Effect, least: int, most: int) -> Steps:
    """The best histogram of the lags from `least` to `most`."""
    starts, tick = effect.unexplained, effect.tick
    lags, total = sample_lags(causes, starts, least, most, MAX_LAGS)
    lags.sort()
    edges, counts = fit_steps(lags, most, tick)
    bounds = np.minimum(np.maximum(edges * tick - tick // 2, least), most + 1)
    if total > len(lags):
        counts = np.array([count_lags(causes, starts, low, high - 1) for low, high in pairwise(bounds)])
    return Steps(causes, starts, lags, edges, bounds, counts, tick)


def weigh(antecedent: Antecedent, effect: Effect, timeline: Timeline) -> Curve | None:
    """The antecedent's curve, if it beats chance and the antecedent comes first."""
    window = timeline.parameters.window
    if surprise(antecedent.times, effect.unexplained, window, timeline.duration) < timeline.price / 4:
        return None
    curve = draw_curve(antecedent, effect, timeline, timeline.price)
    if curve is None or curve.gain < curve.price / 8:
        return None
    curve = _within_lifetime(curve, effect, timeline) or curve
    if curve.gain <= curve.price / 2:
        return None
    if _leads(curve, curve.times, effect.unexplained, effect, timeline):
        return curve
    # A cause's slow repeats can come after its effect, so ask the first of each too.
    causes, starts = (episodes_of(times, curve.most) for times in (curve.times, effect.unexplained))
    is_worth_asking = not effect.between_kinds and 0.7 * len(curve.times) < len(causes) < len(curve.times)
    return curve if is_worth_asking and _leads(curve, causes, starts, effect, timeline) else None


def draw_curve(
    antecedent: Antecedent,
    effect: Effect,
    timeline: Timeline,
    price: float,
    lifetime: tuple[int, int] | None = None,
) -> Curve | None:
    """The curve of the lags within the lifetime, if any of it is above chance."""
    window, times = timeline.parameters.window, antecedent.times
    if lifetime:
        clock = timeline.clock(times)
        times = times[(lifetime[0] <= clock) & (clock <= lifetime[1])]
    if count_lags(times, effect.unexplained, 0, window) < timeline.parameters.min_count:
        return None
    steps = steps_between(times, effect, 0, window)
    gain, low, high = above_chance(steps.edges, steps.counts, _chance(times, effect, timeline) * effect.tick)
    if not gain:
        return None
    least, most = (edge * effect.tick - effect.tick // 2 for edge in (low, high))
    return Curve(antecedent, times, steps, max(least, 0), min(most, window), gain, price, lifetime)


def _chance(causes: Times, effect: Effect, timeline: Timeline) -> float:
    """Pairs for each millisecond of lag: as if unrelated or, if more, as just outside the window.

    The latter discounts whatever makes both busy for a while, such as a time zone or a host's bad hour.
    """
    window, starts = timeline.parameters.window, effect.unexplained
    if effect.between_kinds:
        return effect.crowding * timeline.pair_rate(causes, starts)
    beside = count_lags(causes, starts, -3 * window, -window) + count_lags(causes, starts, window, 3 * window)
    return max(effect.crowding * timeline.pair_rate(causes, starts), (beside - 1) / (4 * window))


def _within_lifetime(curve: Curve, effect: Effect, timeline: Timeline) -> Curve | None:
    """The curve of just the stretch in which the rule held, if it plainly did not hold outside."""
    times = curve.antecedent.times
    followed = first_lags(times, effect.unexplained, curve.least, curve.most) >= 0
    order = np.argsort(timeline.clock(times), kind="stable")
    followed = followed[order]
    hits = int(np.count_nonzero(followed))
    first, past, evidence = best_run(followed, hits)
    search_price = math.log(len(times))
    if evidence < search_price + 4:
        return None
    inside = np.count_nonzero(followed[first:past])
    if 4 * (hits - inside) / (len(times) - past + first) > inside / (past - first):
        return None
    begins, ends = timeline.clock(times[order[[first, past - 1]]]).tolist()
    shorter = draw_curve(curve.antecedent, effect, timeline, timeline.price + search_price, (begins, ends))
    return shorter if shorter and shorter.gain - shorter.price > curve.gain - curve.price else None


def _leads(curve: Curve, causes: Times, starts: Times, effect: Effect, timeline: Timeline) -> bool:
    """Whether the antecedent comes first, rather than the two just coming together."""
    tie = 0 if effect.tick == SECOND else SECOND
    least, most = max(curve.least, tie + 1), max(curve.most, effect.tick + effect.tick // 2)
    after, before = count_lags(causes, starts, least, most), count_lags(causes, starts, -most, -least)
    chance = _chance(causes, effect, timeline) * (most - least)
    if abs(after - before) > CLEAR_LEAD * math.sqrt(after + before):
        return after > before and (effect.between_kinds or after - chance > LEAD_RATIO * (before - chance))
    ties = count_lags(causes, starts, -tie, tie) if curve.least == 0 else 0
    if ties > 2 * max(after + before - 2 * chance, math.sqrt(chance)):
        if abs(after - before) > FAINT_LEAD * math.sqrt(after + before):
            return after > before
        # The clock cannot tell. The rarer of the two says more about the other.
        cause = len(causes), curve.antecedent.kind, curve.antecedent.codes
        return cause < (len(effect.episodes), effect.kind, (effect.code,))
    if effect.between_kinds:
        return after > before
    # The curve was drawn where the lead looks best, so ask a wider stretch too.
    wider = min(3 * most, timeline.parameters.window)
    around = count_lags(causes, starts, tie + 1, wider), count_lags(causes, starts, -wider, -tie - 1)
    return _lead(after, before, chance) > 0 and _lead(*around, chance * wider / (most - least)) > -1


def _lead(after: int, before: int, chance: float) -> float:
    """The nats in favour of "only after" over "as much before as after"."""
    middle = (after + before) / 2
    lopsided = sum(count * math.log(count / middle) for count in (after, before) if count)
    return math.copysign(lopsided, after - before) - excess(before, chance)
