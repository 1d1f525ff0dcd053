"""Samples in the long form, a row for each value, become a row for each time and host."""

import logging
from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import pyarrow as pa

from knockon.core.errors import InputError
from knockon.core.times import format_time
from knockon.sources.ordering import differs, ranks, sort_rows
from knockon.sources.shapes import MAX_ATTRIBUTES, SAMPLE_KEYS

_CHUNK_CELLS = 1 << 22  # values that each have their own time make a table that is nearly all empty

log = logging.getLogger(__name__)


def widened(long: pa.Table, where: str, skip_bad_rows: bool) -> Iterator[pa.Table]:
    """`long` has four columns: time, host, the attribute's name and its value."""
    long = long.drop_null()
    if not len(long):
        yield long.select(SAMPLE_KEYS.names)
        return
    times, values = long[0].cast(pa.int64()).to_numpy(), long[3].to_numpy()
    (hosts, host_names), (columns, names) = ranks(long[1]), ranks(long[2])
    if len(names) > MAX_ATTRIBUTES:
        raise InputError(f"{where}: {long.field(2).name!r} names over {MAX_ATTRIBUTES:,} attributes")
    order, starts = sort_rows(times, (hosts, len(host_names)), (columns, len(names)))
    firsts = np.repeat(values[order[starts]], np.diff(starts, append=len(order)))
    if len(clashes := order[values[order] != firsts]):
        if not skip_bad_rows:
            raise _clash(long, int(clashes[0]), where)
        log.warning(f"{where}: skipped {len(clashes):,} second values for one time, host and attribute")
    order = order[starts]
    begins = differs(times[order]) | differs(hosts[order])
    rows, edges = np.cumsum(begins) - 1, np.flatnonzero(begins)
    headings = [f"{name}_" if name in SAMPLE_KEYS.names else name for name in names.to_pylist()]
    for first, last in pairwise([*edges[:: _CHUNK_CELLS // len(names)], len(order)]):
        chosen = order[first:last]
        keys = long.select(SAMPLE_KEYS.names).take(chosen[begins[first:last]])
        cells = np.full((len(names), len(keys)), np.nan)
        cells[columns[chosen], rows[first:last] - rows[first]] = values[chosen]
        attributes = (pa.array(column, mask=np.isnan(column)) for column in cells)
        yield pa.table([*keys.columns, *attributes], names=SAMPLE_KEYS.names + headings)


def _clash(long: pa.Table, row: int, where: str) -> InputError:
    time, host, name, _ = (column[row] for column in long.columns)
    return InputError(
        f"{where}: {host.as_py()!r} has two values of {name.as_py()!r} at {format_time(time.value / 1e6)}; "
        "give each series its own name, or keep the first with --skip-bad-rows"
    )
