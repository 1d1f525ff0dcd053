import json

import numpy as np
import pyarrow as pa
import pytest

from knockon.analysis import CHART_KINDS, chart_figure, charts
from knockon.core.errors import InputError
from tests.support import run_knockon


def test_a_long_series_is_thinned_and_keeps_its_spike():
    cpu = np.ones(100_000)
    cpu[31_337] = 99
    (line,) = chart_figure(pa.table({"time": np.arange(100_000).astype("M8[s]"), "cpu": cpu}), "series")[
        "data"
    ]
    assert len(line["x"]) <= 2 * charts.SERIES_BUCKETS + 2
    assert line["x"][line["y"].index(99)] == "1970-01-01T08:42:17"


def test_a_histogram_counts_every_finite_value():
    (bars,) = chart_figure(pa.table({"cpu": [0, 1, 99, 100, None, float("nan")]}), "histogram")["data"]
    assert dict(zip(bars["x"], bars["y"], strict=True)) == {2.5: 2, 97.5: 1, 102.5: 1}


def test_a_heat_map_has_a_row_for_each_host(store):
    (cells,) = chart_figure(store.samples(), "heatmap")["data"]
    assert cells["y"] == ["db1", "db2", "web1"]
    assert [value for value in cells["z"][0] if value is not None] == [10, 20, 60]


def test_a_crowded_chart_says_what_it_leaves_out():
    rows = pa.table({"a": range(9000), "b": range(9000), "host": [f"h{row % 30}" for row in range(9000)]})
    figure = chart_figure(rows, "scatter")
    assert len(figure["data"]) == charts.MAX_GROUPS
    assert sum(len(dots["x"]) for dots in figure["data"]) == charts.SCATTER_POINTS
    assert "20 of 30" in figure["layout"]["title"]["text"]


@pytest.mark.parametrize("kind", CHART_KINDS)
def test_names_stay_text_and_no_rows_is_an_empty_chart(kind):
    rows = pa.table({"<b>x": [1], '<i>"y': [2.0], "host": ["<a href='x'>"]})
    assert "<" not in json.dumps(chart_figure(rows, kind, by="HOST"), allow_nan=False)
    assert chart_figure(rows[:0], kind)["data"] == []


def test_a_column_that_does_not_fit_is_named(store):
    with pytest.raises(InputError, match="did you mean 'cpu'"):
        chart_figure(store.samples(), "series", y="cpuu")
    with pytest.raises(InputError, match="number for y, which host is not"):
        chart_figure(store.samples(), "scatter", y="host")


def test_the_command_writes_one_page(store, tmp_path):
    run_knockon("chart", "series", "FROM events", "--store", store.location, cwd=tmp_path)
    page = (tmp_path / "chart.html").read_text()
    assert '"name":"web1"' in page and "<script src=" not in page
