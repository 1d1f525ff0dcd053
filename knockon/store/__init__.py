"""The Delta tables, and users' files read into the same Arrow shapes.

`sources` reads any source. `files` yields a file's rows as they are, and `reader` makes events or numbers
of them. `store` is the shared store, a `table` for each kind of record, and `sql` shows it to DuckDB.
Names load on first use, so that a command pays only for what it needs.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from knockon.store.importing import Imported as Imported
    from knockon.store.importing import import_source as import_source
    from knockon.store.location import StoreError as StoreError
    from knockon.store.options import ReadOptions as ReadOptions
    from knockon.store.options import Retention as Retention
    from knockon.store.parts import Part as Part
    from knockon.store.parts import Period as Period
    from knockon.store.parts import event_periods as event_periods
    from knockon.store.parts import number_parts as number_parts
    from knockon.store.shapes import EVENTS as EVENTS
    from knockon.store.shapes import Heartbeat as Heartbeat
    from knockon.store.shapes import events_table as events_table
    from knockon.store.shapes import iter_events as iter_events
    from knockon.store.shapes import iter_samples as iter_samples
    from knockon.store.shapes import samples_table as samples_table
    from knockon.store.sources import Source as Source
    from knockon.store.sources import is_store as is_store
    from knockon.store.sources import read_events as read_events
    from knockon.store.sources import read_numbers as read_numbers
    from knockon.store.sources import read_samples as read_samples
    from knockon.store.sources import source_kind as source_kind
    from knockon.store.sources import stream_rows as stream_rows
    from knockon.store.store import Store as Store
    from knockon.store.topology import read_topology as read_topology

_EXPORTS = {
    "importing": "Imported import_source",
    "location": "StoreError",
    "options": "ReadOptions Retention",
    "parts": "Part Period event_periods number_parts",
    "shapes": "EVENTS Heartbeat events_table iter_events iter_samples samples_table",
    "sources": "Source is_store read_events read_numbers read_samples source_kind stream_rows",
    "store": "Store",
    "topology": "read_topology",
}


def __getattr__(name: str) -> Any:
    for module, names in _EXPORTS.items():
        if name in names.split():
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
