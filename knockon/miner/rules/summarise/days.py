"""A day's summary: the onsets of every series. Nothing after this stage reads the source."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from knockon.core.events import SEVERITIES
from knockon.engine.arrays import Integers, bounds_of, expand
from knockon.miner.rules.parameters import DAY, SECOND, Keys
from knockon.miner.rules.summarise import summary_cache
from knockon.miner.rules.time_lists import TimeLists, sorted_together
from knockon.reading import Period
from knockon.sources.label_maps import label_counts
from knockon.sources.merge import series_codes
from knockon.sources.shapes import as_events

MAX_HOLD = 7 * DAY  # an earlier onset counts as this long before the alert fired


@dataclass(frozen=True)
class Day:
    """The events that fired on one day: a row for each series, in the order of the keys."""

    start: int
    series: pa.Table  # host, event and labels
    keys: Keys
    hosts: Keys
    kinds: Keys
    severities: np.ndarray  # the series' events at each of SEVERITIES
    holds: Integers  # from onset to firing, summed over its events
    offsets: np.ndarray  # each series' onsets in turn, in 32 bits from the day's start; some are before it

    @property
    def starts(self) -> TimeLists:
        """The onsets, from the start of the day."""
        return TimeLists(self.keys, bounds_of(self.severities.sum(axis=1)), self.offsets.astype(np.int64))


@dataclass(frozen=True)
class DayHandle:
    """A partition: a summary that is in memory, or that is fetched from its folder whenever it is needed."""

    start: int
    load: Callable[[], Day]


def open_day(period: Period, folder: Path | None, hold: bool, labelled: bool) -> DayHandle:
    """The period's summary, from `folder` if it is there. With `hold`, it stays in memory.

    Unless `labelled`, labels are ignored, so that a series is a host and an event.
    """
    start = round(period.start * SECOND)
    if not hold:
        return DayHandle(start, lambda: _fetch(period, folder, labelled))
    day = _fetch(period, folder, labelled)
    return DayHandle(start, lambda: day)


def file_name(period: Period) -> str:
    return f"day-{period.start:.0f}"


def summarise(events: pa.Table, start: int) -> Day:
    """The summary of the events of the day that begins at `start`."""
    events = as_events(events)
    codes, series = series_codes(events)
    hosts, kinds = _hash_texts(series["host"]), _hash_texts(series["event"])
    keys = _mix(_mix(hosts) + kinds) + _hash_labels(series["labels"].combine_chunks())
    order = np.argsort(keys)
    row = np.argsort(order)[codes]
    severity = pc.index_in(events["severity"], pa.array(SEVERITIES)).to_numpy()
    severities = np.bincount(row * len(SEVERITIES) + severity, minlength=len(keys) * len(SEVERITIES))
    fired, began = (
        times.cast(pa.int64()).to_numpy() // 1000 - start
        for times in (events["time"], pc.coalesce(events["onset"], events["time"]))
    )
    holds = np.clip(fired - began, 0, MAX_HOLD)
    return Day(
        start=start,
        series=series.take(order),
        keys=keys[order],
        hosts=hosts[order],
        kinds=kinds[order],
        severities=severities.reshape(-1, len(SEVERITIES)).astype(np.int32),
        holds=np.bincount(row, holds, len(keys)).astype(np.int64),
        offsets=sorted_together(row, fired - holds)[1].astype(np.int32),
    )


def _hash_texts(texts: pa.Array | pa.ChunkedArray) -> Keys:
    """A hash of each text that is the same in every process. A million pod names are too many for hashlib."""
    distinct = pc.unique(texts)
    _, offsets, data = distinct.cast(pa.large_binary()).buffers()
    bounds = np.frombuffer(offsets, np.int64, len(distinct) + 1)
    letters = expand(np.diff(bounds))[1] << 8 | np.frombuffer(data or b"", np.uint8, bounds[-1])
    hashes: Keys = _mix(_sums(_mix(letters.view(np.uint64)), bounds))[pc.index_in(texts, distinct).to_numpy()]
    return hashes


def _hash_labels(maps: pa.MapArray) -> Keys:
    if not len(maps.keys):
        return np.zeros(len(maps), np.uint64)
    return _sums(_mix(_mix(_hash_texts(maps.keys)) + _hash_texts(maps.items)), bounds_of(label_counts(maps)))


def _sums(values: Keys, bounds: Integers) -> Keys:
    return np.diff(np.append(np.uint64(0), values.cumsum())[bounds])


def _mix(values: Keys) -> Keys:
    """SplitMix64's step, which spreads every bit over the word."""
    values = values + np.uint64(0x9E3779B97F4A7C15)
    values = (values ^ values >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ values >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return values ^ values >> np.uint64(31)


def _fetch(period: Period, folder: Path | None, labelled: bool) -> Day:
    start, fingerprint = round(period.start * SECOND), f"{period.fingerprint} {labelled}"
    if folder and (arrays := summary_cache.read(folder, file_name(period), fingerprint)):
        return Day(start, pa.ipc.open_stream(arrays.pop("series").data).read_all(), **arrays)
    events = period.read()
    day = summarise(events if labelled else events.select(set(events.column_names) - {"labels"}), start)
    if folder:
        arrays = {name: value for name, value in vars(day).items() if isinstance(value, np.ndarray)}
        sink, options = pa.BufferOutputStream(), pa.ipc.IpcWriteOptions(compression="lz4")
        with pa.ipc.new_stream(sink, day.series.schema, options=options) as writer:
            writer.write_table(day.series)
        arrays["series"] = np.frombuffer(sink.getvalue(), np.uint8)
        summary_cache.write(folder, file_name(period), fingerprint, arrays)
    return day
