import json

import numpy as np
import pyarrow as pa
import pytest

from knockon.analysis import charts
from knockon.analysis.charts import CHART_KINDS, chart_figure
from knockon.core.errors import InputError
from testbed.support import call_knockon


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


@pytest.mark.limit("a chart")
def test_a_crowded_chart_says_what_it_leaves_out():
    def drawn(kind, hosts, rows):
        """The first host has the fewest rows."""
        names = ["h0", *(f"h{row % (hosts - 1) + 1}" for row in range(rows - 1))]
        figure = chart_figure(pa.table({"a": range(rows), "b": range(rows), "host": names}), kind)
        return figure["data"], figure["layout"]["title"]["text"]

    traces, note = drawn("scatter", 20, 5000)
    assert (len(traces), sum(len(dots["x"]) for dots in traces), note) == (20, 5000, "")
    traces, note = drawn("scatter", 21, 5002)
    assert {dots["name"] for dots in traces} == {f"h{number}" for number in range(1, 21)}
    assert sum(len(dots["x"]) for dots in traces) == 5000
    assert note == "The 20 of 21 values of host with the most rows. 5,000 of 5,001 points"

    (cells,), note = drawn("heatmap", 100, 999)
    assert (len(cells["y"]), note) == (100, "")
    (cells,), note = drawn("heatmap", 101, 999)
    assert len(cells["y"]) == 100 and "h0" not in cells["y"] and "100 of 101" in note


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
    call_knockon(
        "chart", "series", "FROM events", "--store", store.location, "--out", tmp_path / "chart.html"
    )
    page = (tmp_path / "chart.html").read_text()
    assert '"name":"web1"' in page and "<script src=" not in page
