"""Stream features over a stored past, for training and for scoring a file."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from knockon.engine.arrays import Array, Flags, Floats, Integers
from knockon.reading import (
    Source,
    is_store,
    open_events,
    open_samples,
    read_events,
    read_samples,
    source_kind,
)
from knockon.scoring.models.features import ANY_EVENT, Feature, is_windowed
from knockon.sources.options import ReadOptions
from knockon.sources.shapes import events_table, to_seconds


class HostValues(NamedTuple):
    """Each host has the rows from its bound to the next. Times are in seconds, and ascend within a host."""

    bounds: Integers
    times: Floats
    values: Array

    def where(self, chosen: Flags) -> "HostValues":
        if chosen.all():
            return self
        rows = np.flatnonzero(chosen)
        return HostValues(np.searchsorted(rows, self.bounds), self.times[rows], self.values[rows])


@dataclass(frozen=True)
class Histories:
    """Hosts' events and samples, laid end to end so that one call computes a feature for them all."""

    hosts: pa.Array
    kinds: list[str]
    events: HostValues
    """A value is a place in `kinds`."""
    samples: dict[str, HostValues]
    _starts: dict[str, HostValues] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, events: pa.Table | None, samples: pa.Table | None = None) -> "Histories":
        """From tables in time order."""
        events = events_table([]) if events is None else events
        samples = events.select(["time", "host"]).slice(0, 0) if samples is None else samples
        hosts = pa.chunked_array([table["host"].unique() for table in (events, samples)]).unique()
        kinds = events["event"].combine_chunks().dictionary_encode()
        rows = _by_host(events, hosts)
        started = rows._replace(values=kinds.indices.to_numpy()[rows.values])
        rows, sampled = _by_host(samples, hosts), {}
        for name in samples.drop_columns(["time", "host"]).column_names:
            values = samples[name].to_numpy()[rows.values]
            if (known := np.isfinite(values)).any():
                sampled[name] = rows._replace(values=values).where(known)
        return cls(hosts, kinds.dictionary.to_pylist(), started, sampled)

    def __len__(self) -> int:
        return len(self.hosts)

    def without_kinds(self, kinds: Collection[str]) -> "Histories":
        return replace(self, events=self.events.where(~self._is_among(kinds)))

    def starts(self, kind: str) -> HostValues:
        """The events of a kind, each with its time as its value."""
        if kind not in self._starts:
            found = self.events if kind == ANY_EVENT else self.events.where(self._is_among([kind]))
            self._starts[kind] = found._replace(values=found.times)
        return self._starts[kind]

    def feature(self, feature: Feature, bounds: Integers, moments: Floats) -> Floats:
        """At `moments`, which are laid out as a series is."""
        source = self.starts(feature.source) if feature.of_events else self.samples.get(feature.source)
        if source is None:
            return np.full(len(moments), np.nan)
        return feature.at_hosts(bounds, moments, *source)

    def _is_among(self, kinds: Collection[str]) -> Flags:
        return np.array([kind in kinds for kind in self.kinds], bool).take(self.events.values)


def lacks_features(inputs: Collection[str], columns: Collection[str]) -> bool:
    """Whether a model reads windows of a stream that a source's columns don't already hold."""
    return any(is_windowed(name) and name not in columns for name in inputs)


def feature_rows(source: Source, inputs: Collection[str], options: ReadOptions | None = None) -> pa.Table:
    """For each row of a file, or each event of a store: its time, host, event and a model's inputs."""
    features = {name: Feature.parse(name) for name in inputs if name not in ("time", "host")}
    events = samples = None
    if is_store(source):
        rows = events = read_events(source, options)
        if not all(feature.of_events for feature in features.values()):
            samples = read_samples(source, options)
    elif source_kind(source, options) == "events":
        rows, events = pa.concat_tables(open_events(source, options).records()), read_events(source, options)
    else:
        rows = pa.concat_tables(open_samples(source, options).samples())
        samples = read_samples(source, options)
    past, in_time = Histories.of(events, samples), np.argsort(to_seconds(rows["time"]), kind="stable")
    bounds, times, places = _by_host(rows.select(["time", "host"]).take(in_time), past.hosts)
    back = np.argsort(in_time[places])
    values = {
        name: pa.array(past.feature(feature, bounds, times)[back], from_pandas=True)
        for name, feature in features.items()
    }
    return pa.table(
        {name: rows[name] for name in ("time", "host", "event") if name in rows.column_names} | values
    )


def _by_host(table: pa.Table, hosts: pa.Array) -> HostValues:
    """Of a table in time order. Its values are the table's row numbers."""
    host = pc.index_in(table["host"], hosts).to_numpy().astype(np.min_scalar_type(len(hosts)))
    rows = np.argsort(host, kind="stable")  # a radix sort, while the numbers fit 16 bits
    return HostValues(
        np.searchsorted(host[rows], np.arange(len(hosts) + 1)), to_seconds(table["time"])[rows], rows
    )
