"""Reaching a Dask cluster, or starting one here, and checking that it can run our work."""

import importlib.metadata
import logging
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from distributed import Client, LocalCluster

from knockon.core.errors import InputError, KnockonError
from knockon.engine.dask import DaskEngine
from knockon.engine.threads import usable_cores

CONNECT_TIMEOUT_S = 5
FIRST_WORKER_TIMEOUT_S = 20


@contextmanager
def connect(address: str) -> Iterator[DaskEngine]:
    """Leaving, by Ctrl-C too, closes the client, and with that the scheduler drops its work."""
    # Data cut up by the client travels in the graph on purpose: a lost worker's share can then be rebuilt.
    warnings.filterwarnings("ignore", "Sending large graph")
    with ExitStack() as stack:
        if address == "local":
            address = stack.enter_context(local_cluster(usable_cores())).scheduler_address
        try:
            client = stack.enter_context(Client(address, timeout=CONNECT_TIMEOUT_S, set_as_default=False))
        except (OSError, ValueError, TypeError) as error:
            raise InputError(f"cannot reach a Dask scheduler at {address}: {error}") from error
        _check_workers(client, address)
        yield DaskEngine(client)


def local_cluster(workers: int) -> LocalCluster:
    """Worker processes of one thread each, reachable from this machine alone."""
    return LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        silence_logs=logging.ERROR,
    )


def _check_workers(client: Client, address: str) -> None:
    try:
        client.wait_for_workers(1, timeout=FIRST_WORKER_TIMEOUT_S)
    except TimeoutError as error:
        raise KnockonError(f"the Dask scheduler at {address} has no workers") from error
    ours = importlib.metadata.version("knockon")
    for worker, theirs in client.run(importlib.metadata.version, "knockon", on_error="return").items():
        if isinstance(theirs, ModuleNotFoundError):
            raise InputError(f"worker {worker} lacks knockon: install version {ours} on every worker")
        if isinstance(theirs, str) and theirs != ours:
            raise InputError(f"worker {worker} has knockon {theirs}: install version {ours} on every worker")
