"""Stored samples as a project's member may see them."""

from collections.abc import Collection

import pyarrow as pa

from knockon.store import Store
from knockon.store.scope import telling_of_other_hosts


def own_samples(store: Store, since: float | None, until: float | None, hosts: Collection[str]) -> pa.Table:
    """These hosts' samples, without the derived attributes whose values depend on other hosts'."""
    samples, hidden = store.samples(since, until, hosts), telling_of_other_hosts(store.derived.all())
    return samples.drop_columns([name for name in samples.column_names if name.lower() in hidden])
