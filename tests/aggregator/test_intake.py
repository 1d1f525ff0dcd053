from itertools import count

from hypothesis import given, settings
from hypothesis import strategies as st

from knockon.aggregator.intake import accept_parcels
from knockon.core import wire
from knockon.core.names import attribute_name
from knockon.store import Store
from tests.aggregator.support import journal_in

TIMES = st.floats(0, wire.LAST_TIME) | st.floats()
NAMES = st.text(max_size=6) | st.sampled_from(
    ["time", "Host", "site", "_arrived", "CPU", "cpu", "İ", "ß", "a" * 300]
)
LABELS = st.dictionaries(NAMES, NAMES, max_size=2)
MAYBE = st.none() | TIMES
EVENTS = st.lists(st.tuples(TIMES, NAMES, st.just("info"), MAYBE, st.booleans(), MAYBE, LABELS), max_size=2)
SAMPLES = st.lists(st.tuples(TIMES, st.dictionaries(NAMES, st.floats(), max_size=4)), max_size=2)


def test_nothing_that_is_acknowledged_can_jam_the_upload(tmp_path):
    numbers = count(1)
    with journal_in(tmp_path, 2**30) as journal:

        @settings(max_examples=150)
        @given(EVENTS, SAMPLES)
        def accept(events, samples):
            seq = next(numbers)
            batches = [
                wire.Batch("events", 1, seq, wire.encode(events)),
                wire.Batch("samples", 1, seq, wire.encode(samples)),
            ]
            with journal.writing():
                accept_parcels(journal, {"db1": wire.Parcel(1, 0, batches)})

        accept()
        events, samples = (
            [row for entry in journal.read(0, [kind], 2**30)[0] for row in entry.rows()]
            for kind in ("events", "samples")
        )
    store = Store(tmp_path / "store", create=True)
    store.append_events(events)
    store.append_samples(samples)
    assert set(store.events()["event"].to_pylist()) == {event.event for event in events} != set()
    assert len(store.samples()) > 0


@given(NAMES)
def test_an_attributes_name_is_changed_only_once(name):
    assert attribute_name(attribute_name(name)) == attribute_name(name)
