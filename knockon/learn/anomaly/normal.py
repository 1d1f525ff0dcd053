"""The model of normal behaviour, and its score. `pmml.py` says the same in PMML."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from knockon.engine.arrays import Array
from knockon.learn.alerts import LEVELS, count_above
from knockon.learn.dataset import Dataset
from knockon.learn.rounds import Rounds
from knockon.learn.rows import Rows

RECENT_ROWS, USUAL_ROWS = 2, 60
SETTLING_ROWS = 480
"""A departure that has lasted this many rows is the new normal."""
SMOOTHING_ROWS = (2, 10)
"""The score is the mean of this row's blame and the mean blame of each of these runs of earlier rows."""
NOISE = 0.15
"""In standard deviations: nothing is expected to be more predictable than this."""
RIDGE = 0.03
"""Keeps the prediction from following a slow departure so well that it hides it."""
OUTSIDE_WEIGHT = 10
"""The blame for each standard deviation outside the range seen in training."""
SWING = 0.25
"""The share of that range by which an attribute may swing about a new level."""
RANGE_STEP = 0.25
"""In standard deviations: the range is widened to a multiple of this, so that no end is a row's value."""

_BLOCK_ROWS = 2048


class Normal(NamedTuple):
    prediction: Array
    """Attributes by (recent means, usual means, 1)."""
    whitening: Array
    """Symmetric, so that each of its results still belongs to one attribute."""
    low: Array
    high: Array


class Products(NamedTuple):
    gram: Array
    """Of (recent means, usual means, 1, attributes)."""
    seen: Array
    low: Array
    high: Array


class NormalBehaviour(Rounds[Normal, Products]):
    def fit(self, data: Dataset) -> Normal:
        return data.improve(self, Normal(*np.empty((4, 0))))

    def summarise(self, rows: Rows, model: Normal) -> Products:
        columns = rows.x.shape[1]
        gram = np.zeros((3 * columns + 1, 3 * columns + 1))
        for lead, block in _overlapping_blocks(rows):
            joined = np.hstack(_in_context(block))[lead:]
            gram += joined.T @ joined
        seen = np.full(columns, len(rows)) if rows.seen is None else rows.seen.sum(axis=0)
        # A missing value is the mean, which is in range.
        ends = np.array([-rows.x.min(axis=0, initial=0), rows.x.max(axis=0, initial=0)])
        below, above = np.ceil(ends / RANGE_STEP - 1e-4) * RANGE_STEP  # a rounding error adds no step
        return Products(gram, seen, -below, above)

    def merge(self, first: Products, second: Products) -> Products:
        low, high = np.minimum(first.low, second.low), np.maximum(first.high, second.high)
        return Products(first.gram + second.gram, first.seen + second.seen, low, high)

    def update(self, model: Normal, summary: Products) -> tuple[Normal, bool]:
        columns = len(summary.seen)
        context = 2 * columns + 1
        rows = summary.gram[context - 1, context - 1]
        gram = summary.gram / rows
        ridge = np.diag([RIDGE] * 2 * columns + [0])
        prediction = np.linalg.solve(gram[:context, :context] + ridge, gram[:context, context:]).T
        # Rows that lack an attribute add nothing to its errors, so they must not dilute them.
        dilution = np.sqrt(rows / np.maximum(summary.seen, 1))
        error = np.hstack([-prediction, np.eye(columns)]) * dilution[:, None]
        variances, axes = np.linalg.eigh(error @ gram @ error.T)
        whitening = (axes / np.sqrt(np.maximum(variances, 0) + NOISE**2)) @ axes.T
        return Normal(prediction, whitening, summary.low.astype(float), summary.high.astype(float)), True


def count_scores(rows: Rows, model: Normal) -> Array:
    """How many rows' scores pass each of `LEVELS`."""
    counts = np.zeros(len(LEVELS))
    for lead, block in _overlapping_blocks(rows):
        counts += count_above(scores(block, model)[lead:])
    return counts


def scores(rows: Rows, model: Normal) -> Array:
    context, now = _in_context(rows)
    error = (now - context @ model.prediction.T) * (1 if rows.seen is None else rows.seen)
    strayed, outside = error @ model.whitening, np.abs(rows.x - np.clip(rows.x, model.low, model.high))
    (bias,) = _earlier_means(rows, strayed, None, (SETTLING_ROWS,))
    (level,) = _earlier_means(rows, rows.x, rows.seen, (SETTLING_ROWS,))
    strayed = np.fmin(np.abs(strayed), np.abs(strayed - bias))
    outside = np.fmin(outside, np.maximum(np.abs(rows.x - level) - SWING * (model.high - model.low), 0))
    blame = (strayed + OUTSIDE_WEIGHT * outside).mean(axis=1, keepdims=True)
    earlier = [_first_known(mean, blame) for mean in _earlier_means(rows, blame, None, SMOOTHING_ROWS)]
    return np.asarray(np.mean([blame, *earlier], axis=0)[:, 0])


def _in_context(rows: Rows) -> tuple[Array, Array]:
    """(recent means, usual means, 1) and the attributes, each standing in for the others where missing."""
    now = rows.x if rows.seen is None else np.where(rows.seen, rows.x, np.nan)
    recent, usual = _earlier_means(rows, rows.x, rows.seen, (RECENT_ROWS, USUAL_ROWS))
    usual = _first_known(usual, rows.x)
    recent = _first_known(recent, _first_known(now, usual))
    return np.hstack([recent, usual, np.ones((len(rows), 1))]), _first_known(now, recent)


def _first_known(values: Array, otherwise: Array) -> Array:
    return np.where(np.isnan(values), otherwise, values)


def _earlier_means(rows: Rows, values: Array, seen: Array | None, runs: tuple[int, ...]) -> Iterator[Array]:
    """For each run length, the means over that many of the host's earlier rows; NaN if none has a value."""
    place = np.arange(len(rows))
    host_start = np.maximum.accumulate(place * rows.starts())
    sums = np.cumsum(values, axis=0, dtype=np.float64) - values
    counts = place[:, None] if seen is None else np.cumsum(seen, axis=0) - seen
    for run in runs:
        first = np.maximum(place - run, host_start)
        count = counts - counts[first]
        yield (sums - sums[first]) / np.where(count > 0, count, np.nan)


def _overlapping_blocks(rows: Rows) -> Iterator[tuple[int, Rows]]:
    """Blocks, each led by the earlier rows that its own depend on, and the number of those."""
    for first in range(0, len(rows), _BLOCK_ROWS):
        lead = min(first, USUAL_ROWS + SETTLING_ROWS + max(SMOOTHING_ROWS))
        yield lead, rows[first - lead : first + _BLOCK_ROWS]
