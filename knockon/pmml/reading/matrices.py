"""The Matrix element, in its dense, diagonal, symmetric and sparse forms."""

import numpy as np

from knockon.engine.arrays import Floats
from knockon.pmml.reading.document import Element

MAX_CELLS = 50_000_000


def zeros(rows: int, columns: int, source: Element) -> Floats:
    """A table whose size a file states, which a small file could make huge."""
    if rows * columns > MAX_CELLS:
        source.refuse(f"is past the limit of {MAX_CELLS:,} numbers in one table")
    return np.zeros((rows, columns))


def read_matrix(matrix: Element, rows: int) -> Floats:
    """It has this many rows, and no more columns than that; those that it lacks hold zeros."""
    kind = matrix.choice("kind", ("any", "diagonal", "symmetric"), "any")
    lines = [[array.to_number(item) for item in array.items()] for array in matrix.all("Array")]
    table = zeros(rows, rows, matrix)
    table[:] = matrix.number("offDiagDefault", 0)
    np.fill_diagonal(table, matrix.number("diagDefault", 0))
    if lines and (len(lines) != (1 if kind == "diagonal" else rows) or max(map(len, lines)) > rows):
        matrix.refuse(f"does not have a row for each of {rows} categories")
    for row, line in enumerate(lines):
        places = np.arange(len(line))
        table[places if kind == "diagonal" else row, places] = line
    for cell in matrix.all("MatCell"):
        row, column = (cell.count(name, least=1, most=rows) - 1 for name in ("row", "col"))
        table[row, column] = cell.to_number(cell.text)
    return np.tril(table) + np.tril(table, -1).T if kind == "symmetric" else table
