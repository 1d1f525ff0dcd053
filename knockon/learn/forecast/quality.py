"""How good a forecast is, and the chance above which it should alert."""

from typing import NamedTuple

import numpy as np

from knockon.engine import Partitions
from knockon.engine.arrays import Array
from knockon.learn.alerts import LEVELS, count_above
from knockon.learn.forecast.examples import Examples, ForecastGoal
from knockon.learn.forecast.hazard import HazardModel
from knockon.learn.learner import Report
from knockon.learn.rows import add
from knockon.scoring.models.features import MAX_WINDOW_S, Feature


class Ranking(NamedTuple):
    """The moments whose score passes each level: all of them, and those that the event followed."""

    examples: Array
    followed: Array

    @property
    def precision(self) -> Array:
        return self.followed / np.maximum(self.examples, 1e-9)

    @property
    def recall(self) -> Array:
        return self.followed / max(self.followed[0], 1e-9)

    @property
    def average_precision(self) -> float:
        return float(-np.diff(self.recall, append=0) @ self.precision)


class Quality(NamedTuple):
    everywhere: Ranking
    at_ticks: Ranking
    own_history: Ranking
    """At ticks, by how lately the event itself came."""

    @property
    def best_level(self) -> int:
        """The middle of the levels with the best F1."""
        ranking = self.everywhere
        f1 = ranking.followed / (ranking.examples + ranking.followed[0])
        best = np.flatnonzero(f1 >= f1.max() * (1 - 1e-9))
        return int(best[len(best) // 2])

    @property
    def threshold(self) -> float:
        return float(LEVELS[self.best_level])

    def report(self) -> Report:
        return {
            "held_out_base_rate": float(self.at_ticks.precision[0]),
            "held_out_average_precision": self.at_ticks.average_precision,
            "average_precision_of_own_history": self.own_history.average_precision,
            "precision_at_threshold": float(self.everywhere.precision[self.best_level]),
            "recall_at_threshold": float(self.everywhere.recall[self.best_level]),
        }


def measure(parts: Partitions[Examples], forecast: HazardModel, goal: ForecastGoal) -> Quality:
    return parts.reduce(_measure, add, forecast, Feature("since", goal.event, MAX_WINDOW_S))


def _measure(examples: Examples, forecast: HazardModel, since: Feature) -> Quality:
    def ranking(scores: Array, weight: Array) -> Ranking:
        scores = np.maximum(scores, LEVELS[1])  # so that every moment passes the first level
        return Ranking(count_above(scores, weight), count_above(scores, weight * examples.followed))

    chance, lately = forecast.chance(examples), 1 / (1 + examples.feature(since))
    at_ticks = examples.weight * examples.is_tick
    return Quality(ranking(chance, examples.weight), ranking(chance, at_ticks), ranking(lately, at_ticks))
