import pickle

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from knockon.core.events import Event, Sample
from knockon.reading import event_periods, number_parts, read_events, read_numbers
from knockon.reading.importing import import_source
from knockon.sources.options import ReadOptions
from knockon.sources.shapes import events_table, samples_table

DAY = 86400


@pytest.mark.parametrize("form", ["store", "parquet", "table"])
def test_periods_and_parts_travel_and_add_up_to_the_whole(form, store, tmp_path):
    def source_of(table):
        if form == "store":
            import_source(table, store)
            return store
        pq.write_table(table, tmp_path / "rows.parquet", row_group_size=7)
        return table if form == "table" else tmp_path / "rows.parquet"

    def gathered(pieces):
        return pa.concat_tables(pickle.loads(pickle.dumps(piece)).read() for piece in pieces)

    source = source_of(events_table(Event(row * 17 % 50 * 7000, f"h{row % 3}", "x") for row in range(50)))
    options = ReadOptions(since=20000, until=3.5 * DAY)
    periods = event_periods(source, options)
    assert [period.start for period in periods] == [0, DAY, 2 * DAY, 3 * DAY]
    assert gathered(periods) == read_events(source, options)

    source = source_of(samples_table(Sample(row, f"h{row % 3}", {f"m{row % 3}": row}) for row in range(30)))
    parts = number_parts(source, 3)
    assert [set(part.read()["host"].to_pylist()) for part in parts] == [{"h0"}, {"h1"}, {"h2"}]
    assert gathered(parts).sort_by("time") == read_numbers(source)
