"""Records of starts, ends and repeats become one row an event."""

import numpy as np
import pyarrow as pa

from knockon.core.events import SEVERITIES
from knockon.sources.label_maps import has_labels, label_codes, label_counts, no_labels, take
from knockon.sources.ordering import ranks, sort_rows
from knockon.sources.shapes import EVENTS, TIME, as_events

_NEVER = np.iinfo(np.int64).min
_ALWAYS = np.iinfo(np.int64).max


def series_codes(events: pa.Table) -> tuple[np.ndarray, pa.Table]:
    """Each row's place among the sorted distinct series, and those as `host`, `event` and `labels`."""
    if not len(events):
        return np.zeros(0, np.int64), EVENTS.empty_table().select(["host", "event", "labels"])
    parts = {"host": ranks(events["host"]), "event": ranks(events["event"])}
    parts["labels"] = label_codes(events["labels"])
    codes = np.zeros(len(events), np.int64)
    for each, names in parts.values():
        if len(names) > 1:
            codes, _ = ranks(pa.chunked_array([codes.astype(np.int64) * len(names) + each]))
    examples = np.empty(codes.max() + 1, np.int64)
    examples[codes] = np.arange(len(codes))
    return codes, pa.table({name: take(names, each[examples]) for name, (each, names) in parts.items()})


def merge_events(records: pa.Table) -> pa.Table:
    """One row for each time and series, in that order.

    It has the highest severity, the latest end and the earliest onset of its records.
    """
    if not len(records):
        return EVENTS.empty_table()
    records = as_events(records)
    times = records["time"].cast(pa.int64()).to_numpy()
    keys = [ranks(records["host"]), ranks(records["event"]), label_codes(records["labels"])]
    runs = _Runs(*sort_rows(times, *((codes, len(names)) for codes, names in keys)))
    hosts, kinds, labels = (take(names, codes[runs.firsts]) for codes, names in keys)
    levels, level_names = ranks(records["severity"])
    levels = np.array([SEVERITIES.index(name) for name in level_names.to_pylist()], np.int8)[levels]
    ends = runs.time(np.maximum, records["end"], _NEVER)
    columns = [
        pa.array(times[runs.firsts], TIME),
        hosts,
        kinds,
        take(pa.array(SEVERITIES), runs.reduce(np.maximum, levels)),
        ends,
        runs.time(np.minimum, records["onset"], _ALWAYS),
        labels,
        _annotations(records, runs),
        runs.any(records["lasting"]),
        _expired(records, runs),
    ]
    return pa.table(columns, schema=EVENTS)


class _Runs:
    """The records of each event, as `sort_rows` gives them, and ways to make one value of theirs."""

    def __init__(self, order: np.ndarray, starts: np.ndarray) -> None:
        self._order, self._starts = order, starts
        self.firsts = order[starts] if len(starts) < len(order) else order

    def reduce(self, function: np.ufunc, values: np.ndarray) -> np.ndarray:
        ordered: np.ndarray = values[self._order]
        return function.reduceat(ordered, self._starts) if len(self._starts) < len(ordered) else ordered

    def time(self, function: np.ufunc, times: pa.ChunkedArray, missing: int) -> pa.Array:
        if times.null_count == len(times):
            return pa.nulls(len(self.firsts), TIME)
        chosen = self.reduce(function, _micros(times, missing))
        return pa.array(chosen, TIME, mask=chosen == missing)

    def any(self, flags: pa.ChunkedArray) -> pa.Array:
        if not any(chunk.true_count for chunk in flags.chunks):
            return pa.nulls(len(self.firsts), pa.bool_()).is_valid()
        return pa.array(self.reduce(np.logical_or, flags.to_numpy()))


def _annotations(records: pa.Table, runs: _Runs) -> pa.Array | pa.ChunkedArray:
    """Those of an end, if it has any, which are later than the start's."""
    if not has_labels(records["annotations"]):
        return no_labels(len(runs.firsts))
    maps = records["annotations"]
    if pa.types.is_map(maps.type):
        filled = np.concatenate([label_counts(chunk) for chunk in maps.chunks]) > 0
    else:
        filled = maps.is_valid().to_numpy()
    worth = filled * (1 + records["end"].is_valid().to_numpy())
    chosen = take(maps, runs.reduce(np.maximum, np.arange(len(maps)) + worth * len(maps)) % len(maps))
    if pa.types.is_map(maps.type):
        return chosen
    codes, distinct = label_codes(chosen)
    return take(distinct, codes)


def _expired(records: pa.Table, runs: _Runs) -> pa.Array:
    """Whether the latest end is an expiry. A recovery at the same moment wins."""
    flags = runs.any(records["expired"])
    if not flags.true_count:
        return flags
    ends, expired = _micros(records["end"], _NEVER), records["expired"].to_numpy()
    expiries, recoveries = (
        runs.reduce(np.maximum, np.where(its, ends, _NEVER)) for its in (expired, ~expired)
    )
    return pa.array(expiries > recoveries)


def _micros(times: pa.ChunkedArray, missing: int) -> np.ndarray:
    micros: np.ndarray = times.cast(pa.int64()).fill_null(missing).to_numpy()
    return micros
