from hypothesis import given, settings
from hypothesis import strategies as st

from knockon.core.errors import InputError
from knockon.sources.prometheus.remote_write import read_series
from testbed.prometheus import nested, snappy, time_series, written

LABELS = st.dictionaries(st.text(max_size=5), st.text(max_size=200), max_size=3)
POINTS = st.lists(st.tuples(st.integers(0, 2**53), st.floats(allow_nan=False)), max_size=3)


@given(st.lists(st.tuples(LABELS, POINTS), max_size=3))
def test_what_is_written_is_read(all_series):
    named = [(labels | {"__name__": "up"}, points) for labels, points in all_series]
    body = snappy(b"".join(time_series(*each) for each in named) + nested(3, b"metadata"))
    expected = [(labels, [(ms / 1000, value) for ms, value in points]) for labels, points in named]
    assert read_series(body, lambda name: True) == expected
    assert read_series(body, lambda name: name != "up") == []


@settings(max_examples=300)
@given(st.integers(0, 90), st.integers(0, 4), st.binary(max_size=12), st.booleans())
def test_a_damaged_request_is_read_or_refused_and_never_crashes(place, cut, noise, compressed_first):
    whole = written("up", 1.0, 2.0, at=1e9)
    whole = snappy(whole) if compressed_first else whole
    damaged = whole[:place] + noise + whole[place + cut :]
    try:
        read = read_series(damaged if compressed_first else snappy(damaged), lambda name: True)
    except InputError as error:
        assert "not a remote write" in str(error)
    else:
        assert all("__name__" in each.labels for each in read)
