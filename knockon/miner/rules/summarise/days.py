"""A day's summary: every item's starts, unpruned. Nothing after this stage reads the source."""

from collections.abc import Callable
from dataclasses import dataclass
from hashlib import blake2b
from pathlib import Path

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from knockon.core.events import SEVERITIES
from knockon.engine.arrays import Integers, bounds_of
from knockon.miner.rules.parameters import SECOND, Keys
from knockon.miner.rules.summarise import summary_cache
from knockon.miner.rules.time_lists import TimeLists, sorted_together
from knockon.store import Period

_MIX = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class Day:
    """A row for each item, in the order of the keys; `offsets` has each item's starts in turn."""

    start: int
    names: dict[int, str]  # of hosts and kinds, by key
    keys: Keys
    hosts: Keys
    kinds: Keys
    severities: np.ndarray  # the item's starts at each of SEVERITIES
    offsets: np.ndarray  # 32 bits, from the start of the day

    @property
    def starts(self) -> TimeLists:
        """With times from the start of the day."""
        return TimeLists(self.keys, bounds_of(self.severities.sum(axis=1)), self.offsets.astype(np.int64))


@dataclass(frozen=True)
class DayHandle:
    """A partition: a summary that is in memory, or that is fetched from its folder whenever it is needed."""

    start: int
    load: Callable[[], Day]


def open_day(period: Period, folder: Path | None, hold: bool) -> DayHandle:
    start = round(period.start * SECOND)
    if not hold:
        return DayHandle(start, lambda: _fetch(period, folder))
    day = _fetch(period, folder)
    return DayHandle(start, lambda: day)


def file_name(period: Period) -> str:
    return f"day-{period.start:.0f}"


def key_of(name: str) -> int:
    return int.from_bytes(blake2b(name.encode(), digest_size=8).digest())


def summarise(events: pa.Table, start: int) -> Day:
    host_names, host_keys, host = _coded(events["host"])
    kind_names, kind_keys, kind = _coded(events["event"])
    coded = pc.dictionary_encode(pa.array(host * len(kind_keys) + kind))
    item_host, item_kind = np.divmod(coded.dictionary.to_numpy(), max(1, len(kind_keys)))
    keys = host_keys[item_host] * _MIX + kind_keys[item_kind]
    order = np.argsort(keys)
    item = np.argsort(order)[coded.indices.to_numpy()]
    severity = pc.index_in(events["severity"], pa.array(SEVERITIES)).to_numpy()
    severities = np.bincount(item * len(SEVERITIES) + severity, minlength=len(keys) * len(SEVERITIES))
    _, offsets = sorted_together(item, events["time"].cast(pa.int64()).to_numpy() // 1000 - start)
    return Day(
        start=start,
        names=dict(zip([*host_keys.tolist(), *kind_keys.tolist()], host_names + kind_names, strict=True)),
        keys=keys[order],
        hosts=host_keys[item_host[order]],
        kinds=kind_keys[item_kind[order]],
        severities=severities.reshape(-1, len(SEVERITIES)).astype(np.int32),
        offsets=offsets.astype(np.int32),
    )


def _coded(column: pa.ChunkedArray) -> tuple[list[str], Keys, Integers]:
    coded = pc.dictionary_encode(column).combine_chunks()
    names = coded.dictionary.to_pylist()
    return names, np.array(list(map(key_of, names)), np.uint64), coded.indices.to_numpy().astype(np.int64)


def _fetch(period: Period, folder: Path | None) -> Day:
    start = round(period.start * SECOND)
    if folder and (arrays := summary_cache.read(folder, file_name(period), period.fingerprint)):
        return Day(start, msgspec.json.decode(arrays.pop("names").data, type=dict[int, str]), **arrays)
    day = summarise(period.read(), start)
    if folder:
        arrays = {name: value for name, value in vars(day).items() if isinstance(value, np.ndarray)}
        arrays["names"] = np.frombuffer(msgspec.json.encode(day.names), np.uint8)
        summary_cache.write(folder, file_name(period), period.fingerprint, arrays)
    return day
