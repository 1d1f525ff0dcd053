"""A graph of threshold tests. Trees, rules, scorecards and segments all decide by walking one."""

from array import array
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from knockon.engine.arrays import Floats, Integers
from knockon.engine.kernels import kernel
from knockon.pmml.compiling.program import Program, Value
from knockon.pmml.running.interpreter import StepData, records, step_kernel
from knockon.pmml.running.tree_sweep import LEAST_ROWS, plan_sweep, sweep

T = TypeVar("T")
Lanes = NDArray[np.uint32]

# `next` is where a row goes whose value is below the threshold, at or above it, and missing.
_NODE = np.dtype([("threshold", np.float64), ("slot", np.uint32), ("next", np.uint32, 3)])
_NODE_NUMBERS = _NODE.itemsize // 8
# Walks that advance together. Their loads overlap, and no branch depends on the data.
_LANES = 128


class Graph(Generic[T]):
    """Built from the ends backwards. A place in it is a test's number or, if negative, an end's."""

    def __init__(self, program: Program) -> None:
        self.program = program
        # Arrays, as a large forest's tests would take five times the memory in tuples.
        self._slots, self._thresholds = array("q"), array("d")
        self._ways = array("q")  # three for each test: below, above and missing
        self._outcomes: list[T] = []

    def end(self, outcome: T) -> int:
        self._outcomes.append(outcome)
        return -len(self._outcomes)

    def test(self, slot: int, threshold: float, below: int, above: int, missing: int) -> int:
        # Go past tests whose answer this one implies, as `x <= 1` does that of its sibling `x > 1`.
        slots, thresholds, ways = self._slots, self._thresholds, self._ways
        while below >= 0 and slots[below] == slot and thresholds[below] >= threshold:
            below = ways[3 * below]
        while above >= 0 and slots[above] == slot and thresholds[above] <= threshold:
            above = ways[3 * above + 1]
        while missing >= 0 and slots[missing] == slot:
            missing = ways[3 * missing + 2]
        if below == above == missing:
            return below
        slots.append(slot)
        thresholds.append(threshold)
        ways.extend((below, above, missing))
        return len(slots) - 1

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
        following = np.append(np.arange(ends).repeat(3), _index(np.asarray(self._ways), ends)).reshape(-1, 3)
        roots = _index(np.array(starts), ends)
        tree_of, front = np.full(len(following), -1), roots
        tree_of[roots] = np.arange(len(roots))
        while len(front):
            parents, front = front.repeat(3), following[front].ravel()
            new = tree_of[front] < 0
            tree_of[front[new]] = tree_of[parents[new]]
            front = np.unique(front[new])
        reached = tree_of >= 0
        renumbered = np.cumsum(reached) - 1
        outcomes = [self._outcomes[end] for end in np.flatnonzero(reached[:ends]).tolist()]
        nodes = np.zeros(int(reached.sum()), _NODE)
        nodes["next"] = renumbered[following[reached]]
        nodes["slot"][len(outcomes) :] = np.asarray(self._slots)[reached[ends:]]
        nodes["threshold"][len(outcomes) :] = np.asarray(self._thresholds)[reached[ends:]]
        return Walks(self.program, outcomes, nodes, renumbered[roots], tree_of[reached])


@dataclass(frozen=True)
class Walks(Generic[T]):
    """Walks from several starts. Each start's tree was built in turn, and shares no place with another."""

    program: Program
    outcomes: list[T]
    nodes: NDArray[np.void]
    roots: Integers
    tree_of: Integers

    def sums(self, table: ArrayLike, single: bool = False) -> list[Value]:
        """Add up the table's lines, one for each outcome, over the outcomes that a row's walks reach."""
        program, ends = self.program, len(self.outcomes)
        lines = np.asarray(table, np.float32 if single else None).reshape(ends, -1)
        plan = plan_sweep(self.nodes, ends, self.roots, self.tree_of) if len(self.roots) > 1 else None
        read = [Value(program, slot) for slot in np.unique(self.nodes["slot"]).tolist()]
        integers = [single, LEAST_ROWS if plan else -1, *self.roots]
        sums = program.add(
            _walk, read, lines.shape[1], table=lines, numbers=self.nodes.view(np.float64), integers=integers
        )
        if plan:
            ranked = [Value(program, slot) for slot in plan.slots]
            program.add(
                sweep, ranked, sums, table=lines, numbers=plan.edges, integers=np.append(single, plan.layout)
            )
        return sums

    def outcome(self) -> Value:
        """The index of the outcome of a single walk."""
        return self.sums(range(len(self.outcomes)))[0]


