"""Tables written to a CSV or Parquet file as they are made."""

import sys
from collections.abc import Iterable
from contextlib import nullcontext
from itertools import chain
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from knockon.core.errors import InputError
from knockon.render.tables import csv_bytes

BATCH_ROWS = 1 << 18  # a Parquet row group, which is the least that a worker can read


def write_events(tables: Iterable[pa.Table], path: Path | None) -> None:
    """Parquet or CSV, by the name; with no path, CSV on standard output."""
    suffix = path.suffix.lower() if path else ".csv"
    if suffix not in (".csv", ".parquet"):
        raise InputError(f"{path}: the name must end in .csv or .parquet")
    rest = iter(tables)
    first = next(rest)
    batches = (batch for table in chain([first], rest) for batch in table.to_batches(BATCH_ROWS))
    if suffix == ".parquet":
        with pq.ParquetWriter(path, first.schema) as writer:
            for batch in batches:
                writer.write_batch(batch)
        return
    with path.open("wb") if path else nullcontext(sys.stdout.buffer) as file:
        file.write(csv_bytes(first.slice(0, 0)))
        for batch in batches:
            file.write(csv_bytes(batch, header=False))
