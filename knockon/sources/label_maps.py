"""Columns of labels or annotations: Arrow maps from text to text.

On disk they are JSON text, null where empty, which Parquet packs as a dictionary and SQL groups quickly.
"""

import re
from collections.abc import Mapping, Sequence
from itertools import pairwise

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from knockon.core.events import Labels
from knockon.core.labels import MAX_LABELS, MAX_LABELS_LENGTH
from knockon.sources.ordering import differs, ranks

LABELS = pa.map_(pa.string(), pa.string())

_CHUNK_ROWS = 1 << 18
_encode = msgspec.json.Encoder(order="sorted").encode
_decode = msgspec.json.Decoder(Labels).decode
_PAIR = re.compile(
    r"""(?:^|,)[\s\[{"']*(\w[\w./ -]{0,200}?)["']? ?[:=] ?(?:"([^"]*)"|'([^']*)'|([^,"\]}]*))"""
)
_NAME_AND_VALUE = re.compile(r'\{\s*"(?:name|key|tag)": ?("[^"]*"),\s*"value": ?("[^"]*")\s*\}')
_PAIRS = pa.list_(pa.struct([LABELS.key_field, LABELS.item_field]))


def no_labels(rows: int) -> pa.Array:
    nothing = pa.nulls(0, pa.string())
    return _maps(np.zeros(rows + 1, np.int32), nothing, nothing)


def has_labels(maps: pa.Array | pa.ChunkedArray) -> bool:
    """Whether any row has a label. The column may be maps or JSON text."""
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


def json_texts(labels: Sequence[Labels]) -> pa.Array:
    """Each dict as JSON, with its names in order, or null if it is empty."""
    if not any(labels):
        return pa.nulls(len(labels), pa.string())
    return pa.array([_encode(each) if each else None for each in labels], pa.string())


def to_json(maps: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """`json_texts` of a column of maps."""
    codes, distinct = label_codes(maps)
    return take(json_texts(_dicts(distinct)), codes)


def take(values: pa.Array | pa.ChunkedArray, codes: np.ndarray) -> pa.Array | pa.ChunkedArray:
    """`values[codes]`, in chunks whose text stays within Arrow's 2 GiB."""
    if pa.types.is_map(values.type) and not has_labels(values):
        return no_labels(len(codes))
    if isinstance(values, pa.ChunkedArray):
        values = values.combine_chunks()
    pieces = (values.take(codes[at : at + _CHUNK_ROWS]) for at in range(0, len(codes), _CHUNK_ROWS))
    return pa.chunked_array(pieces, values.type)


def parsed(cells: pa.Array) -> pa.Array:
    """Maps from a user's column of maps, JSON objects or pairs. Null where it is broken JSON.

    >>> parsed(pa.array(['{"port": 80}', "env: prod, team=pay", '{job="a,b"}', '{"a": '])).to_pylist()
    [[('port', '80')], [('env', 'prod'), ('team', 'pay')], [('job', 'a,b')], None]
    """
    if pa.types.is_map(cells.type):
        return cells.cast(LABELS)
    coded = cells.cast(pa.string()).fill_null("").dictionary_encode()
    found = list(map(_parse, coded.dictionary.to_pylist()))
    rows = pc.if_else(
        pa.array([each is None for each in found], pa.bool_()).take(coded.indices), None, coded.indices
    )
    return from_dicts([each or {} for each in found]).take(rows)


def _parse(text: str) -> Labels | None:
    if re.match(r'\s*\{\s*"', text):
        try:
            members = msgspec.json.decode(text)
        except (ValueError, RecursionError):
            return None
        return {
            name: value if isinstance(value, str) else msgspec.json.encode(value).decode()
            for name, value in members.items()
            if value is not None
        }
    labels: Labels = {}
    for name, quoted, single, bare in _PAIR.findall(_NAME_AND_VALUE.sub(r"\1:\2", text)):
        value = quoted or single or bare.strip()
        labels[name] = f"{labels[name]},{value}" if name in labels else value
    return labels


def union(columns: Mapping[str, pa.Array], maps: Sequence[pa.Array], rows: int) -> pa.Array:
    """Each row's labels from maps and from a column for each label. An empty value is no label."""
    if len(maps) == 1 and not columns and _is_tidy(maps[0]):
        return maps[0]
    parts = [
        (np.repeat(np.arange(rows), label_counts(each)), *each.view(_PAIRS).flatten().flatten())
        for each in maps
    ]
    names = pc.unique(pa.concat_arrays([pa.array(columns, pa.string()), *(part[1] for part in parts)])).sort()
    places = [row * len(names) + pc.index_in(keys, names).to_numpy() for row, keys, _ in parts]
    values = [part[2] for part in parts]
    for code, column in zip(
        pc.index_in(pa.array(columns, pa.string()), names).to_pylist(), columns.values(), strict=True
    ):
        places.append(pc.indices_nonzero(column.is_valid()).to_numpy().astype(np.int64) * len(names) + code)
        values.append(column.drop_null().cast(pa.string()))
    place, text = np.concatenate(places), pa.concat_arrays(values)
    order = np.flatnonzero(pc.binary_length(text).fill_null(0).to_numpy())
    if not len(order):
        return no_labels(rows)
    order = order[np.argsort(place[order], kind="stable")]
    order = order[differs(place[order])]
    row, key = np.divmod(place[order], len(names))
    return without(
        _maps(np.cumsum(np.bincount(row + 1, minlength=rows + 1)), names.take(key), text.take(order)), ""
    )


def _is_tidy(maps: pa.Array) -> bool:
    lengths = (pc.min(pc.binary_length(part), skip_nulls=False) for part in (maps.keys, maps.items))
    return not maps.null_count and all(length.as_py() for length in lengths)


def without(maps: pa.Array, name: str) -> pa.Array:
    """The maps without the label of this name."""
    kept = pc.not_equal(maps.keys, name)
    if not kept.false_count:
        return maps
    before = np.concatenate(([0], np.cumsum(kept.to_numpy(zero_copy_only=False))))
    return _maps(before[maps.offsets.to_numpy()], maps.keys.filter(kept), maps.items.filter(kept))


def past_limits(maps: pa.Array) -> pa.Array:
    """Which rows have more labels, or longer ones, than `check_labels` allows."""
    offsets = maps.offsets.to_numpy()
    past = np.diff(offsets) > MAX_LABELS
    for length in (pc.binary_length, pc.utf8_length):  # bytes are quicker to count, and never fewer
        sizes = np.concatenate(([0], np.cumsum(pc.add(length(maps.keys), length(maps.items)).to_numpy())))
        if not (too_long := np.diff(sizes[offsets]) > MAX_LABELS_LENGTH).any():
            break
    return pa.array(past | too_long)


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
