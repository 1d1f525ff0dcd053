"""The engine on dask.distributed. Every partition is a task's result, so Dask can rebuild a lost one."""

import functools
import os
import pickle
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass, replace
from itertools import cycle, islice, pairwise
from operator import getitem
from typing import Any, Generic, TypeVar

import cloudpickle
from distributed import Client, Future, KilledWorker

from knockon.core.errors import InputError, KnockonError
from knockon.engine.interface import Partitions

P = TypeVar("P")
Q = TypeVar("Q")
R = TypeVar("R")

SITE_STORE_VARIABLE = "KNOCKON_SITE_STORE"
WORKER_RETURN_TIMEOUT_S = 60
LARGE_CALL_BYTES = 1 << 16
FAN_OUT = 3
"""A large call is passed down a tree of workers, and its results are merged up it, so many to a node.

No link then carries more with 100 workers than with 4; only the tree's depth grows.
"""


@dataclass
class Traffic:
    """The pickled bytes between this client and the workers."""

    sent: int = 0
    received: int = 0


class DaskEngine:
    def __init__(self, client: Client) -> None:
        self.client = client
        self.traffic = Traffic()
        workers = self.workers()
        self._slots = [address for address, about in workers.items() for _ in range(about["nthreads"])]
        self.slots = len(self._slots)
        self.machines = len({about["host"] for about in workers.values()})

    def workers(self) -> dict[str, Any]:
        scheduler: Any = self.client.scheduler
        return dict(self.client.sync(scheduler.identity, n_workers=-1)["workers"])

    def partitions(self, values: Iterable[R]) -> Partitions[R]:
        inputs = [self.pack(value) for value in values]
        return DaskPartitions(self, inputs, self.homes(len(inputs)))

    def sites(self) -> Partitions[str]:
        """The path of each site's own store. What is made from these partitions never leaves its worker."""
        paths = self.client.run(os.getenv, SITE_STORE_VARIABLE)
        # Several workers of one site count once.
        sites = {(paths.get(address), about["host"]): address for address, about in self.workers().items()}
        found = sorted((path, address) for (path, _), address in sites.items() if path)
        if not found:
            raise InputError(f"no worker has a store of its own: set {SITE_STORE_VARIABLE} for each site's")
        inputs = [self.pack(path) for path, _ in found]
        return DaskPartitions(self, inputs, [address for _, address in found], pinned=True)

    def homes(self, count: int) -> list[str]:
        return list(islice(cycle(self._slots), count))

    def pack(self, value: Any) -> bytes:
        """As bytes, a value can be counted, and Dask does not search it for tasks."""
        packed: bytes = cloudpickle.dumps(value)
        self.traffic.sent += len(packed)
        return packed


