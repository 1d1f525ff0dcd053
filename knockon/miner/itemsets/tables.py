"""Results as Arrow tables, where names and times return."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from knockon.engine.arrays import Array
from knockon.engine.kernels import kernel
from knockon.miner.itemsets.candidates import ItemsetLevel
from knockon.miner.itemsets.rules import Rules
from knockon.miner.itemsets.slot_sets import COUNT, FIRST, LAST
from knockon.miner.itemsets.transactions import Transactions


def itemset_table(levels: Sequence[ItemsetLevel], transactions: Transactions) -> pa.Table:
    """A row for each itemset of each level, with its names in order."""
    places = np.empty(sum(level.subsets.size for level in levels), np.int32)
    columns = np.empty((4, sum(map(len, levels)) + 1), np.int64)  # the tallies' three, then the offsets
    row = start = 0
    prefixes: Array = np.empty((1, 0), np.int32)
    for level in levels:
        names = places[start : start + level.subsets.size].reshape(level.subsets.shape)
        _insert_names(prefixes, level.subsets, level.last_items, transactions.name_of, names)
        _fill_columns(level.tallies, start, level.size, columns, row)
        row, start, prefixes = row + len(level), start + names.size, names
    columns[3, row] = start
    return pa.table(
        {"items": _lists(places, columns[3], transactions), **_tally_columns(columns[:3, :row], transactions)}
    )


def rule_table(rules: Rules, transactions: Transactions) -> pa.Table:
    count, *lifetime = _tally_columns(rules.tallies.T, transactions).items()
    columns = [
        ("antecedent", _side(rules.antecedents, transactions)),
        ("consequent", _side(rules.consequents, transactions)),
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


def _tally_columns(columns: Array, transactions: Transactions) -> dict[str, pa.Array]:
    count, first, last = columns[COUNT], columns[FIRST], columns[LAST]
    if transactions.slot_us is not None:
        first, last = (
            pa.array(slots * transactions.slot_us, pa.timestamp("us", "UTC")) for slots in (first, last)
        )
    return {"count": count, "first": first, "last": last}


def _lists(places: Array, offsets: Array, transactions: Transactions) -> pa.Array:
    """Names are dictionary-encoded, so none is copied."""
    names = pa.DictionaryArray.from_arrays(places, transactions.names, safe=False)
    return pa.LargeListArray.from_arrays(offsets, names)


def _side(items: Array, transactions: Transactions) -> pa.Array:
    places = np.sort(transactions.name_of[items], axis=1).ravel()
    return _lists(places, np.arange(len(items) + 1) * items.shape[1], transactions)


@kernel
def _fill_columns(tallies: Array, offset: int, size: int, columns: Array, first_row: int) -> None:
    for row in range(len(tallies)):
        at = np.uint64(first_row + row)
        for column in range(3):
            columns[column, at] = tallies[row, column]
        columns[3, at] = offset + row * size


@kernel
def _insert_names(prefixes: Array, subsets: Array, last_items: Array, name_of: Array, rows: Array) -> None:
    """Each itemset's names in order, made by inserting one into its prefix's."""
    last = prefixes.shape[1]
    for row in range(len(rows)):
        prefix, carried = subsets[row, last], name_of[np.uint32(last_items[row])]
        for at in range(last):  # with no branch to mispredict
            place = prefixes[prefix, at]
            rows[row, at], carried = min(place, carried), max(place, carried)
        rows[row, last] = carried
