from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from knockon.core.errors import InputError
from knockon.core.events import Event, Sample
from knockon.scoring.models.features import Feature, FeatureStream

FUNCTIONS = ["latest", "mean", "max", "rate", "count", "since"]
readings = st.lists(st.tuples(st.integers(0, 60), st.integers(-9, 9)), max_size=40).map(sorted)


def naive(function, window, moment, series):
    inside = [(time, value) for time, value in series if moment - window < time <= moment]
    if function == "count":
        return len(inside)
    if not inside:
        return window if function == "since" else np.nan
    times, values = zip(*inside, strict=True)
    rise = sum(max(after - before, 0) for before, after in pairwise(values))
    return {
        "since": moment - times[-1],
        "latest": values[-1],
        "mean": np.mean(values),
        "max": max(values),
        "rate": rise / (times[-1] - times[0]) if times[-1] > times[0] else np.nan,
    }[function]


@pytest.mark.parametrize("function", FUNCTIONS)
@given(series=readings, moments=st.lists(st.integers(-5, 90)).map(sorted), window=st.integers(1, 30))
def test_a_feature_sees_its_window_and_nothing_later(function, series, moments, window):
    times, values = np.array(series, float).reshape(-1, 2).T.copy()
    found = Feature(function, "x", float(window)).at(np.array(moments, float), times, values)
    np.testing.assert_allclose(found, [naive(function, window, moment, series) for moment in moments])


@pytest.mark.parametrize("function", FUNCTIONS)
@given(hosts=st.lists(st.tuples(readings, st.lists(st.integers(-5, 90)).map(sorted)), max_size=4))
def test_hosts_laid_end_to_end_see_nothing_of_each_other(function, hosts):
    bounds, moment_bounds = (np.cumsum([0, *(len(host[side]) for host in hosts)]) for side in (0, 1))
    times, values = np.array([row for series, _ in hosts for row in series], float).reshape(-1, 2).T.copy()
    moments = np.array([moment for _, own in hosts for moment in own], float)
    found = Feature(function, "x", 20.0).at_hosts(moment_bounds, moments, bounds, times, values)
    expected = [naive(function, 20, moment, series) for series, own in hosts for moment in own]
    np.testing.assert_allclose(found, expected)


@given(series=readings, window=st.integers(1, 30))
def test_the_live_stream_gives_what_training_computes(series, window):
    stream = FeatureStream({function: Feature(function, "x", float(window)) for function in FUNCTIONS})
    for seen, (time, value) in enumerate(series, 1):
        stream.add_sample(Sample(time, "web1", {"x": value}))
        stream.add_event(Event(time, "web1", "x"))
        stream.add_event(Event(time, "web2", "x"))
        expected = [naive(function, window, time, series[:seen]) for function in FUNCTIONS]
        np.testing.assert_allclose(np.array([*stream.values("web1", time).values()], float), expected)


def test_a_late_sample_takes_its_place_in_time():
    stream = FeatureStream({name: Feature.parse(name) for name in ["cpu", "mean(cpu, 1m)", "count(*, 1m)"]})
    for time, cpu in [(30, 9.0), (10, 1.0)]:
        assert stream.add_sample(Sample(time, "web1", {"cpu": cpu}))
    assert not stream.add_sample(Sample(31, "web1", {"memory": 5.0}))
    assert stream.values("web1", 31) == {"cpu": 9, "mean(cpu, 1m)": 5, "count(*, 1m)": 0}
    assert stream.values("web1", 5000) == {"cpu": None, "mean(cpu, 1m)": None, "count(*, 1m)": 0}


@pytest.mark.parametrize("name", ["cpu", "load (1m)", "max(a, b, 90s)", "count(*, 7d)", "latest(cpu, 2h)"])
def test_a_name_survives_the_trip_through_a_model(name):
    assert str(Feature.parse(name)) == name


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("meen(cpu, 5m)", "did you mean 'mean'"),
        ("mean(cpu, soon)", "not a duration"),
    ],
)
def test_a_mistyped_feature_is_explained(name, message):
    with pytest.raises(InputError, match=message):
        Feature.parse(name)


@pytest.mark.limit("a stream feature's window")
def test_a_window_holds_90_days_and_no_more():
    stream = FeatureStream({"errors": Feature.parse("count(io_error, 90d)")})
    for minute in range(100 * 1440):
        stream.add_event(Event(60.0 * minute, "db1", "io_error"))
    assert stream.values("db1", 60.0 * minute) == {"errors": 90 * 1440}
    with pytest.raises(InputError, match="at most 90d"):
        Feature.parse(f"count(io_error, {90 * 86400 + 1}s)")
