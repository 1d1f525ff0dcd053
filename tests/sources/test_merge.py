from hypothesis import given

from knockon.core.events import SEVERITIES, Event
from knockon.sources.merge import merge_events, series_codes
from knockon.sources.shapes import events_table, iter_events
from tests.sources.support import RECORDS, events_in


def merged(same):
    first = same[0]
    end = max((each.end for each in same if each.end), default=None)
    noted = [each for each in same if each.annotations]
    noted.sort(key=lambda each: bool(each.end))
    return Event(
        first.time,
        first.host,
        first.event,
        max((each.severity for each in same), key=SEVERITIES.index),
        end,
        any(each.lasting for each in same),
        onset=min((each.onset for each in same if each.onset), default=None),
        labels=first.labels,
        annotations=noted[-1].annotations if noted else {},
        expired=all(each.expired for each in same if each.end == end),
    )


@given(RECORDS)
def test_records_of_one_event_become_one_row(records):
    keys = sorted({each.key for each in records}, key=lambda key: (key[0], key[1].parts()))
    expected = [merged([each for each in records if each.key == key]) for key in keys]
    assert list(iter_events(merge_events(events_table(records)))) == expected
    assert events_in(events_table(records)) == expected
    # Rows share a code when they share a series.
    codes, distinct = series_codes(events_table(records))
    series = sorted({each.series.parts() for each in records})
    assert [(row["host"], row["event"], *row["labels"]) for row in distinct.to_pylist()] == series
    assert [series[code] for code in codes] == [each.series.parts() for each in records]
