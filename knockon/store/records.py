"""Events, samples and heartbeats as the store keeps them: with their site, arrival and partition."""

import logging
import secrets
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from knockon.core.errors import InputError
from knockon.core.events import SEVERITIES, Event
from knockon.core.times import DAY_S
from knockon.sources.label_maps import LABELS, to_json
from knockon.sources.shapes import (
    EVENTS,
    MAX_ATTRIBUTES,
    SAMPLE_KEYS,
    TIME,
    as_events,
    events_table,
    to_days,
    to_times,
)
from knockon.store.table import BOOKKEEPING

STORED_EVENTS = pa.schema(field.with_type(pa.string()) if field.type == LABELS else field for field in EVENTS)
# `_row` names a sample for good, wherever compaction moves it.
SAMPLES = pa.schema([*SAMPLE_KEYS, ("_row", pa.int64())])
HEARTBEATS = pa.schema([*SAMPLE_KEYS, ("report", pa.string())])
RESERVED = frozenset(SAMPLES.names + BOOKKEEPING.names)

log = logging.getLogger(__name__)


class FilterReport(msgspec.Struct, frozen=True):
    """From a host's heartbeat: how many events of each kind its filter holds back, and the settings."""

    time: float
    host: str
    held: dict[str, int]
    min_count: int = 5
    slot_s: float = 60.0
    horizon_s: float = 0.0


@dataclass(frozen=True)
class Arrival:
    """Where records came from and when. Its methods give the rows to append to each table."""

    site: str
    time: float
    imported: bool = False

    def events(self, events: pa.Table) -> pa.Table:
        """Rows of `STORED_EVENTS`, partitioned by their day, which is how the miner reads them."""
        events = _checked(events, ["time", "host", "event", "severity"])
        if unknown := set(pc.unique(events["severity"]).to_pylist()) - set(SEVERITIES):
            raise InputError(f"{min(unknown)!r} is not a severity")
        return self._stamped(events, to_days(events["time"]))

    def samples(self, samples: pa.Table) -> pa.Table:
        """Partitioned by the hour of their arrival, which is how they expire."""
        shape = pa.schema([*SAMPLE_KEYS, *((name, pa.float64()) for name in samples.column_names[2:])])
        samples = _checked(samples.cast(shape, safe=False), SAMPLE_KEYS.names)
        # In this order, row groups can be skipped by host, and the values pack better.
        samples = samples.sort_by([("host", "ascending"), ("time", "ascending")])
        samples = samples.append_column("_row", pa.array(secrets.randbits(62) + np.arange(len(samples))))
        return self._stamped(samples, np.full(len(samples), self.time // 3600))

    def heartbeats(self, heartbeats: Sequence[FilterReport]) -> pa.Table:
        times = to_times([beat.time for beat in heartbeats])
        reports = [msgspec.json.encode(beat).decode() for beat in heartbeats]
        table = pa.table([times, [beat.host for beat in heartbeats], reports], schema=HEARTBEATS)
        return self._stamped(table, np.full(len(table), self.time // DAY_S))

    def _stamped(self, table: pa.Table, periods: np.ndarray) -> pa.Table:
        constants = (self.site, pa.scalar(int(self.time * 1000) * 1000, TIME), self.imported)
        columns = [*(pa.repeat(value, len(table)) for value in constants), pa.array(periods.astype(np.int32))]
        return pa.table([*table.columns, *columns], names=table.column_names + BOOKKEEPING.names)


def stored_events(events: Iterable[Event] | pa.Table) -> pa.Table:
    """Events as `STORED_EVENTS`, which `merge_events` reads back. Labels and annotations are JSON text."""
    if isinstance(events, pa.Table):
        columns = (
            to_json(each) if pa.types.is_map(each.type) else each for each in as_events(events).columns
        )
        table = pa.table(list(columns), names=EVENTS.names).cast(STORED_EVENTS)
    else:
        table = events_table(events, STORED_EVENTS)
    # With null for false, a file's statistics show that no record in it has a flag.
    columns = (pc.if_else(each, each, None) if each.type == pa.bool_() else each for each in table.columns)
    return pa.table(list(columns), schema=STORED_EVENTS)


def attribute_names(schema: pa.Schema) -> list[str]:
    return [name for name in schema.names if name not in RESERVED]


def fit_attributes(samples: pa.Table, stored: pa.Schema) -> pa.Table:
    """Samples under names that the table can take. Like SQL, it knows no `CPU` beside `cpu`."""
    known = {name.lower(): name for name in attribute_names(stored)}
    columns = {name: samples[name] for name in SAMPLE_KEYS.names}
    dropped = []
    for name, values in zip(samples.column_names, samples.columns, strict=True):
        if name in SAMPLE_KEYS.names:
            continue
        name = "".join(sign if sign.isprintable() else "_" for sign in name)
        name += "_" if name.lower() in RESERVED or not name else ""
        if name.lower() not in known and len(known) >= MAX_ATTRIBUTES:
            dropped.append(name)
            continue
        name = known.setdefault(name.lower(), name)
        columns[name] = pc.coalesce(columns[name], values) if name in columns else values
    if dropped:
        log.warning(
            f"The store is at its {MAX_ATTRIBUTES:,} attributes; left out {dropped[0]!r} and the like"
        )
    return pa.table(columns)


def _checked(table: pa.Table, required: list[str]) -> pa.Table:
    for name in required:
        if table[name].null_count:
            raise InputError(f"every record needs a value for {name!r}")
    return table
