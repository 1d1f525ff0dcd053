"""A table through a model, a frame of rows at a time."""

import functools
import math
from collections.abc import Mapping
from datetime import UTC
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from knockon.core.errors import InputError
from knockon.engine import ThreadEngine
from knockon.engine.arrays import Floats
from knockon.pmml.reading.datatypes import ABSENT, Symbols
from knockon.pmml.running.columns import distinct, read_column, write_column
from knockon.pmml.running.host_memory import HostMemory
from knockon.pmml.running.linked import LinkedModel
from knockon.pmml.running.names import match_columns
from knockon.sources.cells import as_times
from knockon.sources.columns import find_roles
from knockon.sources.spellings import DateOrder, find_date_order

_NO_TIME = np.inf  # in place of the number of a fault
_FRAME_NUMBERS = 1 << 23
_CACHED_NUMBERS = 1 << 19  # The slots in use should stay in the processor's cache.
_FRAME_ROWS = 4096 + 32  # not a power of two, with which all slots would compete for the same cache lines


def predict_table(model: LinkedModel, history: HostMemory, symbols: Symbols, data: Any) -> pa.Table:
    """A row of results for each row of whatever `pyarrow.table` takes."""
    table = pa.table(data)
    names = match_columns(model.inputs, table.column_names)
    given = {
        slot: read_column(table[names[field.name]], field, symbols)
        if field.name in names
        else np.full(len(table), ABSENT)
        for slot, field in enumerate(model.inputs)
    }
    if model.remembers:
        results = _run_in_time_order(model, history, table, names, given, symbols)
    else:
        results = _run(model, history, len(table), given, symbols)
    faults = results[-1]

    def reason(row: int) -> str:
        if faults[row] == _NO_TIME:
            return "the model needs rows in time order, and this one's time cannot be read"
        return model.explain(faults[row], lambda name: table[names[name]][row].as_py())

    refused = np.flatnonzero(faults >= 0)
    results[:-1, refused] = np.nan
    reasons = pa.array(map(reason, refused.tolist()), pa.string())
    errors = pc.replace_with_mask(pa.nulls(len(table), pa.string()), faults >= 0, reasons)
    columns = {
        field.name: write_column(numbers, field, symbols)
        for field, numbers in zip(model.outputs, results, strict=False)
    }
    return pa.table(columns | {model.error_column: errors})


def _run(
    model: LinkedModel,
    history: HostMemory,
    rows: int,
    given: Mapping[int, Floats],
    symbols: Symbols,
    groups: Floats | None = None,
) -> Floats:
    """A line for each result, then the faults. `groups` is sorted, and the rows of one go in turn."""
    executable, engine = model.executable, ThreadEngine()
    results = np.empty((len(model.result_slots), rows))
    room = min(_CACHED_NUMBERS // executable.slots_in_use, _FRAME_NUMBERS // executable.slots)
    size = min(_FRAME_ROWS, room // 64 * 64 + 32 if room >= 32 else max(room, 1))

    def run_part(part: tuple[int, int]) -> None:
        frame = np.empty((0, 0))
        for start in range(*part, size):
            stop = min(start + size, part[1])
            if frame.shape[1] != stop - start:
                frame = executable.new_frame(stop - start)
            for slot, numbers in given.items():
                frame[slot] = numbers[start:stop]
            executable.run(frame, history.memory, symbols)
            results[:, start:stop] = frame[model.result_slots]

    starts = np.arange(0, rows, max(math.ceil(rows / engine.slots), size))
    if groups is not None:
        starts = np.searchsorted(groups, groups[starts])
    engine.partitions(pairwise([*starts.tolist(), rows])).map(run_part)
    return results


def _run_in_time_order(
    model: LinkedModel,
    history: HostMemory,
    table: pa.Table,
    names: Mapping[str, str],
    given: Mapping[int, Floats],
    symbols: Symbols,
) -> Floats:
    roles = find_roles(table.column_names, {}, "the table")
    lines = {
        slot: _lines(history, blocks, [row_hosts(table, roles), *(table[names[name]] for name in blocks)])
        for blocks, slot in model.memory_plan.line_slots.items()
    }
    order = np.arange(len(table))
    if "time" in roles:
        times = row_times(table, roles["time"])
        order = pc.sort_indices(times)[: len(times) - times.null_count].to_numpy()
    # Rows that share no line of memory can go to different threads.
    groups = next(iter(lines.values())) if len(lines) == 1 else np.zeros(len(table))
    order = order[np.argsort(groups[order], kind="stable")]
    ordered = {slot: numbers[order] for slot, numbers in {**given, **lines}.items()}
    results = np.full((len(model.result_slots), len(table)), _NO_TIME)
    results[:, order] = _run(model, history, len(order), ordered, symbols, groups[order])
    return results


def _lines(history: HostMemory, blocks: tuple[str, ...], keys: list[pa.ChunkedArray]) -> Floats:
    """Each row's line of memory, from its host and then the fields that mark its block."""
    cells, places = zip(*map(distinct, keys), strict=True)
    groups = np.zeros(len(keys[0]), np.int64)
    for more, known in zip(places, cells, strict=True):
        _, examples, groups = np.unique(groups * len(known) + more, return_index=True, return_inverse=True)
    columns = (map(known.__getitem__, at[examples].tolist()) for known, at in zip(cells, places, strict=True))
    lines = [history.line(host, blocks, block) for host, *block in zip(*columns, strict=True)]
    return np.array(lines, np.float64)[groups]


def row_hosts(table: pa.Table, roles: Mapping[str, str]) -> pa.ChunkedArray:
    return table[roles["host"]] if "host" in roles else pa.chunked_array([pa.nulls(len(table), pa.string())])


def row_times(table: pa.Table, name: str) -> pa.Array:
    """Microseconds since 1970; null where a cell is no time."""
    column = table[name].combine_chunks()

    @functools.cache
    def date_order() -> DateOrder | None:
        try:
            return find_date_order(column.drop_null().unique().to_pylist(), f"the column {name!r}")
        except InputError as error:  # Its advice names an option that scoring lacks.
            raise InputError(f"{str(error).rpartition(';')[0]}; write the year first") from None

    return as_times(column, UTC, date_order).cast(pa.int64())