def _index(places: Integers, ends: int) -> Integers:
    return np.where(places < 0, -places - 1, places + ends)


@kernel(inline="always")
def _advance(frame: Floats, nodes: NDArray[np.void], place: int, row: int) -> int:
    node = nodes[place]
    value = frame[node.slot, np.uint64(row)]
    return node.next[np.uint64(2) if value != value else np.uint64(value >= node.threshold)]  # type: ignore[no-any-return]


@kernel(inline="always")
def _descend(
    frame: Floats,
    nodes: NDArray[np.void],
    ends: int,
    places: Lanes,
    walking: Lanes,
    first_row: int,
    spread: int,
) -> None:
    """Move every lane to an end. Lanes are consecutive rows if `spread` is 1, and the same row if it is 0."""
    count = len(places)
    for lane in range(count):
        walking[lane] = lane
    while count:
        listed, count = count, 0
        for entry in range(listed):
            walker = walking[entry]
            place = _advance(frame, nodes, places[walker], first_row + walker * spread)
            places[walker], walking[np.uint64(count)] = place, walker
            count += place >= ends


@kernel(inline="always")
def _add(total: float, term: float, single: int) -> float:
    return np.float64(np.float32(total) + np.float32(term)) if single else total + term


@step_kernel
def _walk(frame: Floats, step: StepData) -> None:
    """numbers: the nodes. table: a line for each end.

    integers: whether to add in 32 bits, the number of rows from which a sweep takes over or -1, the roots.
    """
    if 0 <= step.integers[1] <= frame.shape[1]:
        return
    nodes = records(step.numbers, _NODE, len(step.numbers) // _NODE_NUMBERS)
    single, roots, table = step.integers[0], step.integers[2:], step.table
    ends, columns, rows = table.shape[0], table.shape[1], frame.shape[1]
    sums = frame[step.outputs[0] : step.outputs[0] + columns]
    if rows == 1 and len(roots) == 1:  # One walk needs no lanes, which take longer to set up than it does.
        place = np.uint32(roots[0])
        while place >= ends:
            place = _advance(frame, nodes, place, 0)  # type: ignore[assignment,arg-type]
        for column in range(columns):
            sums[column, 0] = table[place, column]
        return
    sums[:] = 0
    lanes = np.empty((2, _LANES), np.uint32)
    if rows < min(len(roots), 16):  # With too few rows to fill the lanes, trees fill them.
        for row in range(rows):
            for first in range(0, len(roots), _LANES):
                places = lanes[0, : len(roots) - first]
                for lane in range(len(places)):
                    places[lane] = roots[first + lane]
                _descend(frame, nodes, ends, places, lanes[1], row, 0)
                for column in range(columns):
                    total = sums[column, row]
                    for lane in range(len(places)):
                        total = _add(total, table[places[lane], column], single)
                    sums[column, row] = total
        return
    for root in roots:  # Tree by tree, so that its nodes stay in the cache.
        for first in range(0, rows, _LANES):
            places = lanes[0, : rows - first]
            places[:] = root
            _descend(frame, nodes, ends, places, lanes[1], first, 1)
            for column in range(columns):
                line = sums[column, first:]
                for lane in range(len(places)):
                    line[lane] = _add(line[lane], table[places[lane], column], single)
