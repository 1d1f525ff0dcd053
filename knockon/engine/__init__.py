"""One map-reduce interface, run on threads or on Dask."""

from collections.abc import Iterator
from contextlib import contextmanager

from knockon.engine.interface import Engine, Partitions
from knockon.engine.threads import ThreadEngine

__all__ = ["Engine", "Partitions", "ThreadEngine", "open_engine"]


@contextmanager
def open_engine(cluster: str | Engine | None = None) -> Iterator[Engine]:
    """Threads here, Dask workers started here ("local"), the Dask cluster at an address, or as given."""
    if not isinstance(cluster, str):
        yield cluster or ThreadEngine()
        return
    from knockon.engine.cluster import connect

    with connect(cluster) as engine:
        yield engine
