"""A day's summary: the onsets of every series. Nothing after this stage reads the source."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from knockon.core.events import SEVERITIES
from knockon.engine.arrays import Array, Integers
from knockon.engine.kernels import kernel
from knockon.miner.rules.lists import find
from knockon.miner.rules.parameters import DAY, EPISODE_GAP, FILTER_SLOT, SECOND, Keys
from knockon.miner.rules.summarise import summary_cache
from knockon.miner.rules.summarise.counts import SeriesCounts
from knockon.miner.rules.summarise.onsets import Onsets, waits
from knockon.reading import Period
from knockon.sources.ordering import ranks
from knockon.sources.shapes import EVENTS, as_events

MAX_HOLD = 7 * DAY  # an earlier onset counts as this long before the alert fired

_SERIES = pa.schema(map(EVENTS.field, ("host", "event", "labels")))

T = TypeVar("T")

Summary = tuple[SeriesCounts, Onsets]  # a series' code is its row in the counts
Day = Callable[[], Onsets]  # a partition, which gives its onsets in the catalog's codes


def open_summary(period: Period, folder: Path | None, labelled: bool, hold: bool) -> Callable[[], Summary]:
    """A function that gives the period's summary: with `hold` from memory, and otherwise from `folder`.

    Unless `labelled`, labels are ignored, so that a series is a host and an event.
    """
    return _kept_if(hold, partial(_fetch, period, folder, labelled))


def counts_of(summary: Callable[[], Summary]) -> SeriesCounts:
    return summary()[0]


def open_day(summary: Callable[[], Summary], keys: Keys, hold: bool) -> Day:
    """The onsets of the series that have these keys, each coded as its key's place."""

    def load() -> Onsets:
        counts, onsets = summary()
        codes, known = find(keys, counts.keys)
        return onsets.renumbered(np.where(known, codes, -1))

    return _kept_if(hold, load)


def file_name(period: Period) -> str:
    return f"day-{period.start:.0f}"


def summarise(events: pa.Table, start: int) -> Summary:
    """The summary of the events of the day that begins at `start`."""
    events = as_events(events)
    series, keys = ranks(pa.chunked_array([_series_keys(events)]))
    fired, began = (
        times.cast(pa.int64()).to_numpy() // 1000 - start
        for times in (events["time"], pc.coalesce(events["onset"], events["time"]))
    )
    holds = np.clip(fired - began, 0, MAX_HOLD)
    order = np.argsort((fired - holds) << 32 | series, kind="stable")
    onsets = Onsets(start, (fired - holds)[order].astype(np.int32), series[order].astype(np.int32))
    times, severities = onsets.times, pc.index_in(events["severity"], pa.array(SEVERITIES)).to_numpy()
    counted = [
        *(series[severities == level] for level in range(len(SEVERITIES))),
        onsets.series[waits(times // FILTER_SLOT, onsets.series) > 0],
        onsets.series[waits(times, onsets.series) > EPISODE_GAP],
    ]
    totals = [np.bincount(codes, minlength=len(keys)) for codes in counted]
    totals.append(np.bincount(series, holds, len(keys)).astype(np.int64))
    first, last = np.full(len(keys), len(order)), np.zeros(len(keys), np.int64)
    np.minimum.at(first, onsets.series, np.arange(len(order)))
    np.maximum.at(last, onsets.series, np.arange(len(order)))
    names = events.select(_SERIES.names).take(order[first]).cast(_SERIES)
    return SeriesCounts(names, keys.to_numpy(), np.column_stack(totals), times[first], times[last]), onsets


def _series_keys(events: pa.Table) -> Keys:
    """A hash of each event's series, which is the same in every process and for labels in any order."""
    labels = [np.zeros(0, np.uint64)]
    for maps in events["labels"].chunks:
        bounds = maps.offsets.to_numpy()
        pairs = _hashes(
            *(pa.chunked_array([part[bounds[0] : bounds[-1]]]) for part in (maps.keys, maps.items))
        )
        labels.append(np.diff(np.append(np.uint64(0), pairs.cumsum())[bounds - bounds[0]]))
    # Tripled, so that a host and an event do not hash like a label and its value.
    keys: Keys = _hashes(events["host"], events["event"]) * np.uint64(3) + np.concatenate(labels)
    return keys


def _hashes(*columns: pa.ChunkedArray) -> Keys:
    """A hash of each row's texts."""
    hashes = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        texts = column.cast(pa.large_string()).fill_null("").combine_chunks()
        _, bounds, letters = (memoryview(buffer or b"").toreadonly() for buffer in texts.buffers())
        _add_texts(np.frombuffer(letters, np.uint8), np.frombuffer(bounds, np.int64)[texts.offset :], hashes)
    return hashes


@kernel
def _add_texts(letters: Array, bounds: Integers, hashes: Keys) -> None:
    """Carry each row's hash on through its text by FNV-1a, and then spread its bits."""
    for row in range(len(hashes)):
        value = hashes[row] + np.uint64(0xCBF29CE484222325)
        for at in range(bounds[row], bounds[row + 1]):
            value = (value ^ letters[at]) * np.uint64(0x100000001B3)
        value = (value ^ value >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
        hashes[row] = value ^ value >> np.uint64(27)


def _kept_if(hold: bool, load: Callable[[], T]) -> Callable[[], T]:
    if not hold:
        return load
    value = load()
    return lambda: value


def _fetch(period: Period, folder: Path | None, labelled: bool) -> Summary:
    start, fingerprint = round(period.start * SECOND), f"{period.fingerprint} {labelled}"
    if folder and (arrays := summary_cache.read(folder, file_name(period), fingerprint)):
        names = pa.ipc.open_stream(arrays.pop("names").data).read_all()
        onsets = Onsets(start, arrays.pop("offsets"), arrays.pop("series"))
        return SeriesCounts(names, **arrays), onsets
    events = period.read()
    counts, onsets = summarise(
        events if labelled else events.select(set(events.column_names) - {"labels"}), start
    )
    if folder:
        sink, options = pa.BufferOutputStream(), pa.ipc.IpcWriteOptions(compression="lz4")
        with pa.ipc.new_stream(sink, _SERIES, options=options) as writer:
            writer.write_table(counts.names)
        arrays = counts._asdict() | {"offsets": onsets.offsets, "series": onsets.series}
        arrays["names"] = np.frombuffer(sink.getvalue(), np.uint8)
        summary_cache.write(folder, file_name(period), fingerprint, arrays)
    return counts, onsets
