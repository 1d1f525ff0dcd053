"""Parquet. Columns keep their types."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.parquet as pq

from knockon.core.errors import InputError
from knockon.sources.files.rows import BATCH_ROWS, RowSource, flatten
from knockon.sources.files.unpack import Unpacked
from knockon.sources.options import ReadOptions


def open_rows(file: Unpacked, options: ReadOptions) -> RowSource:
    return ParquetRows(file)


class ParquetRows(RowSource):
    def __init__(self, file: Unpacked) -> None:
        self.name = file.name
        self.file = file
        with self._open() as parquet:
            self.schema = flatten(parquet.schema_arrow.empty_table()).schema.remove_metadata()
            self.group_rows = [parquet.metadata.row_group(i).num_rows for i in range(parquet.num_row_groups)]
        self.groups = list(range(len(self.group_rows)))

    def only(self, groups: list[int]) -> "ParquetRows":
        """The rows of some of the row groups."""
        narrow = copy.copy(self)
        narrow.groups = groups
        return narrow

    def batches(self, columns: Sequence[str]) -> Iterator[pa.Table]:
        with self._open() as parquet:
            for group in self.groups:
                for batch in parquet.iter_batches(BATCH_ROWS, row_groups=[group], columns=columns):
                    yield flatten(pa.Table.from_batches([batch])).select(columns)

    def locate(self, row: int) -> str:
        return super().locate(row + sum(self.group_rows[: self.groups[0]]))

    @contextmanager
    def _open(self) -> Iterator[pq.ParquetFile]:
        try:
            with pq.ParquetFile(self.file.path) as parquet:
                yield parquet
        except (pa.ArrowException, OSError) as error:
            raise InputError(f"{self.name}: cannot read it as Parquet: {error}") from error
