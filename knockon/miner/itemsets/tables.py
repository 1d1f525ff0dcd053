"""Results as Arrow tables, where names and times return."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from knockon.engine.kernels import kernel
from knockon.miner.itemsets.rules import Rules
from knockon.miner.itemsets.slot_sets import COUNT, FIRST, LAST, Array
from knockon.miner.itemsets.transactions import Transactions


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
    row = 0
    for matrix in matrices:
        _sort_rows(matrix, transactions.name_of, places, offsets[row:])
        row += len(matrix)
    names = pa.DictionaryArray.from_arrays(places, transactions.names, safe=False)
    return pa.LargeListArray.from_arrays(offsets, names)


@kernel
def _sort_rows(itemsets: Array, name_of: Array, places: Array, offsets: Array) -> None:
    """Write each row's `name_of`, sorted, into `places` from `offsets[0]` on, and fill the later offsets."""
    size = itemsets.shape[1]
    prefixes = np.empty((size + 1, size + 1), np.int32)  # row d: a sentinel, then the first d items, sorted
    prefixes[:, 0] = -1
    for row in range(len(itemsets)):
        shared = 0
        while row and shared < size and itemsets[row, shared] == itemsets[row - 1, shared]:
            shared += 1
        for depth in range(shared, size):
            new = name_of[itemsets[row, depth]]
            for at in range(depth):  # an insertion with no branch to mispredict
                prefixes[depth + 1, at + 1] = min(prefixes[depth, at + 1], max(prefixes[depth, at], new))
            prefixes[depth + 1, depth + 1] = max(prefixes[depth, depth], new)
        for at in range(size):
            places[offsets[row] + at] = prefixes[size, at + 1]
        offsets[row + 1] = offsets[row] + size