@dataclass(frozen=True)
class DaskPartitions(Generic[P]):
    engine: DaskEngine
    inputs: Sequence[Any]  # each a packed value, the future of a `_Kept`, or a list of those
    homes: list[str]  # the addresses of the workers that should hold them
    pinned: bool = False

    def __len__(self) -> int:
        return len(self.inputs)

    def only(self, numbers: Sequence[int]) -> Partitions[P]:
        return replace(
            self, inputs=[self.inputs[at] for at in numbers], homes=[self.homes[at] for at in numbers]
        )

    def map(self, function: Callable[..., R], *args: Any) -> "DaskPartitions[Any]":
        keep, call = _KeptAtSite if self.pinned else _Kept, self.engine.pack((function, args))
        return DaskPartitions(self.engine, list(self._submit(keep, call)), self.homes, self.pinned)

    def stream(self, function: Callable[..., R], *args: Any) -> Iterator[R]:
        return self._results(self._submit(cloudpickle.dumps, self.engine.pack((function, args))))

    def in_parts(self, function: Callable[..., R], count: int, *args: Any) -> Iterator[R]:
        # Dask sends the partition once to each worker, however many parts that has.
        pairs = [[*self.inputs, self.engine.pack(slice(part, None, count))] for part in range(count)]
        return self._elsewhere(pairs).stream(_call_on_pair, function, *args)

    def reduce(self, function: Callable[..., R], merge: Callable[[R, R], R], *args: Any) -> R:
        call = self.engine.pack((function, args))
        futures: Iterable[Future[Any]] = self._submit(cloudpickle.dumps, call)
        if self._uses_tree(call):
            futures = [self._merge_subtree(list(futures), self.engine.pack(merge), 0, len(self))]
        results: Iterator[R] = self._results(futures)
        return functools.reduce(merge, results)

    def shuffle(
        self, split: Callable[..., Sequence[Q]], gather: Callable[[list[Q]], R], count: int, *args: Any
    ) -> Partitions[R]:
        cut = self.map(split, *args)
        return self._elsewhere([cut.map(getitem, number).inputs for number in range(count)]).map(gather)

    def _elsewhere(self, inputs: Sequence[Sequence[Any]]) -> "DaskPartitions[Any]":
        """Partitions that are each a list of some that other workers may hold."""
        if self.pinned:
            raise KnockonError("this would move data away from its site")
        return DaskPartitions(self.engine, inputs, self.engine.homes(len(inputs)))

    def _submit(self, finish: Callable[[Any], Any], call: bytes) -> Iterator["Future[Any]"]:
        """Run a packed function and its arguments on each partition."""
        if self._uses_tree(call):
            calls: Sequence[Any] = list(self._copies(call, 0, len(self)))
        else:
            calls = [call] * len(self)
            self.engine.traffic.sent += len(call) * (len(self) - 1)
        return (self._at(at, _run, calls[at], partition, finish) for at, partition in enumerate(self.inputs))

    def _uses_tree(self, call: bytes) -> bool:
        """Sites talk to the centre alone."""
        return len(call) > LARGE_CALL_BYTES and len(self) > FAN_OUT and not self.pinned

    def _copies(self, call: Any, first: int, stop: int) -> Iterator["Future[Any]"]:
        """A copy of the call beside each partition in a range, of which the first passes it on."""
        yield (copy := self._at(first, bytes, call))
        for branch in _branches(first + 1, stop):
            yield from self._copies(copy, *branch)

    def _merge_subtree(
        self, results: list["Future[Any]"], merge: bytes, first: int, stop: int
    ) -> "Future[Any]":
        below = [self._merge_subtree(results, merge, *branch) for branch in _branches(first + 1, stop)]
        return self._at(first, _merge, merge, results[first], *below) if below else results[first]

    def _at(self, partition: int, function: Callable[..., Any], *args: Any) -> "Future[Any]":
        home = [self.homes[partition]]
        return self.engine.client.submit(
            function, *args, pure=False, workers=home, allow_other_workers=not self.pinned
        )

    def _results(self, futures: Iterable["Future[Any]"]) -> Iterator[Any]:
        running: deque[Future[Any]] = deque()
        for future in futures:
            running.append(future)
            if len(running) >= 4 * self.engine.slots:  # bounds the results that wait in memory
                yield self._result(running.popleft())
        while running:
            yield self._result(running.popleft())

    def _result(self, future: "Future[Any]") -> Any:
        last_staffed = time.monotonic()
        while time.monotonic() - last_staffed < WORKER_RETURN_TIMEOUT_S:
            try:
                packed = future.result(timeout=5)
            except TimeoutError:
                if future.status == "error":
                    raise
                present = set(self.engine.workers())
                if present.issuperset(self.homes) if self.pinned else present:
                    last_staffed = time.monotonic()
            except (KilledWorker, CancelledError, ImportError) as error:  # A new worker may lack knockon.
                raise KnockonError(f"the cluster could not finish a task: {error}") from error
            else:
                self.engine.traffic.received += len(packed)
                return pickle.loads(packed)
        raise KnockonError("the workers that this job needs left the cluster")


@dataclass
class _Kept:
    """A partition that knows its size, by which Dask decides what to spill to disk."""

    value: Any

    def __sizeof__(self) -> int:
        buffers: list[pickle.PickleBuffer] = []
        small_parts = cloudpickle.dumps(self.value, 5, buffer_callback=buffers.append)
        return len(small_parts) + sum(memoryview(buffer).nbytes for buffer in buffers)


class _KeptAtSite(_Kept):
    def __reduce__(self) -> Any:
        # Dask hands a retiring worker's data to the other workers.
        raise KnockonError("a site's data stays on its own worker")


def _run(call: bytes, partition: Any, finish: Callable[[Any], Any]) -> Any:
    function, args = pickle.loads(call)
    return finish(function(_open(partition), *args))


def _call_on_pair(pair: list[Any], function: Callable[..., Any], *args: Any) -> Any:
    return function(*pair, *args)


def _merge(merge: bytes, *results: bytes) -> bytes:
    merged: bytes = cloudpickle.dumps(functools.reduce(pickle.loads(merge), map(pickle.loads, results)))
    return merged


def _branches(first: int, stop: int) -> Iterator[tuple[int, int]]:
    """The range, cut into at most `FAN_OUT` even ones."""
    return pairwise(sorted({first + (stop - first) * part // FAN_OUT for part in range(FAN_OUT + 1)}))


def _open(partition: bytes | _Kept | list[Any]) -> Any:
    if isinstance(partition, list):
        return list(map(_open, partition))
    return pickle.loads(partition) if isinstance(partition, bytes) else partition.value
