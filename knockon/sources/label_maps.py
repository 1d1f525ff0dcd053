"""Columns of labels or annotations: Arrow maps from text to text.

On disk they are JSON text, null where empty, which Parquet packs as a dictionary and SQL groups quickly.
"""

from collections.abc import Mapping, Sequence
from itertools import pairwise

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from knockon.core.events import Labels
from knockon.sources.ordering import ranks

LABELS = pa.map_(pa.string(), pa.string())

_CHUNK_ROWS = 1 << 18
_decode = msgspec.json.Decoder(Labels).decode
_PAIRS = pa.list_(pa.struct([LABELS.key_field, LABELS.item_field]))


def no_labels(rows: int) -> pa.Array:
    nothing = pa.nulls(0, pa.string())
    return _maps(np.zeros(rows + 1, np.int32), nothing, nothing)


def has_labels(maps: pa.Array | pa.ChunkedArray) -> bool:
    if not pa.types.is_map(maps.type):
        return bool(maps.null_count < len(maps))
    chunks = maps.chunks if isinstance(maps, pa.ChunkedArray) else [maps]
    return any(len(chunk.values) and chunk.offsets[0] != chunk.offsets[-1] for chunk in chunks)


def label_counts(maps: pa.Array) -> np.ndarray:
    """How many labels each row has."""
    counts: np.ndarray = pc.list_value_length(maps.view(_PAIRS)).fill_null(0).to_numpy()
    return counts


def from_dicts(labels: Sequence[Labels]) -> pa.Array:
    if not any(labels):
        return no_labels(len(labels))
    names = list(map(sorted, labels))
    return _maps(
        np.cumsum([0, *map(len, names)]),
        pa.array([name for its in names for name in its], pa.string()),
        pa.array([each[name] for each, its in zip(labels, names, strict=True) for name in its], pa.string()),
    )


def to_dicts(maps: pa.Array | pa.ChunkedArray) -> list[Labels]:
    """A dict for each row. Rows with equal labels share one."""
    codes, distinct = label_codes(maps)
    return list(map(_dicts(distinct).__getitem__, codes.tolist()))


def to_json(maps: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    if not has_labels(maps):
        return pa.nulls(len(maps), pa.string())
    codes, distinct = label_codes(maps)
    texts = [msgspec.json.encode(labels) if labels else None for labels in _dicts(distinct)]
    return take(pa.array(texts, pa.string()), codes)


def take(values: pa.Array, codes: np.ndarray) -> pa.Array | pa.ChunkedArray:
    """`values[codes]`, in chunks whose text stays within Arrow's 2 GiB."""
    if pa.types.is_map(values.type) and not has_labels(values):
        return no_labels(len(codes))
    pieces = (values.take(codes[at : at + _CHUNK_ROWS]) for at in range(0, len(codes), _CHUNK_ROWS))
    return pa.chunked_array(pieces, values.type)


def from_columns(columns: Mapping[str, pa.Array], rows: int) -> pa.Array:
    """A label for each column of text, in the rows where it is not null."""
    names = sorted(name for name, column in columns.items() if column.null_count < rows)
    if not names:
        return no_labels(rows)
    filled = np.column_stack([columns[name].is_valid().to_numpy(zero_copy_only=False) for name in names])
    row, key = np.nonzero(filled)
    values = pa.concat_arrays([columns[name].cast(pa.string()) for name in names]).take(key * rows + row)
    return _maps(np.concatenate(([0], filled.sum(axis=1).cumsum())), pa.array(names).take(key), values)


def to_columns(maps: pa.Array) -> dict[str, pa.Array]:
    """A column of text for each label that some row has."""
    names = pc.unique(maps.view(_PAIRS).flatten().field(0)).to_pylist()
    return {name: pc.map_lookup(maps, name, "last") for name in names}


def label_codes(maps: pa.Array | pa.ChunkedArray) -> tuple[np.ndarray, pa.Array]:
    """Each row's place among the sorted distinct label sets, and those sets, each sorted by name.

    The column may be maps or JSON text. A null counts as no labels.

    >>> codes, distinct = label_codes(pa.array([{"b": "1", "a": "2"}, None, {"a": "2", "b": "1"}], LABELS))
    >>> codes.tolist(), distinct.to_pylist()
    ([1, 0, 1], [[], [('a', '2'), ('b', '1')]])
    """
    if not has_labels(maps):
        return np.zeros(len(maps), np.int32), no_labels(1)
    chunks = maps.chunks if isinstance(maps, pa.ChunkedArray) else [maps]
    if not pa.types.is_map(maps.type):
        rows, texts = ranks(pa.chunked_array(chunks).fill_null("{}"))
        codes, distinct = label_codes(from_dicts(list(map(_decode, texts.to_pylist()))))
        return codes[rows], distinct
    counts = np.concatenate([label_counts(chunk) for chunk in chunks])
    flat = [chunk.view(_PAIRS).flatten() for chunk in chunks]
    keys, names = ranks(pa.chunked_array(part.field(0) for part in flat))
    values, texts = ranks(pa.chunked_array(part.field(1).fill_null("") for part in flat))
    pairs = keys.astype(np.int64) << 32 | values
    offsets = np.concatenate(([0], counts.cumsum(dtype=np.int64)))
    if not np.isin(np.flatnonzero(keys[1:] < keys[:-1]) + 1, offsets, kind="table").all():
        pairs = pairs[np.lexsort((keys, np.repeat(np.arange(len(counts)), counts)))]
    # A row's pairs, as big-endian bytes, are one string that Arrow can hash and sort.
    buffers = [None, pa.py_buffer(offsets * 8), pa.py_buffer(pairs.astype(">i8"))]
    codes, sets = ranks(pa.chunked_array([pa.Array.from_buffers(pa.large_binary(), len(counts), buffers)]))
    offsets = np.frombuffer(sets.buffers()[1], np.int64, len(sets) + 1) // 8
    pairs = np.frombuffer(sets.buffers()[2], ">i8", offsets[-1])
    return codes, _maps(offsets, names.take(pairs >> 32), texts.take(pairs & 0xFFFFFFFF))


def _maps(offsets: np.ndarray, keys: pa.Array, values: pa.Array) -> pa.Array:
    return pa.MapArray.from_arrays(offsets.astype(np.int32, copy=False), keys, values, type=LABELS)


def _dicts(maps: pa.Array) -> list[Labels]:
    names, values = (part.to_numpy(zero_copy_only=False).tolist() for part in (maps.keys, maps.items))
    spans = pairwise(maps.offsets.to_numpy().tolist())
    return [dict(zip(names[start:stop], values[start:stop], strict=True)) for start, stop in spans]
