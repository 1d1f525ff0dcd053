"""One map-reduce interface, run on threads or on Dask."""

from collections.abc import Iterator
from contextlib import contextmanager

from knockon.engine.interface import Engine, Partitions
from knockon.engine.threads import ThreadEngine

__all__ = ["Engine", "Partitions", "ThreadEngine", "open_engine"]


@contextmanager
def open_engine(cluster: str | None = None) -> Iterator[Engine]:
    """Threads in this process, Dask workers started here ("local"), or the Dask cluster at an address."""
    if cluster is None:
        yield ThreadEngine()
        return
    from knockon.engine.cluster import connect

    with connect(cluster) as engine:
        yield engine
