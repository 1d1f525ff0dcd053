"""From a partition's table to its scaled rows."""

import zlib
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from knockon.engine.arrays import Array
from knockon.learn.rows import Rows
from knockon.learn.schema import LARGEST_VALUE, FeatureSchema, all_usable, find_column, floats, plain_label

_BATCH_ROWS = 16384


@dataclass(frozen=True)
class NumberedTable:
    table: pa.Table
    number: int

    def __len__(self) -> int:
        return len(self.table)


def prepare(
    part: NumberedTable, first_rows: list[int], schema: FeatureSchema, sequential: bool, seed: int
) -> Rows:
    """`first_rows` is where each partition begins in the source. Rows that lack a needed label go."""
    table = part.table
    place = first_rows[part.number] + np.arange(len(table))
    time = table["time"].cast(pa.int64()).to_numpy() if "time" in table.column_names else None
    host = _host_numbers(table)
    draw = uniform_hash(place if time is None or host is None else time ^ (host << 20), seed)
    # With no times, rows are held out at random, since a file may well be sorted by class.
    order = time if time is not None else place if sequential else draw * 4096 % 1
    if sequential and host is None:
        host = np.zeros(len(table), np.int64)
    y = _class_numbers(table, schema) if schema.classes else None
    rows = Rows(*_scale(table, schema), y, host if sequential else None, order, draw)
    if y is not None and (y < 0).any():
        rows = rows[y >= 0]
    return _in_sequence(rows) if sequential else rows


def _scale(table: pa.Table, schema: FeatureSchema) -> tuple[Array, Array | None]:
    x = np.empty((len(table), len(schema.names)), np.float32)
    seen = None
    numeric = {field.name for field in table.schema if pa.types.is_floating(field.type)}
    first = 0
    for batch in table.to_batches(_BATCH_ROWS):
        rows = slice(first, first + len(batch))
        block = np.empty((len(schema.names), len(batch)), np.float32)
        for column, name in enumerate(schema.names):
            values = floats(batch[name]) if name in numeric else np.full(len(batch), np.nan)
            if not all_usable(values):
                seen = np.ones(x.shape, bool) if seen is None else seen
                seen[rows, column] = usable = np.abs(values) < LARGEST_VALUE
                values = np.where(usable, values, schema.mean[column])
            np.multiply(values - schema.mean[column], 1 / schema.scale[column], out=block[column])
        x[rows] = block.T
        first = rows.stop
    return x, seen


def _host_numbers(table: pa.Table) -> Array | None:
    if "host" not in table.column_names:
        return None
    hosts = table["host"].dictionary_encode(null_encoding="encode").combine_chunks()
    return np.asarray(name_numbers(hosts.dictionary)[hosts.indices.to_numpy()])


def name_numbers(names: pa.Array) -> Array:
    """Each depends on its name alone, so that it is the same in any partition."""
    return np.array([zlib.crc32(str(name).encode()) for name in names.to_pylist()], np.int64)


def _class_numbers(table: pa.Table, schema: FeatureSchema) -> Array:
    if not (column := find_column(schema.target, table.column_names)):
        return np.full(len(table), -1, np.int32)
    labels = table[column].cast(pa.string()).dictionary_encode().combine_chunks()
    classes = [plain_label(label) for label in schema.classes]
    numbers = [classes.index(plain_label(label)) for label in labels.dictionary.to_pylist()]
    return np.asarray(pa.array(numbers, pa.int32()).take(labels.indices).fill_null(-1))


def uniform_hash(keys: Array, seed: int) -> Array:
    """Uniform in [0, 1), by a multiply-and-shift hash."""
    bits = keys.view(np.uint64) + np.uint64(zlib.crc32(str(seed).encode()))
    for _ in range(2):
        bits *= np.uint64(0x9E3779B97F4A7C15)
        bits ^= bits >> np.uint64(32)
    return (bits >> np.uint64(11)) * 2.0**-53


def _in_sequence(rows: Rows) -> Rows:
    assert rows.host is not None and rows.order is not None
    starts = rows.starts()
    in_time = (np.diff(rows.order, prepend=0) >= 0) | starts
    if in_time.all() and len(np.unique(rows.host[starts])) == starts.sum():
        return rows
    return rows[np.lexsort((rows.order, rows.host))]
