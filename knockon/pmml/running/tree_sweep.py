"""A quicker way through many small trees for many rows.

Each value becomes one byte, its rank among the thresholds on its field, and each row's place in a tree is
one byte too. Applying every test of a tree to all rows then takes a few vector instructions for 16 or 32
rows, which is less than each row's own walk costs.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from knockon.engine.arrays import Floats, Integers
from knockon.engine.kernels import kernel
from knockon.pmml.running.interpreter import StepData, step_kernel

LEAST_ROWS = 64

_MISSING_RANK = 255
_EDGES = 254  # on one line of ranks; a field with more thresholds takes several lines
_TILE = 1024


@dataclass(frozen=True)
class Sweep:
    slots: list[int]  # the slot that each line of ranks is made from
    edges: Floats
    layout: Integers


def plan_sweep(nodes: NDArray[np.void], ends: int, roots: Integers, tree_of: Integers) -> Sweep | None:
    """None if a tree is too large, or the trees too few to pay for the ranking."""
    tests, trees = nodes[ends:], np.arange(len(roots) + 1)
    first_end, first_test = np.searchsorted(tree_of[:ends], trees), np.searchsorted(tree_of[ends:], trees)
    end_counts = np.diff(first_end)
    if (end_counts + np.diff(first_test)).max() > 256 or len(np.unique(tests["slot"])) > len(roots):
        return None
    index = np.arange(len(nodes))
    places = np.where(
        index < ends, index - first_end[tree_of], index - ends - first_test[tree_of] + end_counts[tree_of]
    )
    slots: list[int] = []
    edges, lines, ranks = [], np.zeros(len(tests), np.int64), np.zeros(len(tests), np.int64)
    for slot in np.unique(tests["slot"]).tolist():
        own = tests["slot"] == slot
        thresholds, order = np.unique(tests["threshold"][own], return_inverse=True)
        lines[own], ranks[own] = len(slots) + order // _EDGES, order % _EDGES + 1
        for start in range(0, len(thresholds), _EDGES):
            slots.append(slot)
            edges.append(np.append(thresholds[start : start + _EDGES], np.full(256, np.nan))[:256])
    by_tree = np.column_stack([places[roots], first_end[:-1], first_test[:-1], first_test[1:]])
    by_test = np.column_stack([places[ends:], lines, ranks, places[tests["next"]]])
    return Sweep(slots, np.ravel(edges), np.concatenate([[len(roots)], by_tree.ravel(), by_test.ravel()]))


@kernel(inline="always")
def _rank(values: Floats, edges: Floats, ranks: NDArray[np.uint8]) -> bool:
    """Count the edges up to each value, by a search without branches. True if any value is missing."""
    ranks[:] = 0
    for power in range(7, -1, -1):
        stride = np.uint64(1 << power)
        later = edges[stride - np.uint64(1) :]
        if later[0] == later[0]:
            for row in range(len(values)):
                ranks[row] += np.uint64(values[row] >= later[ranks[row]]) * stride
    any_missing = False
    for row in range(len(values)):
        missing = values[row] != values[row]
        ranks[row] = _MISSING_RANK if missing else ranks[row]
        any_missing |= missing
    return any_missing


@kernel(inline="always")
def _apply(test: Integers, ranks: NDArray[np.uint8], any_missing: bool, places: NDArray[np.uint8]) -> None:
    here, least = np.uint8(test[0]), np.uint8(test[2])
    below, above, missing = np.uint8(test[3]), np.uint8(test[4]), np.uint8(test[5])
    if any_missing:
        for row in range(len(places)):
            way = missing if ranks[row] == _MISSING_RANK else above if ranks[row] >= least else below
            places[row] = way if places[row] == here else places[row]
    else:
        for row in range(len(places)):
            way = above if ranks[row] >= least else below
            places[row] = way if places[row] == here else places[row]


@step_kernel
def sweep(frame: Floats, step: StepData) -> None:
    """inputs: the slot of each line of ranks. numbers: 256 edges for each. table: a line for each end.

    integers: whether to add in 32 bits; the number of trees; for each, its root, first end and range of
    tests; for each test, its place, its line of ranks, the least rank that is above, and its three ways.
    """
    rows, single, count = frame.shape[1], step.integers[0], step.integers[1]
    if rows < LEAST_ROWS:
        return
    trees, tests = step.integers[2 : 2 + 4 * count], step.integers[2 + 4 * count :]
    ranks, any_missing = np.empty((len(step.inputs), _TILE), np.uint8), np.empty(len(step.inputs), np.bool_)
    tile, singles = np.empty(_TILE, np.uint8), np.empty((len(step.outputs), _TILE), np.float32)
    for first in range(0, rows, _TILE):
        stop = min(first + _TILE, rows)
        places = tile[: stop - first]
        for line in range(len(step.inputs)):
            values = frame[step.inputs[line], first:stop]
            any_missing[line] = _rank(values, step.numbers[256 * line :], ranks[line])
        singles[:] = 0
        for slot in step.outputs:
            frame[slot, first:stop] = 0
        for tree in range(0, len(trees), 4):
            places[:] = trees[tree]
            for test in range(trees[tree + 3] - 1, trees[tree + 2] - 1, -1):  # A test comes after its ways.
                line = tests[6 * test + 1]
                _apply(tests[6 * test :], ranks[line], any_missing[line], places)
            table = step.table[trees[tree + 1] :]
            for column in range(len(step.outputs)):
                terms, narrow = table[:, column], singles[column]
                sums = frame[step.outputs[column], first:stop]
                for row in range(len(places)):
                    if single:
                        narrow[row] += np.float32(terms[places[row]])
                    else:
                        sums[row] += terms[places[row]]
        for column in range(len(step.outputs) if single else 0):
            for row in range(len(places)):
                frame[step.outputs[column], first + row] = singles[column, row]
