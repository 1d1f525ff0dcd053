"""Transactions from events: the items active in each time slot."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from knockon.core.errors import InputError
from knockon.engine import Engine
from knockon.engine.kernels import Array, kernel
from knockon.miner.itemsets.budget import OverBudget
from knockon.miner.itemsets.rows import Rows
from knockon.miner.itemsets.transactions import (
    BYTES_PER_ITEM,
    MinCount,
    Transactions,
    in_name_order,
    index_rows,
    keep_frequent,
)
from knockon.store import Period

By = Literal["host-event", "event"]

SLOT_MARKS = 64  # slots that each period reports, by which the time line is cut into even shares


@dataclass(frozen=True)
class Spans:
    """One period's events: item `names[codes[i]]` is active from slot `first[i]` to `last[i]`."""

    names: pa.Array
    codes: Array
    first: Array
    last: Array


def event_transactions(
    periods: list[Period], min_count: MinCount, slot_s: float, by: By, budget: int, engine: Engine
) -> Transactions:
    if (slot_us := round(slot_s * 1e6)) < 1:
        raise InputError("--slot must be longer than zero")
    spans = engine.partitions(periods).map(_read_spans, slot_us, by)
    totals, marks = spans.reduce(_summarise, _merge_summaries) if periods else (None, ())
    if totals is None or not len(marks):
        raise InputError("there are no events to mine")
    totals, marks = totals.sort_by("name"), np.sort(marks)
    slot_count = int(marks[-1] - marks[0]) + 1

    kept, _ = keep_frequent(totals["slots"].to_numpy(), min_count.of(slot_count))
    names, counts = totals["name"].take(kept).combine_chunks(), totals["slots"].to_numpy()[kept]
    if counts.sum(dtype=float) * BYTES_PER_ITEM > budget * engine.machines:
        raise OverBudget("The transactions", budget, "Use a longer --slot or a shorter time")

    cuts = np.append(marks[np.arange(engine.slots) * len(marks) // engine.slots], marks[-1] + 1)
    rows = spans.shuffle(_cut_spans, _merge_into_rows, engine.slots, names, cuts)
    row_count = sum(rows.stream(len))
    partitions, dense = index_rows(rows, np.arange(len(names), dtype=np.int32), counts, row_count)
    return Transactions(partitions, dense, *in_name_order(names), slot_count, slot_us)


def _read_spans(period: Period, slot_us: int, by: By) -> Spans:
    events = period.read()
    first = events["time"].cast(pa.int64()).to_numpy() // slot_us
    last = pc.coalesce(events["end"], events["time"]).cast(pa.int64()).to_numpy() // slot_us
    kinds = events["event"].combine_chunks().dictionary_encode()
    if by == "event":
        return Spans(kinds.dictionary, kinds.indices.to_numpy(), first, np.maximum(first, last))
    hosts = events["host"].combine_chunks().dictionary_encode()
    pairs = pa.array(hosts.indices.to_numpy().astype(np.int64) << 32 | kinds.indices.to_numpy())
    pairs = pairs.dictionary_encode()
    host_of, kind_of = np.divmod(pairs.dictionary.to_numpy(), 1 << 32)
    # With its own colons escaped, a host's name ends at the first bare one, so two items never share a name.
    host_names = pc.replace_substring_regex(hosts.dictionary, r"[:\\]", r"\\\0")
    names = pc.binary_join_element_wise(host_names.take(host_of), kinds.dictionary.take(kind_of), ":")
    return Spans(names, pairs.indices.to_numpy(), first, np.maximum(first, last))


def _summarise(spans: Spans) -> tuple[pa.Table, Array]:
    """Each item's slots, overlaps counted twice, and a sample of the slots that holds the extremes."""
    slots = np.bincount(spans.codes, spans.last - spans.first + 1, len(spans.names))
    marks = spans.first[:: len(spans.first) // SLOT_MARKS + 1]
    if len(marks):
        marks = np.append(marks, spans.last.max())
    return pa.table({"name": spans.names, "slots": slots}), marks


def _merge_summaries(a: tuple[pa.Table, Array], b: tuple[pa.Table, Array]) -> tuple[pa.Table, Array]:
    totals = pa.concat_tables([a[0], b[0]]).group_by("name", use_threads=False).aggregate([("slots", "sum")])
    return totals.rename_columns({"slots_sum": "slots"}), np.concatenate([a[1], b[1]])


def _cut_spans(spans: Spans, names: pa.Array, cuts: Array) -> list[Array]:
    """The frequent items' spans, as the rows (item, first, last), clipped to each stretch of time."""
    items = pc.index_in(spans.names, names).fill_null(-1).to_numpy()[spans.codes]
    pieces = []
    for start, stop in pairwise(cuts):
        first, last = np.maximum(spans.first, start), np.minimum(spans.last, stop - 1)
        inside = (items >= 0) & (first <= last)
        pieces.append(np.stack([items[inside], first[inside], last[inside]]))
    return pieces


def _merge_into_rows(pieces: list[Array]) -> Rows:
    # Periods come in time order, and so do the events in each.
    return Rows(*_sweep(*np.concatenate(pieces, axis=1)))


@kernel
def _sweep(items: Array, first: Array, last: Array) -> tuple[Array, Array, Array]:
    """Walk the slots in which something is active, carrying the open spans along. `first` ascends."""
    room = (last - first + 1).sum()
    slots, offsets, codes = np.empty(room, np.int64), np.empty(room + 1, np.int64), np.empty(room, np.int32)
    open_spans = np.empty(len(items), np.int64)
    offsets[0] = rows = filled = open_count = upcoming = slot = 0
    while open_count or upcoming < len(items):
        slot = slot + 1 if open_count else first[upcoming]
        while upcoming < len(items) and first[upcoming] == slot:
            open_spans[open_count] = upcoming
            open_count += 1
            upcoming += 1
        active, open_count = open_count, 0
        for at in range(active):
            span = open_spans[at]
            codes[filled + at] = items[span]
            if last[span] > slot:
                open_spans[open_count] = span
                open_count += 1
        filled += active
        slots[rows], offsets[rows + 1] = slot, filled
        rows += 1
    return slots[:rows].copy(), offsets[: rows + 1].copy(), codes
