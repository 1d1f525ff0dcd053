"""Records of starts, ends and repeats become one row an event."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from knockon.core.events import SEVERITIES
from knockon.store.shapes import EVENTS, TIME

_NO_END = np.iinfo(np.int64).min
_CHUNK_ROWS = 1 << 22  # keeps a chunk's text within Arrow's 2 GiB


def merge_events(records: pa.Table) -> pa.Table:
    """One row for each (time, host, event), in that order, with its latest end and highest severity."""
    if not len(records):
        return EVENTS.empty_table()
    times = records["time"].cast(pa.int64()).to_numpy()
    hosts, host_names = _ranks(records["host"])
    kinds, kind_names = _ranks(records["event"])
    order, starts = _sort(times, (hosts, len(host_names)), (kinds, len(kind_names)))
    levels, level_names = _ranks(records["severity"])
    levels = np.array([SEVERITIES.index(name) for name in level_names.to_pylist()], np.int8)[levels]
    ends = records["end"].cast(pa.int64()).fill_null(_NO_END).to_numpy()[order]
    levels = levels[order]
    if len(starts) < len(order):
        ends, levels = np.maximum.reduceat(ends, starts), np.maximum.reduceat(levels, starts)
        order = order[starts]
    columns = [
        pa.array(times[order], TIME),
        _named(hosts[order], host_names),
        _named(kinds[order], kind_names),
        _named(levels, pa.array(SEVERITIES)),
        pa.array(ends, TIME, mask=ends == _NO_END),
    ]
    return pa.table(columns, schema=EVENTS)


def _ranks(names: pa.ChunkedArray) -> tuple[np.ndarray, pa.Array]:
    """Each row's place among the sorted distinct names, and those names."""
    coded = names.dictionary_encode().combine_chunks()
    distinct = pc.unique(coded.dictionary).sort()
    return pc.index_in(coded.dictionary, distinct).to_numpy()[coded.indices.to_numpy()], distinct


def _sort(times: np.ndarray, *tie_breaks: tuple[np.ndarray, int]) -> tuple[np.ndarray, np.ndarray]:
    """The rows' order, and where in it each run of equal rows starts.

    Each pass sorts one integer key that is nearly in order already, which is far faster than lexsort.
    """
    order = np.argsort(times, kind="stable")
    key = times[order]
    for codes, count in tie_breaks:
        key = np.cumsum(_differs(key)) * count + codes[order]
        moves = np.argsort(key, kind="stable")
        order, key = order[moves], key[moves]
    return order, np.flatnonzero(_differs(key))


def _differs(key: np.ndarray) -> np.ndarray:
    return np.concatenate(([True], key[1:] != key[:-1]))


def _named(codes: np.ndarray, names: pa.Array) -> pa.ChunkedArray:
    return pa.chunked_array(
        names.take(codes[at : at + _CHUNK_ROWS]) for at in range(0, len(codes), _CHUNK_ROWS)
    )
