"""A graph of threshold tests. Trees, rules, scorecards and segments all decide by walking one."""

from collections.abc import Sequence
from typing import Generic, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from knockon.engine.kernels import kernel
from knockon.scoring.pmml.machine import Floats, Step, step_kernel
from knockon.scoring.pmml.program import Program, Value

T = TypeVar("T")

# `next` is where a row goes whose value is below the threshold, at or above it, and missing.
_NODE = np.dtype([("threshold", np.float64), ("slot", np.uint32), ("next", np.uint32, 3)])
# Walks that advance together. Their loads overlap, and no branch depends on the data.
_LANES = 32


class Graph(Generic[T]):
    """Built from the ends backwards. A place in it is a test's number or, if negative, an end's."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self._tests: list[tuple[int, float, int, int, int]] = []
        self._outcomes: list[T] = []

    def end(self, outcome: T) -> int:
        self._outcomes.append(outcome)
        return -len(self._outcomes)

    def test(self, slot: int, threshold: float, below: int, above: int, missing: int) -> int:
        # Go past tests whose answer this one implies, as `x <= 1` does that of its sibling `x > 1`.
        tests = self._tests
        while below >= 0 and (later := tests[below])[0] == slot and later[1] >= threshold:
            below = later[2]
        while above >= 0 and (later := tests[above])[0] == slot and later[1] <= threshold:
            above = later[3]
        while missing >= 0 and (later := tests[missing])[0] == slot:
            missing = later[4]
        if below == above == missing:
            return below
        tests.append((slot, threshold, below, above, missing))
        return len(tests) - 1

    def search(self, slot: int, edges: Sequence[float], places: Sequence[int], missing: int) -> int:
        """Go to the first place below the first edge, and to each further place from its edge on."""
        if not edges:
            return self.test(slot, 0, places[0], places[0], missing)
        middle = len(edges) // 2
        below, above = places[0], places[-1]
        if middle > 0:
            below = self.search(slot, edges[:middle], places[: middle + 1], missing)
        if middle < len(edges) - 1:
            above = self.search(slot, edges[middle + 1 :], places[middle + 1 :], missing)
        return self.test(slot, edges[middle], below, above, missing)

    def walks(self, starts: Sequence[int]) -> "Walks[T]":
        """Lay out what can be reached from the starts: the ends, which lead to themselves, then the tests."""
        ends = len(self._outcomes)
        tests = np.array(self._tests, np.float64).reshape(-1, 5)
        following = np.concatenate([np.arange(ends).repeat(3).reshape(-1, 3), _index(tests[:, 2:], ends)])
        roots = _index(np.array(starts), ends)
        reached, front = np.zeros(len(following), bool), roots
        while len(front):
            reached[front] = True
            front = following[front].ravel()
            front = np.unique(front[~reached[front]])
        renumbered = np.cumsum(reached) - 1
        outcomes = [self._outcomes[end] for end in np.flatnonzero(reached[:ends]).tolist()]
        nodes = np.zeros(int(reached.sum()), _NODE)
        nodes["next"] = renumbered[following[reached]]
        nodes["slot"][len(outcomes) :], nodes["threshold"][len(outcomes) :] = tests[reached[ends:], :2].T
        return Walks(self.program, nodes, renumbered[roots], outcomes)


class Walks(Generic[T]):
    def __init__(
        self, program: Program, nodes: NDArray[np.void], roots: ArrayLike, outcomes: list[T]
    ) -> None:
        self.outcomes = outcomes
        self._program, self._nodes, self._roots = program, nodes, np.asarray(roots)

    def sums(self, table: ArrayLike, single: bool = False) -> list[Value]:
        """Add up the table's lines, one for each outcome, over the outcomes that a row's walks reach."""
        lines = np.asarray(table, np.float32 if single else None).reshape(len(self.outcomes), -1)
        read = [Value(self._program, slot) for slot in np.unique(self._nodes["slot"]).tolist()]
        nodes, integers = self._nodes.view(np.float64), [single, *self._roots]
        return self._program.add(_walk, read, lines.shape[1], table=lines, numbers=nodes, integers=integers)

    def outcome(self) -> Value:
        """The index of the outcome of a single walk."""
        return self.sums(range(len(self.outcomes)))[0]


def _index(places: NDArray[np.float64], ends: int) -> NDArray[np.int64]:
    return np.where(places < 0, -places - 1, places + ends).astype(np.int64)


@kernel(inline="always")
def _descend(
    frame: Floats, nodes: NDArray[np.void], ends: int, places: NDArray[np.uint32], first_row: int, spread: int
) -> None:
    """Move every lane to an end. Lanes are consecutive rows if `spread` is 1, and the same row if it is 0."""
    furthest = np.uint32(ends)
    while furthest >= ends:
        furthest = np.uint32(0)
        for lane in range(_LANES):
            node = nodes[places[lane]]
            value = frame[node.slot, np.uint64(first_row + lane * spread)]
            way = np.uint64(2) if value != value else np.uint64(value >= node.threshold)
            places[lane] = node.next[way]
        for lane in range(_LANES):
            furthest = max(furthest, places[lane])


@kernel(inline="always")
def _add(total: float, term: float, single: int) -> float:
    return np.float64(np.float32(total) + np.float32(term)) if single else total + term


@step_kernel
def _walk(frame: Floats, step: Step) -> None:
    """numbers: the nodes. table: a line for each end. integers: whether to add in 32 bits, then the roots."""
    nodes, single, roots, table = step.numbers.view(_NODE), step.integers[0], step.integers[1:], step.table
    ends, columns, rows = table.shape[0], table.shape[1], frame.shape[1]
    sums = frame[step.outputs[0] : step.outputs[0] + columns]
    sums[:] = 0
    places = np.empty(_LANES, np.uint32)
    whole = rows - rows % _LANES
    for root in roots if whole else roots[:0]:  # Tree by tree, so that its nodes stay in the cache.
        for first_row in range(0, whole, _LANES):
            places[:] = root
            _descend(frame, nodes, ends, places, first_row, 1)
            for column in range(columns):
                line = sums[column, first_row : first_row + _LANES]
                for lane in range(_LANES):
                    line[lane] = _add(line[lane], table[places[lane], column], single)
    for row in range(whole, rows):  # With too few rows to fill the lanes, trees fill them.
        for first_tree in range(0, len(roots), _LANES):
            trees = min(_LANES, len(roots) - first_tree)
            for lane in range(_LANES):
                places[lane] = roots[first_tree + lane] if lane < trees else 0
            _descend(frame, nodes, ends, places, row, 0)
            for column in range(columns):
                total = sums[column, row]
                for lane in range(trees):
                    total = _add(total, table[places[lane], column], single)
                sums[column, row] = total
