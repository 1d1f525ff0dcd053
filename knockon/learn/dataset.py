"""Rows that stay with the workers, and the summaries that can be asked of them."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any, TypeVar

import numpy as np

from knockon.core.progress import Progress
from knockon.engine import Partitions
from knockon.engine.arrays import Array
from knockon.learn.prepare import NumberedTable, prepare
from knockon.learn.rounds import Model, Rounds
from knockon.learn.rows import Rows, add
from knockon.learn.schema import FeatureSchema, TableSummary, check_classes, choose_schema, summarise_table
from knockon.learn.settings import Training
from knockon.learn.site_privacy import MIN_GROUP_ROWS, fewest_rows, safe_sample, shows_few

T = TypeVar("T")

SAMPLE_ROWS = 20_000
_CUT_BINS = 1024

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Dataset:
    parts: Partitions[Rows]
    schema: FeatureSchema
    rows: int
    progress: Progress
    fewest_rows: int
    """No partition is summarised with fewer rows, unless it has none."""

    @classmethod
    def load(
        cls,
        tables: Partitions[NumberedTable],
        training: Training,
        progress: Progress,
        *,
        supervised: bool = False,
        sequential: bool = False,
        keep_constant: bool = False,
    ) -> "Dataset":
        progress("reading", 0, 0)
        summaries = list(tables.stream(_summarise, training.target if supervised else None))
        *_, found = accumulate(summaries, TableSummary.merge)
        schema = choose_schema(found, training.target, training.exclude, keep_constant)
        if supervised:
            check_classes(schema)
        first_rows = [0, *accumulate(part.rows for part in summaries)]
        parts = tables.map(prepare, first_rows, schema, sequential, training.seed)
        fewest, group = (fewest_rows(len(schema.names)), MIN_GROUP_ROWS) if training.federated else (0, 0)
        return cls(parts, schema, 0, progress, fewest)._select(_all, group)

    @property
    def columns(self) -> int:
        return len(self.schema.names)

    def total(self, function: Callable[..., T], *args: Any) -> T:
        """The sum of `function(rows, *args)` over the partitions."""
        return self.parts.reduce(function, add, *args)

    def converge(self, learner: Rounds[Model, Any], model: Model) -> tuple[Model, bool]:
        """The model after the learner's rounds over these rows, and whether it converged."""
        return learner.converge(self.parts, model, self.progress, f"learning from {self.rows:,} rows")

    def improve(self, learner: Rounds[Model, Any], model: Model) -> Model:
        return self.converge(learner, model)[0]

    def warm_up(self, learner: Rounds[Model, Any], model: Model) -> Model:
        """The model fitted to growing samples, after which all rows need few rounds."""
        rows = SAMPLE_ROWS
        while 3 * rows < self.rows:
            model = self.sample(rows).improve(learner, model)
            rows *= 8
        return model

    def sample(self, rows: int = SAMPLE_ROWS) -> "Dataset":
        """About so many rows, and the same ones however the data is partitioned."""
        if self.rows < 2 * rows:
            return self
        sample = self._select(_drawn, rows / self.rows)
        return sample if sample.rows > rows / 2 else self  # rows of one time and host are drawn together

    def split(self, holdout: float) -> "tuple[Dataset, Dataset] | None":
        """The earlier rows and the later `holdout` share, unless one of them would be empty."""
        if not holdout:
            return None
        cut = find_cut(self.parts, _order, 1 - holdout)
        earlier, later = (self._select(_period, cut, self.fewest_rows, late) for late in (False, True))
        if earlier.rows and later.rows:
            return earlier, later
        log.warning("Quality is not measured, since no rows could be held out.")
        return None

    def _select(self, choose: Callable[..., Rows], *args: Any) -> "Dataset":
        parts = self.parts.map(_unless_too_few, self.fewest_rows, choose, *args)
        return replace(self, parts=parts, rows=sum(parts.stream(len)))


def find_cut(parts: Partitions[T], times_of: Callable[[T], Array], share: float) -> float:
    """The time before which `share` of the times lie, found by narrowing a histogram."""
    spans = [span for span in parts.stream(time_span, times_of) if span]
    low, high = min(span[0] for span in spans), max(span[1] for span in spans)
    for _ in range(3):
        edges = np.linspace(low, high, _CUT_BINS + 1)
        before, total = parts.reduce(_count_before, add, times_of, edges)
        above = min(max(int(np.searchsorted(before, share * total)), 1), _CUT_BINS)
        low, high = edges[above - 1 : above + 1]
    return float(low)


def time_span(part: T, times_of: Callable[[T], Array]) -> tuple[float, float] | None:
    times = times_of(part)
    return (float(times.min()), float(times.max())) if len(times) else None


def _count_before(part: T, times_of: Callable[[T], Array], edges: Array) -> tuple[Array, int]:
    times = times_of(part)
    inside = np.sort(times[(times >= edges[0]) & (times < edges[-1])])
    return np.count_nonzero(times < edges[0]) + np.searchsorted(inside, edges), len(times)


def _summarise(part: NumberedTable, target: str | None) -> TableSummary:
    return summarise_table(part.table, target)


def _unless_too_few(rows: Rows, fewest: int, choose: Callable[..., Rows], *args: Any) -> Rows:
    chosen = choose(rows, *args)
    return chosen if len(chosen) >= fewest else chosen[:0]


def _all(rows: Rows, least_group: int) -> Rows:
    return replace(rows, least_group=least_group)


def _order(rows: Rows) -> Array:
    assert rows.order is not None
    return rows.order


def _drawn(rows: Rows, share: float) -> Rows:
    assert rows.draw is not None
    return rows[np.flatnonzero(safe_sample(rows, rows.draw < share))]


def _period(rows: Rows, cut: float, fewest: int, late: bool) -> Rows:
    is_late = _order(rows) >= cut
    # Comparing the two fits would give these few away.
    if len(rows) - is_late.sum() < fewest <= is_late.sum():
        is_late[:] = True
    elif is_late.sum() < fewest or shows_few(rows, is_late):
        is_late[:] = False
    return rows[np.flatnonzero(is_late == late)]
