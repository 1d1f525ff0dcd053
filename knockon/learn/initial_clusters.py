"""First clusters for the learners that need them, found from summaries alone.

Picking rows as first centres would move rows off their site. Instead the data is cut into many small
cells by repeated splitting, and the cells are merged, the cheapest pair first.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from knockon.engine.arrays import Array
from knockon.learn.dataset import SAMPLE_ROWS, Dataset
from knockon.learn.rounds import Rounds
from knockon.learn.rows import Rows
from knockon.learn.settings import Training

FEWEST_CELLS = 48
MOST_CLUSTERS_UNASKED = 20
_MOST_CELL_VALUES = 250_000  # merging prices every pair of cells by every column
_ROUNDS_A_SPLIT = 3
_MOST_ROUNDS = 60


class Moments(NamedTuple):
    """Of each cluster's rows. All but `rows` are clusters by columns, and skip missing values."""

    rows: Array
    seen: Array
    sums: Array
    squares: Array

    @classmethod
    def of(cls, block: Rows, shares: Array) -> "Moments":
        """`shares` is clusters by rows: how much of each row belongs to each cluster."""
        rows, x = shares @ np.ones(len(block), shares.dtype), block.x.astype(shares.dtype, copy=False)
        seen = np.repeat(rows[:, None], x.shape[1], axis=1) if block.seen is None else shares @ block.seen
        return cls._make(total.astype(np.float64) for total in (rows, seen, shares @ x, shares @ (x * x)))

    def pick(self, chosen: Array | slice) -> "Moments":
        return Moments._make(total[chosen] for total in self)

    def largest_first(self) -> "Moments":
        """Without the empty clusters."""
        return self.pick(np.argsort(-self.rows, kind="stable")[: np.count_nonzero(self.rows > 0.5)])

    def without_groups_under(self, least: int) -> "Moments":
        """Each smaller cluster joins its nearest. Left out, it could be found from the known totals."""
        if not least:
            return self
        joined = Moments._make(total.copy() for total in self)
        while len(held := np.flatnonzero(joined.rows)) > 1 and joined.rows[held].min() < least:
            smallest, mean = held[joined.rows[held].argmin()], joined.mean
            others = held[held != smallest]
            nearest = others[np.square(mean[others] - mean[smallest]).sum(axis=1).argmin()]
            for total in joined:
                total[nearest] += total[smallest]
                total[smallest] = 0
        # Likewise a column that few of a cluster's rows have.
        few, fullest = joined.seen < least, joined.seen.argmax(axis=0)
        for total in joined[1:]:
            moved = (total * few).sum(axis=0)
            total[few] = 0
            total[fullest, np.arange(len(moved))] += moved
        return joined

    @property
    def mean(self) -> Array:
        return self.sums / np.maximum(self.seen, 1e-9)

    @property
    def scatter(self) -> Array:
        """The sums of squared distances from the mean."""
        return np.asarray(np.maximum(self.squares - self.sums * self.mean, 0))


def nearest_moments(block: Rows, centres: Array) -> Moments:
    """The moments of the rows nearest to each centre, by the columns that a row has."""
    centres = centres.astype(np.float32)
    closeness = block.x @ centres.T
    closeness -= block.sum_seen(centres * centres / 2).T
    return Moments.of(block, np.eye(len(centres), dtype=np.float32).take(closeness.argmax(axis=1), axis=0).T)


def merge_down(data: Dataset, training: Training, cost: Callable[[Moments], Array]) -> Iterator[Moments]:
    """Ever fewer clusters, down to one. `cost` prices each cluster, and the total is kept low."""
    size = training.size or 0
    wanted = max(FEWEST_CELLS, min(3 * size, max(size + FEWEST_CELLS, _MOST_CELL_VALUES // data.columns)))
    splitting = _Splitting(replace(training, rounds=_MOST_ROUNDS), wanted, data.schema.names)
    start = _Cells(np.zeros((1, data.columns)), None, 0)
    cells = data.sample(max(SAMPLE_ROWS, 100 * wanted)).improve(splitting, start).moments
    assert cells is not None
    own = cost(cells)

    def prices(cells: Moments, index: int, others: slice) -> Array:
        joined = Moments._make(total[others] + total[index] for total in cells)
        return np.asarray(cost(joined) - own[others] - own[index])

    pairs = np.full((len(own), len(own)), np.inf)  # a pair's price is above the diagonal
    for index in range(1, len(own)):
        pairs[:index, index] = prices(cells, index, slice(index))
    while len(pairs) > 1:
        yield cells.largest_first()
        kept, gone = divmod(int(pairs.argmin()), len(pairs))
        others = np.arange(len(pairs)) != gone
        merged = cells.pick(others)
        for total, before in zip(merged, cells, strict=True):
            total[kept] += before[gone]
        cells, pairs, own = merged, pairs[others][:, others], own[others]
        own[kept] = cost(cells.pick(slice(kept, kept + 1)))[0]
        price = prices(cells, kept, slice(None))
        pairs[:kept, kept], pairs[kept, kept + 1 :] = price[:kept], price[kept + 1 :]
    yield cells


def total_scatter(clusters: Moments) -> Array:
    """Ward's cost of each cluster."""
    return np.asarray(clusters.scatter.sum(axis=1))


def at_most(clusters: int, choices: Iterator[Moments]) -> Iterator[Moments]:
    return (choice for choice in choices if len(choice.rows) <= clusters)


class _Cells(NamedTuple):
    centres: Array
    moments: Moments | None
    round: int


class _Splitting(Rounds[_Cells, Moments]):
    def __init__(self, training: Training, wanted: int, names: Sequence[str]) -> None:
        super().__init__(training)
        self.wanted = wanted
        self.ranks = np.argsort(np.argsort(names))  # noise goes by name, whatever the columns' order

    def summarise(self, rows: Rows, model: _Cells) -> Moments:
        return rows.total(nearest_moments, model.centres).without_groups_under(rows.least_group)

    def update(self, model: _Cells, summary: Moments) -> tuple[_Cells, bool]:
        cells = summary.pick(summary.rows > 0)
        centres, done = cells.mean, False
        if model.round % _ROUNDS_A_SPLIT == 0:
            scatter = cells.scatter.sum(axis=1)
            widest = np.argsort(-scatter)[: self.wanted - len(centres)]
            widest = widest[scatter[widest] > np.maximum(scatter.mean() / 4, 1e-4 * cells.rows[widest])]
            # Noise that follows each column's spread; the next rounds turn it to the cell's long axis.
            noise = np.random.default_rng([self.training.seed, model.round]).normal(size=centres.shape)
            nudge = (0.1 * noise[:, self.ranks] * np.sqrt(cells.scatter / cells.rows[:, None]))[widest]
            centres[widest] += nudge
            centres = np.vstack([centres, centres[widest] - 2 * nudge])
            done = not len(widest)
        return _Cells(centres, cells, model.round + 1), done
