"""Records of starts, ends and repeats become one row an event."""

import numpy as np
import pyarrow as pa

from knockon.core.events import SEVERITIES
from knockon.sources.ordering import ranks, sort_rows
from knockon.sources.shapes import EVENTS, TIME

_NO_END = np.iinfo(np.int64).min
_CHUNK_ROWS = 1 << 22  # keeps a chunk's text within Arrow's 2 GiB


def merge_events(records: pa.Table) -> pa.Table:
    """One row for each (time, host, event), in that order, with its latest end and highest severity."""
    if not len(records):
        return EVENTS.empty_table()
    times = records["time"].cast(pa.int64()).to_numpy()
    hosts, host_names = ranks(records["host"])
    kinds, kind_names = ranks(records["event"])
    order, starts = sort_rows(times, (hosts, len(host_names)), (kinds, len(kind_names)))
    levels, level_names = ranks(records["severity"])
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


def _named(codes: np.ndarray, names: pa.Array) -> pa.ChunkedArray:
    return pa.chunked_array(
        names.take(codes[at : at + _CHUNK_ROWS]) for at in range(0, len(codes), _CHUNK_ROWS)
    )
