"""The walk and the sweep of a decision graph, against a naive twin."""

import math
import random

import numpy as np
import pytest

from knockon.pmml.compiling.decisions import Graph
from knockon.pmml.compiling.program import Program
from knockon.pmml.reading.datatypes import Symbols
from knockon.pmml.running.interpreter import NO_MEMORY

FIELDS = 3


def grow(chance, graph, depth):
    """A place in the graph, and a function that gives the same outcome for a row."""
    if depth == 0 or chance.random() < 0.1:
        outcome = chance.randint(-99, 99)
        return graph.end(outcome), lambda row: outcome
    slot, threshold = (
        chance.randrange(FIELDS),
        chance.choice([chance.randint(-400, 400)] * 9 + [math.inf, math.nan]),
    )
    ways = [grow(chance, graph, depth - 1) for _ in range(2)]
    ways.append(chance.choice([*ways, grow(chance, graph, 0)]))

    def decide(row):
        return ways[2 if math.isnan(row[slot]) else int(row[slot] >= threshold)][1](row)

    return graph.test(slot, threshold, *(place for place, _ in ways)), decide


@pytest.mark.parametrize(("trees", "depth"), [(1, 0), (1, 6), (150, 4), (4, 10)])
@pytest.mark.parametrize(("rows", "missing"), [(1, 0), (15, 0.2), (63, 0.2), (1100, 0), (1100, 0.2)])
def test_a_forest_adds_up_the_same_for_any_number_of_rows(trees, depth, rows, missing):
    chance, program = random.Random(trees), Program(FIELDS, Symbols())
    graph = Graph(program)
    forest = [grow(chance, graph, depth) for _ in range(trees)]
    walks = graph.walks([root for root, _ in forest])
    sums = walks.sums([[outcome, 1] for outcome in walks.outcomes], single=rows % 2 == 0)
    cells = [*range(-400, 401), math.inf, -math.inf]
    table = [
        [math.nan if chance.random() < missing else chance.choice(cells) for _ in range(FIELDS)]
        for _ in range(rows)
    ]

    executable = program.link(sums)
    frame = executable.new_frame(rows)
    frame[:FIELDS] = np.transpose(table)
    executable.run(frame, NO_MEMORY, program.symbols)

    assert frame[sums[0].slot].tolist() == [sum(decide(row) for _, decide in forest) for row in table]
    assert set(frame[sums[1].slot]) == {trees}
