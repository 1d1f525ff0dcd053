"""Results as Arrow tables, where names and times return."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numba import uint64

from knockon.engine import ThreadEngine
from knockon.engine.kernels import kernel
from knockon.miner.itemsets.rules import Rules
from knockon.miner.itemsets.slot_sets import COUNT, FIRST, LAST, Array
from knockon.miner.itemsets.transactions import MIN_PARTITION_ITEMS, Transactions


def itemset_table(items: Sequence[Array], tallies: Sequence[Array], transactions: Transactions) -> pa.Table:
    """One row an itemset, from each level's items and tallies."""
    return pa.table({"items": _named(items, transactions), **_tally_columns(tallies, transactions)})


def rule_table(rules: Rules, transactions: Transactions) -> pa.Table:
    count, *lifetime = _tally_columns([rules.tallies], transactions).items()
    columns = [
        ("antecedent", _named([rules.antecedents], transactions)),
        ("consequent", _named([rules.consequents], transactions)),
        count,
        ("confidence", rules.confidence),
        ("lifetime_confidence", rules.lifetime_confidence),
        ("lift", rules.lift),
        *lifetime,
    ]
    return pa.table(dict(columns))


def with_joined_items(table: pa.Table) -> pa.RecordBatchReader:
    """The table with each list of items as one text, joined by spaces, a batch at a time."""
    lists = [field.name for field in table.schema if pa.types.is_large_list(field.type)]
    schema = pa.schema((field.name, pa.string()) if field.name in lists else field for field in table.schema)
    batches = (
        pa.record_batch(
            [_joined(batch[name]) if name in lists else batch[name] for name in schema.names], schema
        )
        for batch in table.to_batches(1 << 15)
    )
    return pa.RecordBatchReader.from_batches(schema, batches)


def _joined(lists: pa.Array) -> pa.Array:
    items = lists.flatten()
    names = items.dictionary
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(names, '"', '""'), '"', "")
    names = pc.if_else(pc.match_substring_regex(names, r'[\s"]'), quoted, names)
    offsets = pc.subtract(lists.offsets, lists.offsets[0])
    return pc.binary_join(pa.LargeListArray.from_arrays(offsets, names.take(items.indices)), " ")


def _tally_columns(tallies: Sequence[Array], transactions: Transactions) -> dict[str, pa.Array]:
    count, first, last = (np.concatenate([part[:, at] for part in tallies]) for at in (COUNT, FIRST, LAST))
    if transactions.slot_us is not None:
        first, last = (
            pa.array(slots * transactions.slot_us, pa.timestamp("us", "UTC")) for slots in (first, last)
        )
    return {"count": count, "first": first, "last": last}


def _named(matrices: Sequence[Array], transactions: Transactions) -> pa.Array:
    """A list of names for each row, in name order. Names are dictionary-encoded, so none is copied."""
    places = np.empty(sum(matrix.size for matrix in matrices), np.int32)
    offsets = np.zeros(sum(map(len, matrices)) + 1, np.int64)
    first_rows = np.cumsum([0, *map(len, matrices)])
    first_places = np.cumsum([0, *(matrix.size for matrix in matrices)])

    def fill(part: int) -> None:
        ends = offsets[first_rows[part] + 1 :]
        _sort_rows(matrices[part], transactions.name_of, places, first_places[part], ends)

    threads = ThreadEngine() if len(places) > MIN_PARTITION_ITEMS else ThreadEngine(1)
    threads.partitions(range(len(matrices))).map(fill)
    names = pa.DictionaryArray.from_arrays(places, transactions.names, safe=False)
    return pa.LargeListArray.from_arrays(offsets, names)


@kernel
def _sort_rows(itemsets: Array, name_of: Array, places: Array, start: int, ends: Array) -> None:
    """Write each row's `name_of`, sorted, into `places` from `start` on, and where it ends into `ends`."""
    size = itemsets.shape[1]
    prefixes = np.empty((size + 1, size), np.int32)  # row d: the first d items, sorted
    for row in range(len(itemsets)):
        shared = 0
        for at in range(size if row else 0):
            shared += shared == at and itemsets[row, at] == itemsets[uint64(row - 1), at]
        for depth in range(uint64(shared), uint64(size)):
            carried, below = name_of[np.uint32(itemsets[row, depth])], depth + uint64(1)
            for at in range(depth):  # an insertion with no branch to mispredict
                prefixes[below, at] = min(prefixes[depth, at], carried)
                carried = max(prefixes[depth, at], carried)
            prefixes[below, depth] = carried
        for at in range(size):
            places[uint64(start + at)] = prefixes[size, at]
        start += size
        ends[row] = start
