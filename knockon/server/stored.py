"""The store, as the server reads it."""

from collections.abc import Callable, Collection
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from knockon.core.events import SEVERITIES, Event
from knockon.sources.merge import series_codes
from knockon.sources.shapes import iter_events
from knockon.store import Store
from knockon.store.attributes import telling_of_other_hosts


class LazyStore:
    """Opens the store when it is first needed, so that alerts go on while it is away."""

    def __init__(self, location: str) -> None:
        self._location = location

    @cached_property
    def opened(self) -> Store:
        """It may block, so use it from a thread."""
        return Store(self._location, create=True)


def own_samples(store: Store, since: float | None, until: float | None, hosts: Collection[str]) -> pa.Table:
    """These hosts' samples, without the derived attributes whose values depend on other hosts'."""
    samples, hidden = store.samples(since, until, hosts), telling_of_other_hosts(store.derived.all())
    return samples.drop_columns([name for name in samples.column_names if name.lower() in hidden])


def events_where(events: pa.Table, test: Callable[[Event], bool]) -> pa.Table:
    """The rows that pass a test of their series and severity. Each distinct one is tested once."""
    severities = pc.index_in(events["severity"], pa.array(SEVERITIES)).to_numpy()
    codes = series_codes(events)[0].astype(np.int64) * len(SEVERITIES) + severities
    _, first, inverse = np.unique(codes, return_index=True, return_inverse=True)
    return events.filter(np.fromiter(map(test, iter_events(events.take(first))), bool)[inverse])
