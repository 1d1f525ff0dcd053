"""Reading events and samples into partitions of whole hosts."""

from collections import Counter
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from knockon.engine import Engine, Partitions
from knockon.engine.arrays import Floats
from knockon.learn.settings import Training
from knockon.learn.site_privacy import MIN_GROUP_ROWS, MIN_SITE_ROWS, read_sites, shareable, without_rare
from knockon.reading import Source, is_store, open_store, read_events, read_samples
from knockon.scoring.models.features import ANY_EVENT
from knockon.scoring.models.history import Histories
from knockon.sources.options import ReadOptions
from knockon.store import Store


class FleetCounts(NamedTuple):
    hosts: int
    kinds: Counter[str]
    attributes: Counter[str]


def read_fleet(
    source: Source, options: ReadOptions | None, training: Training, engine: Engine
) -> Partitions[Histories]:
    if training.federated:
        return read_sites(engine, _read_site, options, str(training.event))
    events = read_events(source, options)
    hosts = set(events["host"].unique().to_pylist())
    if not is_store(source):
        return engine.partitions(_of(events, run) for run in _share_out(hosts, engine)).map(Histories.of)
    opened = open_store(source)
    runs = _share_out(hosts | set(opened.sites()), engine)
    span = (options or ReadOptions()).span
    return engine.partitions((_of(events, run), run) for run in runs).map(_read_stored, opened, span)


def fleet_counts(hosts: Histories) -> FleetCounts:
    counts = np.bincount(hosts.events.values, minlength=len(hosts.kinds)).tolist()
    kinds = Counter(dict(zip(hosts.kinds, counts, strict=True)))
    del kinds[ANY_EVENT]
    return FleetCounts(len(hosts), kinds, Counter(hosts.samples.keys()))


def event_times(hosts: Histories) -> Floats:
    return hosts.events.times


def record_ends(hosts: Histories) -> Floats:
    """The first and last time of the events and of each attribute."""
    every = [series.times for series in (hosts.events, *hosts.samples.values()) if len(series.times)]
    return np.array([end for times in every for end in (times.min(), times.max())])


def unless_split_shows_few(hosts: Histories, event: str, cut: float) -> Histories:
    """The hosts, or none if so few of the event lie on one side of the cut that sums would reveal them."""
    times = hosts.starts(event).times
    sides = np.count_nonzero(times < cut), np.count_nonzero(times >= cut)
    return Histories.of(None) if any(0 < count < MIN_GROUP_ROWS for count in sides) else hosts


def _share_out(hosts: set[str], engine: Engine) -> list[list[str]]:
    return [sorted(hosts)[number :: engine.slots] for number in range(max(min(engine.slots, len(hosts)), 1))]


def _of(events: pa.Table, hosts: list[str]) -> pa.Table:
    return events.select(["time", "host", "event"]).filter(
        pc.field("host").isin(pa.array(hosts, pa.string()))
    )


def _read_stored(
    share: tuple[pa.Table, list[str]], opened: Store, span: tuple[float | None, float | None]
) -> Histories:
    events, hosts = share
    return Histories.of(events, opened.samples(*span, hosts))


def _read_site(path: str, options: ReadOptions | None, event: str) -> Histories:
    events = read_events(path, options)
    # Without their events, the hosts of a withheld kind would teach that its signs lead to nothing.
    is_wanted = pc.equal(pc.utf8_lower(events["event"].cast(pa.string())), event.lower())
    affected = events["host"].filter(is_wanted).to_pylist()
    shown = ~pc.field("host").isin(pa.array(affected if len(affected) < MIN_GROUP_ROWS else [], pa.string()))
    events = without_rare(events.filter(shown), "event")
    if len(events) < MIN_SITE_ROWS:
        return Histories.of(None)
    samples = shareable(read_samples(path, options).filter(shown)) if is_store(path) else None
    return Histories.of(events, samples)
