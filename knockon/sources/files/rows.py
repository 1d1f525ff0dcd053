"""What every file format offers."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

BATCH_ROWS = 1 << 16


class RowSource(ABC):
    """A table that can be read more than once."""

    name: str
    schema: pa.Schema  # nested fields are flattened, as in `labels.alertname`
    malformed = 0  # rows that the last pass skipped, because they could not be split into cells
    # Set this to have such rows skipped and listed: how many good rows came before each, and its text.
    skipped: deque[tuple[int, str]] | None = None
    decimal_comma = False
    is_delimited = False

    @abstractmethod
    def batches(self, columns: Sequence[str]) -> Iterator[pa.Table]:
        """One pass over these columns."""

    def read(self, columns: Sequence[str]) -> pa.RecordBatch:
        """These columns of all the rows, with nulls for a row that is `blank`."""
        rows = joined([self.schema.empty_table().select(columns), *self.batches(columns)])
        return rows.take(pc.if_else(self.blank(rows), None, pa.arange(0, len(rows))))

    def locate(self, row: int) -> str:
        """Where the user finds the row with this index."""
        return f"row {row + 1}"

    def heading(self, column: str) -> str:
        """What the user calls a column."""
        return column

    def blank(self, rows: pa.RecordBatch | pa.Table) -> pa.Array:
        """Which rows are empty, as a spreadsheet leaves them, or repeat the header."""
        blank = pa.repeat(self.is_delimited, len(rows))
        for name in rows.column_names:
            if blank.true_count:
                text = pc.utf8_trim_whitespace(rows[name].fill_null(""))
                blank = pc.and_(blank, pc.is_in(text, pa.array(["", name])))
                blank = blank.combine_chunks() if isinstance(blank, pa.ChunkedArray) else blank
        return blank


class TableRows(RowSource):
    def __init__(self, table: pa.Table, name: str = "the table") -> None:
        self.name = name
        self._table = flatten(table)
        self.schema = self._table.schema

    def batches(self, columns: Sequence[str]) -> Iterator[pa.Table]:
        table = self._table.select(columns)
        return (table.slice(start, BATCH_ROWS) for start in range(0, len(table), BATCH_ROWS))


def joined(tables: list[pa.Table]) -> pa.RecordBatch:
    table = pa.concat_tables([table for table in tables if len(table)] or tables)
    # `combine_chunks` would copy even a lone chunk.
    columns = [
        column.chunk(0) if column.num_chunks == 1 else column.combine_chunks() for column in table.columns
    ]
    return pa.record_batch(columns, names=table.column_names)


def flatten(table: pa.Table) -> pa.Table:
    """With a column `a.b` for each field of a struct."""
    while any(pa.types.is_struct(field.type) for field in table.schema):
        table = table.flatten()
    return table
