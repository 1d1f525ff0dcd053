"""Transactions from events: the items active in each time slot."""

from dataclasses import dataclass
from itertools import chain, pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from knockon.core.errors import InputError
from knockon.core.rules import By
from knockon.engine import Engine
from knockon.engine.arrays import Array
from knockon.engine.kernels import kernel
from knockon.miner.itemsets.budget import OverBudget
from knockon.miner.itemsets.rows import TransactionRows
from knockon.miner.itemsets.transactions import (
    BYTES_PER_ITEM,
    MinCount,
    Transactions,
    in_name_order,
    index_rows,
    keep_frequent,
    splits_by_time,
)
from knockon.reading import Period

_NO_TOTALS = pa.schema(
    {"name": pa.string(), "slots": pa.float64(), "first": pa.int64(), "last": pa.int64()}
).empty_table()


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
    """The slots in which each frequent item is active, as slot sets on the engine."""
    if (slot_us := round(slot_s * 1e6)) < 1:
        raise InputError("--slot must be longer than zero")
    runs = _even_runs(periods, engine.slots)
    spans = engine.partitions(runs).map(_read_run, slot_us, by)
    totals = _add_up([_NO_TOTALS, *spans.stream(_summarise)]).sort_by("name")
    if not len(totals):
        raise InputError("there are no events to mine")
    first, last = pc.min(totals["first"]).as_py(), pc.max(totals["last"]).as_py()
    slot_count = last - first + 1

    kept, _ = keep_frequent(totals["slots"].to_numpy(), min_count.of(slot_count))
    names, counts = totals["name"].take(kept).combine_chunks(), totals["slots"].to_numpy()[kept]
    if counts.sum(dtype=float) * BYTES_PER_ITEM > budget * engine.machines:
        raise OverBudget("The transactions", budget, "Use a longer --slot or a shorter time")

    # Cut where the runs meet, so that only the events that last past a cut change workers.
    later = runs[1:] if splits_by_time(engine, min_count.of(slot_count)) else []
    cuts = [first, *(round(run[0].start * 1e6) // slot_us for run in later), last + 1]
    rows = spans.shuffle(_cut_spans, _merge_into_rows, len(cuts) - 1, names, cuts)
    row_count = sum(rows.stream(len))
    partitions, dense = index_rows(rows, np.arange(len(names), dtype=np.int32), counts, row_count)
    return Transactions(partitions, dense, engine.slots, *in_name_order(names), slot_count, slot_us)


def _even_runs(periods: list[Period], count: int) -> list[list[Period]]:
    """At most `count` runs of consecutive periods, with about as many events in each."""
    rows = np.array([period.rows for period in periods])
    run_of = (rows.cumsum() - rows / 2) * count // (rows.sum() + 1)
    return [[periods[at] for at in np.flatnonzero(run_of == run)] for run in np.unique(run_of)]


def _read_run(periods: list[Period], slot_us: int, by: By) -> list[Spans]:
    return [_read_spans(period, slot_us, by) for period in periods]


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


def _summarise(run: list[Spans]) -> pa.Table:
    """Each item's slots, overlaps counted twice, and bounds on where they lie."""
    totals = [_NO_TOTALS]
    for spans in run:
        if len(spans.codes):
            slots = np.bincount(spans.codes, spans.last - spans.first + 1)
            bounds = (np.full(len(slots), slot) for slot in (spans.first[0], spans.last.max()))
            totals.append(pa.table([spans.names, slots, *bounds], schema=_NO_TOTALS.schema))
    return _add_up(totals)


def _add_up(totals: list[pa.Table]) -> pa.Table:
    by_name = pa.concat_tables(totals).group_by("name", use_threads=False)
    added = by_name.aggregate([("slots", "sum"), ("first", "min"), ("last", "max")])
    return added.rename_columns({"slots_sum": "slots", "first_min": "first", "last_max": "last"})


def _cut_spans(run: list[Spans], names: pa.Array, cuts: list[int]) -> list[list[Array]]:
    """The frequent items' spans, as the rows (item, first, last), clipped to each stretch of time."""
    pieces: list[list[Array]] = [[] for _ in cuts[1:]]
    for spans in run:
        items = pc.index_in(spans.names, names).fill_null(-1).to_numpy()[spans.codes]
        for piece, (start, stop) in zip(pieces, pairwise(cuts), strict=True):
            inside = (items >= 0) & (spans.first < stop) & (spans.last >= start) & (start < stop)
            first, last = np.maximum(spans.first[inside], start), np.minimum(spans.last[inside], stop - 1)
            piece.append(np.stack([items[inside], first, last]))
    return pieces


def _merge_into_rows(pieces: list[list[Array]]) -> TransactionRows:
    # Periods come in time order, and so do the events in each.
    return TransactionRows(*_sweep(*np.concatenate(list(chain.from_iterable(pieces)), axis=1)))


@kernel
def _sweep(items: Array, first: Array, last: Array) -> tuple[Array, Array, Array]:
    """Walk the slots in which something is active, carrying the open spans along. `first` ascends."""
    room = sum(last) - sum(first) + len(first)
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
