from hypothesis import given
from hypothesis import strategies as st

from knockon.server.web.dashboard.charts import TimeAxis, ValueAxis, line_paths


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), max_size=5))
def test_any_values_get_a_few_gridlines_and_stay_inside_the_chart(values):
    axis = ValueAxis.around(values)
    assert 2 <= len(axis.ticks()) <= 7
    assert all(
        axis.low - 1e-12 <= value <= axis.high * 1.001 + 1e-12 for value in values if abs(value) < 1e12
    )


def test_missing_samples_leave_a_gap_in_the_line():
    points = [(time, 50) for time in (0, 10, 20, 80, 90)]
    line, _ = line_paths(points, TimeAxis(0, 100), ValueAxis(0, 100, 25))
    assert line == "M0 50 10 50 20 50h0M80 50 90 50h0"


def test_an_hour_is_marked_at_its_quarters():
    assert [tick.value for tick in TimeAxis(600, 4200).ticks()] == [900, 1800, 2700, 3600]
