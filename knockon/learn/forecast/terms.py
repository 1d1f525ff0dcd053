"""The terms that a forecast may be made of: each a stream feature, bent so that it is never negative."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from knockon.learn.document import Element, apply
from knockon.learn.rows import Array
from knockon.learn.schema import Spread
from knockon.scoring.features import MAX_WINDOW_S, Feature

# In multiples of the time to look ahead. At 10 minutes the longest are a day and a week.
COUNT_WINDOWS = (0.1, 1, 6, 144, 1008)
FADING_TIMES = (0.05, 0.5, 6, 144)
SAMPLE_WINDOWS = (("mean", 1), ("mean", 6), ("max", 1), ("rate", 1))

RAMP_EDGES = (0.5, 1, 1.5, 2, 3, 5)
"""In standard deviations from the mean, to either side."""


@dataclass(frozen=True)
class Fading:
    """1 as an event starts, then ever less."""

    feature: Feature
    seconds: float

    def of(self, values: Array) -> Array:
        return np.exp(values / -self.seconds) * (values < self.feature.window_s)  # type: ignore[no-any-return]

    def expression(self) -> Element:
        since = str(self.feature)
        fading = apply("exp", apply("/", since, -self.seconds))
        return apply("*", fading, apply("threshold", self.feature.window_s, since), if_missing=0)


@dataclass(frozen=True)
class Frequency:
    feature: Feature

    def of(self, values: Array) -> Array:
        return np.log1p(values)  # type: ignore[no-any-return]

    def expression(self) -> Element:
        return apply("ln1p", str(self.feature), if_missing=0)


@dataclass(frozen=True)
class Ramp:
    """0 up to `start` or when missing, and 1 from `end` on. `end` may be the lower."""

    feature: Feature
    start: float
    end: float

    def of(self, values: Array) -> Array:
        return np.fmin(np.fmax((values - self.start) / (self.end - self.start), 0), 1)  # type: ignore[no-any-return]

    def expression(self) -> Element:
        share = apply("/", apply("-", str(self.feature), self.start), self.end - self.start, if_missing=0)
        return apply("min", apply("max", share, 0), 1)


Term = Fading | Frequency | Ramp


def event_terms(kind: str, within: float) -> list[Term]:
    windows = sorted({_window(within, multiple) for multiple in COUNT_WINDOWS})
    since = Feature("since", kind, windows[-1])
    fading = [Fading(since, within * multiple) for multiple in FADING_TIMES]
    return [*fading, *(Frequency(Feature("count", kind, window)) for window in windows)]


def sample_features(attribute: str, within: float) -> list[Feature]:
    windowed = (
        Feature(function, attribute, _window(within, multiple)) for function, multiple in SAMPLE_WINDOWS
    )
    return [Feature.latest(attribute), *windowed]


def sample_terms(feature: Feature, spread: Spread) -> list[Term]:
    return [
        Ramp(feature, spread.mean + start * step, spread.mean + end * step)
        for step in (spread.deviation, -spread.deviation)
        for start, end in pairwise(RAMP_EDGES)
    ]


def _window(within: float, multiple: float) -> float:
    return min(round(within * multiple, 3), MAX_WINDOW_S)
