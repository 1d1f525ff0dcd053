"""Reaching a Dask cluster, or starting one here, and checking that it can run our work."""

import importlib.metadata
import logging
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import dask
from distributed import Client, LocalCluster

from knockon.core.errors import InputError, KnockonError
from knockon.engine.dask import DaskEngine
from knockon.engine.threads import usable_cores

CONNECT_TIMEOUT_S = 5
FIRST_WORKER_TIMEOUT_S = 20

# These feed a dashboard, which a local cluster lacks, and take a twentieth of a core in every process.
_NO_DIAGNOSTICS = {
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.system-monitor.interval": "10s",
    "distributed.admin.system-monitor.gil.enabled": False,
}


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
        _check_cluster(client, address)
        yield DaskEngine(client)


def local_cluster(workers: int) -> LocalCluster:
    """Worker processes of one thread each, reachable from this machine alone."""
    with dask.config.set(_NO_DIAGNOSTICS):
        return LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            silence_logs=logging.ERROR,
        )


def _check_cluster(client: Client, address: str) -> None:
    try:
        client.wait_for_workers(1, timeout=FIRST_WORKER_TIMEOUT_S)
    except TimeoutError as error:
        raise KnockonError(f"the Dask scheduler at {address} has no workers") from error

    def installed() -> str:  # Being nested, it travels by value, and so runs where knockon is missing.
        try:
            importlib.import_module("knockon.engine.dask")
            return f"has knockon {importlib.metadata.version('knockon')}"
        except ImportError as error:
            return f"cannot import knockon ({error})"

    # The scheduler needs it too, since it unpickles the tasks.
    found = {f"the Dask scheduler at {address}": client.run_on_scheduler(installed)}
    found |= {f"worker {worker}": answer for worker, answer in client.run(installed).items()}
    ours, version = installed(), importlib.metadata.version("knockon")
    for node, theirs in found.items():
        if theirs != ours:
            raise InputError(f"{node} {theirs}: install 'knockon[cluster]=={version}' there")
