"""A periodic effect that always comes just after something else that is periodic.

Times alone cannot tell that from two jobs set a moment apart, which any fleet has, so there both are only
schedules. In a history of a few items, one such coincidence is the less likely story.
"""

from collections.abc import Sequence

import numpy as np

from knockon.engine.arrays import Integers
from knockon.miner.rules.background.calendars import off_tick
from knockon.miner.rules.background.timeline import Timeline
from knockon.miner.rules.evidence import excess
from knockon.miner.rules.fit.curves import Antecedent, Curve, Effect, steps_between
from knockon.miner.rules.fit.direct_causes import Cause
from knockon.miner.rules.fit.mixture import Share
from knockon.miner.rules.parameters import HOUR, SECOND, Parameters, Times
from knockon.miner.rules.summarise.catalog import Catalog

FEW_SERIES = 16


def few_series(catalog: Catalog, parameters: Parameters) -> Integers:
    """The codes of the items that start often enough, or none if they are many."""
    codes = np.flatnonzero(catalog.episodes >= parameters.min_count)
    return codes if len(codes) <= FEW_SERIES else codes[:0]


def periodic_cause(
    code: int, starts: Times, antecedents: Sequence[Antecedent], timeline: Timeline
) -> list[Cause]:
    """The antecedent that a regular effect follows most closely, if that is too close for a coincidence."""
    if len(starts) < timeline.parameters.min_count or not _period(starts):
        return []
    jobs = [(antecedent, period) for antecedent in antecedents if (period := _period(antecedent.times))]
    pairs, close = len(jobs) * (len(jobs) + 1), []
    for antecedent, period in jobs:
        lags = latest_lags(antecedent.times, starts, timeline.parameters.window)
        if (
            len(lags) >= max(0.9 * len(starts), 0.5 * len(antecedent.times))
            # Two jobs that each run late by themselves keep the clock's time better than each other's.
            and np.diff(lags).std() <= off_tick(np.diff(starts), period, 0).std() + SECOND / 2
            # People put jobs on round times, so a period of a day leaves no more room than one of an hour.
            and 0 < pairs * np.median(lags) < min(period, HOUR)
        ):
            close.append((antecedent, lags))
    if not close:
        return []
    antecedent, lags = min(close, key=lambda each: float(np.median(each[1])))
    least, most = int(lags.min()), int(lags.max())
    steps = steps_between(antecedent.times, Effect(code, starts, starts, SECOND), least, most)
    gain = excess(
        len(lags), len(antecedent.times) * len(starts) * (most - least + SECOND) / timeline.duration
    )
    curve = Curve(antecedent, antecedent.times, steps, least, most, gain, timeline.price)
    return [Cause(curve, Share(gain - timeline.price, steps.counts.astype(np.float64)), by_the_clock=True)]


def latest_lags(causes: Times, effects: Times, window: int) -> Integers:
    """How long after the latest cause each effect came, for those within the window."""
    lags = effects - causes[causes.searchsorted(effects, "right") - 1]
    near: Integers = lags[(lags >= 0) & (lags <= window)]
    return near


def _period(times: Times) -> int:
    """The usual gap, if most gaps are about that; otherwise 0."""
    gaps = np.sort(np.diff(times))
    if len(gaps) < 2:
        return 0
    usual = int(gaps[len(gaps) // 3])
    return usual if np.mean(np.abs(gaps - usual) <= 0.15 * usual) > 0.5 else 0
