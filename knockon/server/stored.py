"""The store, as the server reads it."""

from collections.abc import Collection
from functools import cached_property

import pyarrow as pa

from knockon.store import Store
from knockon.store.scope import telling_of_other_hosts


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
