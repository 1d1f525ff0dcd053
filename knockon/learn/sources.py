"""Where the rows come from: one source cut up among the workers, or each site's own store."""

import logging
from collections.abc import Callable
from typing import Any, TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from knockon import store
from knockon.core.errors import InputError
from knockon.engine import Engine, Partitions, ThreadEngine
from knockon.learn.prepare import Part
from knockon.learn.schema import find_column
from knockon.learn.settings import Training
from knockon.store.options import ReadOptions

T = TypeVar("T")

MIN_SITE_ROWS = 100
MIN_SITE_ROWS_A_COLUMN = 5  # the sums and products of about as many rows as columns can be solved for them
MIN_GROUP_ROWS = 5  # of a cluster, a state, a class or a kind of event at a site
MIN_PART_ROWS = 20_000

log = logging.getLogger(__name__)


def fewest_rows(training: Training, columns: int) -> int:
    """How many rows a partition needs for its summaries to hide them."""
    return max(MIN_SITE_ROWS, MIN_SITE_ROWS_A_COLUMN * columns) if training.federated else 0


def read_tables(
    source: Any,
    options: ReadOptions | None,
    training: Training,
    engine: Engine,
    sequential: bool,
    supervised: bool = False,
) -> Partitions[Part]:
    text = (training.target,) if training.target else ()
    if training.federated:
        return read_sites(
            engine, _read_site, lambda part: len(part.table), options, training, text, supervised
        )
    in_process = isinstance(engine, ThreadEngine)
    if sequential or not in_process:
        return engine.partitions(enumerate(store.number_parts(source, engine.slots, options, text))).map(
            _read
        )
    table = store.read_numbers(source, options, text)  # slices of one reading cost nothing
    rows = max(-(-len(table) // engine.slots), MIN_PART_ROWS)
    firsts = range(0, max(len(table), 1), rows)
    return engine.partitions(Part(table.slice(first, rows), number) for number, first in enumerate(firsts))


def read_sites(engine: Any, read: Callable[..., T], size: Callable[[T], int], *args: Any) -> Partitions[T]:
    """`read(path, *args)` at each site. It gives a partition of size 0 if the site has too few rows."""
    parts: Partitions[T] = engine.sites().map(read, *args)
    small = sum(not rows for rows in parts.stream(size))
    if small == len(parts):
        raise InputError(
            f"no site has enough rows to hide them: each needs at least {MIN_SITE_ROWS}, "
            f"not counting classes or kinds of event with fewer than {MIN_GROUP_ROWS}"
        )
    if small:
        log.warning(f"{small} of {len(parts)} sites have too few rows to hide them, and take no part.")
    return parts


def without_rare(table: pa.Table, column: str) -> pa.Table:
    """Without the rows whose value, or lack of one, too few others share."""
    cells = table[column].cast(pa.string())
    values, counts = cells.value_counts().flatten()
    return table.filter(pc.is_in(cells, values.filter(pc.greater_equal(counts, MIN_GROUP_ROWS))))


def _read(numbered: tuple[int, Any]) -> Part:
    number, part = numbered
    return Part(part.read(), number)


def _read_site(
    path: str, options: ReadOptions | None, training: Training, text: tuple[str, ...], supervised: bool
) -> Part:
    table = store.read_numbers(path, options, text)
    if supervised and (target := find_column(training.target, table.column_names)):
        table = without_rare(table, target)
    if len(table) < fewest_rows(training, table.num_columns):
        return Part(pa.table({}), 0)
    # The mean of a column that few rows have would give those away.
    known = [name for name in table.column_names if len(table) - table[name].null_count >= MIN_SITE_ROWS]
    return Part(table.select(known), 0)
