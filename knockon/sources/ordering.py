"""Rows put in order of time and then of names, by integer codes."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


def ranks(names: pa.ChunkedArray) -> tuple[np.ndarray, pa.Array]:
    """Each row's place among the sorted distinct names, and those names."""
    coded = names.dictionary_encode().combine_chunks()
    distinct = pc.unique(coded.dictionary).sort()
    return pc.index_in(coded.dictionary, distinct).to_numpy()[coded.indices.to_numpy()], distinct


def sort_rows(times: np.ndarray, *tie_breaks: tuple[np.ndarray, int]) -> tuple[np.ndarray, np.ndarray]:
    """The rows' order, and where in it each run of equal rows starts.

    Each pass sorts one integer key that is nearly in order already, which is far faster than lexsort.
    """
    order = np.argsort(times, kind="stable")
    key = times[order]
    for codes, count in tie_breaks:
        if count == 1:
            continue
        key = np.cumsum(differs(key)) * count + codes[order]
        moves = np.argsort(key, kind="stable")
        order, key = order[moves], key[moves]
    return order, np.flatnonzero(differs(key))


def differs(key: np.ndarray) -> np.ndarray:
    """Which rows differ from the row before. The first does."""
    return np.concatenate(([True], key[1:] != key[:-1]))
