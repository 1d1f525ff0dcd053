"""Reading hosts' events and samples into partitions of whole hosts."""

from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from knockon import store
from knockon.engine import Engine, Partitions
from knockon.learn.forecast.moments import Hosts
from knockon.learn.rows import Array
from knockon.learn.settings import Training
from knockon.learn.sources import MIN_GROUP_ROWS, MIN_SITE_ROWS, read_sites, without_rare
from knockon.scoring.features import ANY_EVENT
from knockon.scoring.history import HostHistory, histories


class Contents(NamedTuple):
    hosts: int
    kinds: Counter[str]
    attributes: Counter[str]


def read_fleet(
    source: store.Source, options: store.ReadOptions | None, training: Training, engine: Engine
) -> Partitions[Hosts]:
    if training.federated:
        return read_sites(engine, _read_site, len, options, str(training.event))
    events = store.read_events(source, options)
    hosts = set(events["host"].unique().to_pylist())
    if not store.is_store(source):
        return engine.partitions(_of(events, run) for run in _deal(hosts, engine)).map(histories, None)
    opened = source if isinstance(source, store.Store) else store.Store(source)
    runs = _deal(hosts | set(opened.sites()), engine)
    span = (options or store.ReadOptions()).span
    return engine.partitions((_of(events, run), run) for run in runs).map(_read_stored, opened, span)


def contents(hosts: Hosts) -> Contents:
    found = Contents(len(hosts), Counter(), Counter())
    for history in hosts.values():
        found.kinds.update({kind: len(times) for kind, times in history.events.items() if kind != ANY_EVENT})
        found.attributes.update(history.samples.keys())
    return found


def without_kinds(hosts: Hosts, kinds: Collection[str]) -> Hosts:
    def trimmed(history: HostHistory) -> HostHistory:
        events = {kind: times for kind, times in history.events.items() if kind not in (*kinds, ANY_EVENT)}
        return HostHistory(
            events | {ANY_EVENT: np.sort(np.concatenate([[], *events.values()]))}, history.samples
        )

    return {host: trimmed(history) for host, history in hosts.items()}


def event_times(hosts: Hosts) -> Array:
    return np.concatenate([[], *(history.starts(ANY_EVENT) for history in hosts.values())])


def record_ends(hosts: Hosts) -> Array:
    """The first and last time of every series of events or samples."""
    series = [history.starts(ANY_EVENT) for history in hosts.values()]
    series += [times for history in hosts.values() for times, _ in history.samples.values()]
    return np.array([times[end] for times in series if len(times) for end in (0, -1)])


def _deal(hosts: set[str], engine: Engine) -> list[list[str]]:
    return [sorted(hosts)[number :: engine.slots] for number in range(max(min(engine.slots, len(hosts)), 1))]


def _of(events: pa.Table, hosts: list[str]) -> pa.Table:
    return events.filter(pc.is_in(events["host"], pa.array(hosts, pa.string())))


def _read_stored(
    share: tuple[pa.Table, list[str]], opened: store.Store, span: tuple[float | None, float | None]
) -> Hosts:
    events, hosts = share
    return histories(events, opened.samples(*span, hosts))


def _read_site(path: str, options: store.ReadOptions | None, event: str) -> Hosts:
    found = store.read_events(path, options)
    events = without_rare(found, "event")
    if len(events) < MIN_SITE_ROWS:
        return {}
    samples = store.read_samples(path, options) if store.is_store(path) else None
    # Without their events, the hosts of a withheld kind would teach that its signs lead to nothing.
    struck = found["host"].filter(pc.equal(pc.utf8_lower(found["event"].cast(pa.string())), event.lower()))
    withheld = set(struck.to_pylist() if len(struck) < MIN_GROUP_ROWS else ())
    return {host: history for host, history in histories(events, samples).items() if host not in withheld}
