from hypothesis import strategies as st

from knockon.core.events import SEVERITIES, Event, Sample
from knockon.reading import read_events
from knockon.sources.options import ReadOptions
from knockon.sources.shapes import iter_events

_LABELS = st.dictionaries(st.sampled_from(["env", "a.b"]), st.sampled_from(["prod", 'é "x"']))


@st.composite
def _record(draw):
    time, length = draw(st.integers(10, 11)), draw(st.none() | st.integers(1, 3))
    return Event(
        time,
        draw(st.sampled_from("ab")),
        draw(st.sampled_from("xy")),
        draw(st.sampled_from(SEVERITIES)),
        length and time + length,
        draw(st.booleans()),
        onset=draw(st.none() | st.integers(1, 9)),
        labels=draw(st.just({}) | _LABELS),
        annotations=draw(st.sampled_from([{}, {"summary": "over" if length else "still on"}])),
        expired=bool(length) and draw(st.booleans()),
    )


RECORDS = st.lists(_record(), max_size=30)
"""Starts, ends and repeats of a few events."""


def events_in(source, **options):
    return list(iter_events(read_events(source, ReadOptions(**options))))


def iter_samples(table):
    for row in table.to_pylist():
        time, host = row.pop("time").timestamp(), row.pop("host")
        yield Sample(time, host, {name: value for name, value in row.items() if value is not None})
