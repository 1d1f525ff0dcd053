import pytest

from knockon.core.errors import InputError
from knockon.core.events import Event, Sample
from knockon.reading.importing import import_source
from knockon.sources import checked_rows, shapes
from knockon.sources.shapes import events_table, samples_table
from tests.sources.support import iter_samples


def test_importing_again_adds_only_what_is_new(store):
    cpu = [Sample(moment, "a", {"cpu": moment}) for moment in range(4)]
    events = events_table([Event(1, "a", "x"), Event(2, "a", "x", end=3)])
    sources = [
        samples_table(cpu[:3]),
        samples_table(cpu),
        samples_table([Sample(0, "a", {"mem": 1})]),
        events,
    ]
    assert [import_source(source, store).added for source in sources] == [3, 1, 1, 2]
    assert [import_source(source, store).added for source in sources] == [0, 0, 0, 0]
    assert len(store.samples()) == 5


def test_an_import_that_another_overtakes_adds_only_what_that_left(store):
    cpu = [Sample(moment, "a", {"cpu": moment}) for moment in range(4)]
    import_source(samples_table(cpu[:1]), store)
    rivals = [samples_table(cpu[:3])]

    def overtake(*_):
        if rivals:
            assert import_source(rivals.pop(), store.location).added == 2

    assert import_source(samples_table(cpu), store, progress=overtake).added == 1
    assert list(iter_samples(store.samples())) == cpu


def test_an_import_refuses_two_columns_that_the_store_would_fold_into_one(store):
    with pytest.raises(InputError, match="'rx' and 'RX' differ only in letter case"):
        import_source(samples_table([Sample(1, "a", {"rx": 1, "RX": 2})]), store)


def test_a_bad_row_far_down_a_file_leaves_the_store_as_it_was(store, tmp_path, monkeypatch):
    monkeypatch.setattr(shapes, "GATHERED_BYTES", 1)
    monkeypatch.setattr(checked_rows, "CHUNK_CELLS", 1)
    path = tmp_path / "samples.csv"
    path.write_text("time,host,cpu\n" + "1,a-long-host-name,1\n" * 200_000 + "2,a,oops\n")
    with pytest.raises(InputError, match="line 200002"):
        import_source(path, store)
    assert len(store.samples()) == 0
