"""Stream features over a stored past, for training and for scoring a file."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from knockon.scoring.features import ANY_EVENT, Feature, Floats, is_windowed
from knockon.store.options import ReadOptions
from knockon.store.sources import Source, is_store, open_reader, read_events, read_samples, source_kind

_NEVER: Floats = np.empty(0)


@dataclass
class HostHistory:
    """Times are in seconds, and ascend."""

    events: dict[str, Floats] = field(default_factory=dict)
    samples: dict[str, tuple[Floats, Floats]] = field(default_factory=dict)

    def starts(self, kind: str) -> Floats:
        return self.events.get(kind, _NEVER)

    def feature(self, feature: Feature, moments: Floats) -> Floats:
        if feature.of_events:
            return feature.at(moments, self.starts(feature.source), self.starts(feature.source))
        return feature.at(moments, *self.samples.get(feature.source, (_NEVER, _NEVER)))


def histories(events: pa.Table | None, samples: pa.Table | None) -> dict[str, HostHistory]:
    """Each host's past, from tables in time order."""
    hosts: dict[str, HostHistory] = defaultdict(HostHistory)
    if events is not None:
        times, kinds = seconds(events), events["event"].combine_chunks()
        for host, rows in _groups(events["host"].combine_chunks()):
            hosts[host].events = {kind: times[rows[among]] for kind, among in _groups(kinds.take(rows))}
            hosts[host].events[ANY_EVENT] = times[rows]
    if samples is not None:
        times, groups = seconds(samples), list(_groups(samples["host"].combine_chunks()))
        for name in samples.drop_columns(["time", "host"]).column_names:
            values = samples[name].to_numpy()
            for host, rows in groups:
                if len(known := rows[np.isfinite(values[rows])]):
                    hosts[host].samples[name] = times[known], values[known]
    return dict(hosts)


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
        rows, events = pa.concat_tables(open_reader(source, options).events()), read_events(source, options)
    else:
        rows, samples = (
            pa.concat_tables(open_reader(source, options).samples()),
            read_samples(source, options),
        )
    hosts, times = histories(events, samples), seconds(rows)
    columns = {name: np.empty(len(rows)) for name in features}
    for host, places in _groups(rows["host"].combine_chunks()):
        places = places[np.argsort(times[places], kind="stable")]
        for name, feature in features.items():
            columns[name][places] = hosts.get(host, HostHistory()).feature(feature, times[places])
    values = {name: pa.array(column, from_pandas=True) for name, column in columns.items()}
    return pa.table(
        {name: rows[name] for name in ("time", "host", "event") if name in rows.column_names} | values
    )


def seconds(table: pa.Table) -> Floats:
    return np.asarray(table["time"].cast(pa.int64()).to_numpy() / 1e6)


def _groups(names: pa.Array) -> Iterator[tuple[str, NDArray[np.intp]]]:
    """Each name with the places that hold it, in order."""
    coded = pc.dictionary_encode(names)
    codes = coded.indices.to_numpy()
    places = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
    return zip(coded.dictionary.to_pylist(), places, strict=False)
