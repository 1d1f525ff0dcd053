"""Where the rows come from: one source cut up among the workers, or each site's own store."""

from typing import Any

import pyarrow as pa

from knockon.engine import Engine, Partitions, ThreadEngine
from knockon.learn.prepare import NumberedTable
from knockon.learn.schema import find_column
from knockon.learn.settings import Training
from knockon.learn.site_privacy import read_sites, shareable
from knockon.reading import number_parts, read_numbers
from knockon.sources.options import ReadOptions

MIN_PART_ROWS = 20_000


def read_tables(
    source: Any,
    options: ReadOptions | None,
    training: Training,
    engine: Engine,
    sequential: bool,
    supervised: bool = False,
) -> Partitions[NumberedTable]:
    """A table for each worker or site. If `sequential`, no host's rows are split."""
    text = (training.target,) if training.target else ()
    if training.federated:
        return read_sites(engine, _read_site, options, text, supervised)
    in_process = isinstance(engine, ThreadEngine)
    if sequential or not in_process:
        return engine.partitions(enumerate(number_parts(source, engine.slots, options, text))).map(_read)
    table = read_numbers(source, options, text)  # slices of one reading cost nothing
    rows = max(-(-len(table) // engine.slots), MIN_PART_ROWS)
    firsts = range(0, max(len(table), 1), rows)
    return engine.partitions(
        NumberedTable(table.slice(first, rows), number) for number, first in enumerate(firsts)
    )


def _read(numbered: tuple[int, Any]) -> NumberedTable:
    number, part = numbered
    return NumberedTable(part.read(), number)


def _read_site(
    path: str, options: ReadOptions | None, text: tuple[str, ...], supervised: bool
) -> NumberedTable:
    table = read_numbers(path, options, text)
    target = find_column(text[0], table.column_names) if text else None
    if target and not supervised:  # The centre needs only its name, to leave it out.
        table = table.drop_columns(target).append_column(target, pa.nulls(len(table), pa.string()))
    shared = shareable(table, target)
    return NumberedTable(pa.table({}) if shared is None else shared, 0)
