"""The terms that a forecast may be made of: non-negative functions of stream features."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from knockon.engine.arrays import Array
from knockon.learn.document import Element, apply, or_zero
from knockon.learn.schema import Spread
from knockon.scoring.models.features import MAX_WINDOW_S, Feature

# In multiples of the time to look ahead. At 10 minutes the longest are a day and a week.
COUNT_WINDOWS = (0.1, 1, 6, 144, 1008)
DECAY_TIMES = (0.05, 0.5, 6, 144)
LAG_EDGES = (0, 0.25, 1, 2, 4, 8)
SAMPLE_WINDOWS = (("mean", 1), ("mean", 6), ("max", 1), ("rate", 1))

RAMP_EDGES = (0.5, 1, 1.5, 2, 3, 5)
"""In standard deviations from the mean, to either side."""
_NEGLIGIBLE = 25  # after so many decay times a term is too small to be worth computing

Values = Callable[[Feature], Array]


@dataclass(frozen=True)
class Term(ABC):
    feature: Feature

    @property
    def features(self) -> tuple[Feature, ...]:
        return (self.feature,)

    @abstractmethod
    def of(self, values: Values) -> Array: ...

    @abstractmethod
    def expression(self) -> Element:
        """The same in PMML, given that `feature` is not missing."""


@dataclass(frozen=True)
class Decay(Term):
    """1 as an event starts, then ever less."""

    seconds: float

    def of(self, values: Values) -> Array:
        since = values(self.feature)
        matters = since < min(self.feature.window_s, _NEGLIGIBLE * self.seconds)
        return np.asarray(np.exp(since / -self.seconds, out=np.zeros(len(since)), where=matters))

    def expression(self) -> Element:
        since = str(self.feature)
        decay = apply("exp", apply("/", since, -self.seconds))
        return apply("*", decay, apply("threshold", self.feature.window_s, since))


@dataclass(frozen=True)
class Pending(Term):
    """1 from `start` to `end` seconds after an event, unless the forecast's own event has come since."""

    since_own: Feature
    start: float
    end: float

    @property
    def features(self) -> tuple[Feature, ...]:
        return self.feature, self.since_own

    def of(self, values: Values) -> Array:
        since = values(self.feature)
        return np.asarray(
            (since >= self.start) & (since < self.end) & (since <= values(self.since_own)), float
        )

    def expression(self) -> Element:
        since = str(self.feature)
        in_time = apply("greaterOrEqual", since, self.start), apply("lessThan", since, self.end)
        awaited = apply("lessOrEqual", since, str(self.since_own))
        return or_zero(str(self.since_own), apply("if", apply("and", *in_time, awaited), 1, 0))


@dataclass(frozen=True)
class Frequency(Term):
    def of(self, values: Values) -> Array:
        counts = values(self.feature).astype(np.intp)
        return np.asarray(np.log1p(np.arange(counts.max(initial=0) + 1)).take(counts))  # few, so looked up

    def expression(self) -> Element:
        return apply("ln1p", str(self.feature))


@dataclass(frozen=True)
class Ramp(Term):
    """0 up to `start` or when missing, and 1 from `end` on. `end` may be the lower."""

    start: float
    end: float

    def of(self, values: Values) -> Array:
        return np.asarray(
            np.fmin(np.fmax((values(self.feature) - self.start) / (self.end - self.start), 0), 1)
        )

    def expression(self) -> Element:
        share = apply("/", apply("-", str(self.feature), self.start), self.end - self.start)
        return apply("min", apply("max", share, 0), 1)


def event_terms(kind: str, own_kind: str, within: float) -> list[Term]:
    windows = sorted({_window(within, multiple) for multiple in COUNT_WINDOWS})
    since, since_own = (Feature("since", source, windows[-1]) for source in (kind, own_kind))
    lags = sorted({_window(within, multiple) for multiple in LAG_EDGES})
    return [
        *(Decay(since, within * multiple) for multiple in DECAY_TIMES),
        *(Pending(since, since_own, start, end) for start, end in pairwise(lags)),
        *(Frequency(Feature("count", kind, window)) for window in windows),
    ]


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
