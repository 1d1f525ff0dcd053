"""Events as baskets, so that every itemset miner starts from the same transactions."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_matrix


def event_baskets(events: pa.Table, slot_s: int = 60) -> pa.Array:
    items = pc.binary_join_element_wise(events["host"], events["event"], ":").combine_chunks()
    items = items.dictionary_encode()
    slots = events["time"].cast(pa.int64()).to_numpy() // (slot_s * 10**6)
    active = csr_matrix((np.ones(len(slots), bool), (slots - slots.min(), items.indices.to_numpy())))
    names = pa.DictionaryArray.from_arrays(active.indices, items.dictionary)
    return pa.LargeListArray.from_arrays(active.indptr.astype(np.int64), names)


def as_lists(baskets: pa.Array) -> list[list[int]]:
    return [codes.tolist() for codes in np.split(baskets.values.indices.to_numpy(), baskets.offsets[1:-1])]


def as_matrix(baskets: pa.Array) -> csr_matrix:
    codes = baskets.values.indices.to_numpy()
    return csr_matrix((np.ones(len(codes), bool), codes, baskets.offsets.to_numpy())).sorted_indices()
