import asyncio
import os
import shutil
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from knockon.analysis.derive import derive
from knockon.analysis.query import query
from knockon.core.errors import InputError, KnockonError
from knockon.core.events import Event, Item, Sample
from knockon.core.rules import Rule, RuleSet
from knockon.reading import event_periods, read_events
from knockon.reading.importing import import_source
from knockon.sources.merge import merge_events
from knockon.sources.shapes import TIME, events_table, iter_events, samples_table
from knockon.store import Store, StoreError
from knockon.store import table as table_module
from knockon.store.location import StoreLocation
from knockon.store.records import FilterReport, stored_events
from knockon.store.retention import Retention
from knockon.store.snapshot import OPTIONAL_COLUMNS
from knockon.store.table import ROW_GROUP_ROWS
from testbed.daemons import eventually
from testbed.s3 import traffic
from testbed.support import ROOT, run_knockon
from tests.aggregator.support import open_site
from tests.sources.support import RECORDS, iter_samples

DAY = 86400


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "store", create=True)


@pytest.fixture
def quick_checkpoints(monkeypatch):
    monkeypatch.setitem(table_module._PROPERTIES, "delta.checkpointInterval", "3")


def file_count(store, table):
    return len(store.tables[table].snapshot().files)


def test_what_is_written_is_read_back_and_an_end_joins_its_start(location):
    store = Store(location, create=True)
    store.append_events([Event(10.25, "db1", "io", "info"), Event(2 * DAY, "web", "5xx")], site="eu")
    store.append_events([Event(10.25, "db1", "io", "critical", end=50)], site="eu")
    store.append_samples([Sample(1, "db1", {"cpu": 5}), Sample(2, "app", {"disk./var used": 7})], site="us")
    store.append_heartbeats(
        [FilterReport(1, "db1", {"rare": 1}), FilterReport(2, "db1", {"rare": 2})], site="us"
    )
    store.write_rules(
        RuleSet(rules=[Rule(antecedent=(Item(event="a"),), consequent=Item(event="b"), confidence=1)])
    )
    derive(store, "twice", "2 * cpu", materialize=True)

    again = Store(location)
    assert list(iter_events(again.events(until=DAY))) == [Event(10.25, "db1", "io", "critical", 50)]
    assert list(iter_samples(again.samples(hosts=["db1"]))) == [Sample(1, "db1", {"cpu": 5, "twice": 10})]
    assert again.latest_heartbeats() == [FilterReport(2, "db1", {"rare": 2})]
    assert again.sites() == {"db1": "us", "web": "eu", "app": "us"}
    sql = "SELECT severity, epoch(\"end\"), site, rule FROM events, rules WHERE host = 'db1'"
    assert query(sql, location).fetchall() == [("critical", 50, "eu", "a → b")]


def test_a_transaction_is_stored_once_whoever_repeats_it(location):
    first, restarted = Store(location, create=True), Store(location)
    assert first.committed("samples", "journal") is None
    for store in (first, restarted, first):
        store.append_samples([Sample(1, "db1", {"cpu": 5})], transaction=("journal", 7))
    assert len(first.samples()) == 1
    assert (restarted.committed("samples", "journal"), restarted.committed("events", "journal")) == (7, None)


def test_an_append_asks_s3_no_more_often_as_commits_gather(on_s3, s3_environment):
    store, requests = Store(on_s3, create=True), []
    for batch in range(5):
        before = traffic(s3_environment)
        assert (store.committed("events", "j") or 0) == batch
        assert store.append_events([Event(batch, "a", "x")], transaction=("j", batch + 1, batch))
        requests.append((traffic(s3_environment) - before)["requests"])
    assert requests[1] == requests[-1]


def test_a_checkpoint_forgets_files_that_were_replaced_long_ago(quick_checkpoints, tmp_path, monkeypatch):
    monkeypatch.setitem(table_module._PROPERTIES, "delta.deletedFileRetentionDuration", "interval 0 seconds")
    store = Store(tmp_path, create=True)
    for batch in range(6):
        store.append_events([Event(batch, "a", "x")])
        if batch == 2:
            store.maintain(now=time.time() + DAY)
    checkpoint = pq.read_table(max(tmp_path.glob("events/_delta_log/*.checkpoint.parquet")))
    assert checkpoint["remove"].null_count == len(checkpoint)
    assert len(store.events()) == 6


def test_two_uploaders_of_one_journal_cannot_store_overlapping_ranges(store):
    records = [Event(position, "a", "x") for position in range(1, 13)]
    assert store.append_events(records[:5], transaction=("journal", 5, 0))
    assert Store(store.location).append_events(records[5:10], transaction=("journal", 10, 5))
    assert not store.append_events(records[5:], transaction=("journal", 12, 5))
    assert store.append_events(records[10:], transaction=("journal", 12, 10))
    assert len(store.tables["events"].snapshot().read(["time"])) == 12


def test_several_nodes_create_write_and_compact_at_once(location):
    def node(number):
        store = Store(location, create=True)
        for batch in range(3):
            sample = Sample(batch, f"host{number}", {f"own{number}_{batch // 2}": 1})
            store.append_samples([sample], transaction=(f"journal{number}", batch))
            if batch == 1:
                store.maintain(now=time.time() + DAY)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(node, range(3)))
    assert list(iter_samples(Store(location).samples())) == [
        Sample(batch, f"host{number}", {f"own{number}_{batch // 2}": 1})
        for batch in range(3)
        for number in range(3)
    ]


async def test_an_admin_nodes_uploads_arrive_once_across_a_restart(on_s3, tmp_path):
    for name in ("before", "after"):
        async with open_site(tmp_path, store=on_s3) as site, site.agent():
            await asyncio.to_thread(run_knockon, "emit", name, "--state", tmp_path / "db1")
            await eventually(lambda name=name, site=site: name in site.names())
    records = Store(on_s3).tables["events"].snapshot().read(["event"])
    assert sorted(records["event"].to_pylist()) == ["after", "before"]


def test_some_hosts_are_read_from_several_files_and_row_groups(store):
    rows = np.arange(2 * ROW_GROUP_ROWS)
    hosts = np.char.add("h", (rows % 7).astype(str))
    table = pa.table({"time": pa.array(rows * 10**6, TIME), "host": hosts, "cpu": rows * 1.0})
    store.append_samples(table)
    store.append_samples([Sample(7, "h0", {"mem": 1}), Sample(7, "h00", {"mem": 2})])
    found = store.samples(since=7, until=200_000, hosts=["h6", "h0", "nobody"])
    assert found["cpu"].drop_null().to_pylist() == [row for row in range(7, 200_000) if row % 7 in (0, 6)]
    assert found["mem"].drop_null().to_pylist() == [1]
    assert len(store.samples(hosts=["nobody"])) == len(store.samples(hosts=[])) == 0


def test_no_attribute_name_holds_up_a_batch(store):
    store.append_samples([Sample(1, "a", {"cpu": 1})])
    store.append_samples([Sample(2, "a", {"CPU": 2, "Site": 3, "time": 4, "a\0'\"`": 5})])
    (stored,) = iter_samples(store.samples(since=2))
    assert stored.values == {"cpu": 2, "Site_": 3, "time_": 4, "a_'\"`": 5}
    assert query("SELECT sum(cpu) FROM samples", store).fetchall() == [(3,)]


def test_compaction_keeps_rows_transactions_and_fingerprints(quick_checkpoints, store):
    for batch in range(10):  # past a checkpoint
        store.append_events([Event(batch, "a", "x"), Event(DAY + batch, "a", "x")], transaction=("j", batch))
    before, prints = store.events(), [period.fingerprint for period in event_periods(store)]
    store.maintain()
    assert file_count(store, "events") == 2
    assert store.events() == before
    assert Store(store.location).committed("events", "j") == 9
    assert [period.fingerprint for period in event_periods(store)] == prints

    store.append_events([Event(3, "a", "x", end=9)])
    late, untouched = (period.fingerprint for period in event_periods(store))
    assert late != prints[0] and untouched == prints[1]


def test_samples_expire_by_arrival_and_events_and_imports_only_on_request(store):
    store.append_samples([Sample(1, "live", {"cpu": 1})])
    store.append_events([Event(1, "live", "x")])
    import_source(samples_table([Sample(1, "imported", {"cpu": 1})]), store)
    import_source(events_table([Event(1, "imported", "x")]), store)

    def hosts_after(days, **retention):
        store.maintain(Retention(**retention), now=time.time() + days * DAY)
        return store.samples()["host"].to_pylist(), store.events()["host"].to_pylist()

    assert hosts_after(29) == (["imported", "live"], ["imported", "live"])
    assert hosts_after(31) == (["imported"], ["imported", "live"])
    assert hosts_after(31, events=DAY) == (["imported"], ["imported"])
    assert hosts_after(31, imports=DAY) == ([], [])


def test_a_store_that_has_gone_refuses_writes_until_it_is_back(store, tmp_path):
    store.append_events([Event(1, "a", "x")])
    (tmp_path / "store").rename(tmp_path / "away")
    with pytest.raises(StoreError, match="no longer there"):
        store.append_events([Event(2, "a", "x")])
    (tmp_path / "away").rename(tmp_path / "store")
    store.append_events([Event(2, "a", "x")])
    assert len(store.events()) == 2


def test_a_damaged_table_is_a_store_error(store, tmp_path):
    shutil.rmtree(tmp_path / "store" / "events")
    with pytest.raises(StoreError, match="cannot read the store"):
        Store(store.location).events()


def test_a_folder_that_is_no_store_or_a_newer_one_is_refused(store, tmp_path):
    with pytest.raises(InputError, match="is not a store"):
        read_events(tmp_path)
    with pytest.raises(InputError, match="cannot use a path with"):
        Store(tmp_path / "copy [2]", create=True)
    (tmp_path / "store" / "knockon.json").write_text('{"version": 3}')
    with pytest.raises(InputError, match="has version 3"):
        Store(store.location, create=True)


def test_a_store_of_version_1_opens_whole():
    store = Store(ROOT / "tests" / "formats" / "store-v1")
    assert list(iter_events(store.events())) == [Event(60, "db1", "io_wait", "critical", 120)]
    assert list(iter_samples(store.samples())) == [Sample(60, "db1", {"cpu": 40, "idle": 60, "twice": 80})]
    assert store.latest_heartbeats() == [FilterReport(60, "db1", {"rare": 2})]
    assert (store.committed("events", "journal"), store.sites()) == (2, {"db1": "eu"})
    assert list(map(str, store.rules().rules)) == ["db1 io_wait → web3 http_5xx"]


LABELLED = Event(
    90,
    "cart-1",
    "Down",
    end=95,
    lasting=True,
    onset=30,
    labels={"pod": "cart-1"},
    annotations={"summary": "é"},
)


def test_a_store_of_version_2_opens_whole():
    events = Store(ROOT / "tests" / "formats" / "store-v2").events()
    assert list(iter_events(events)) == [Event(60, "db1", "io_wait", "critical", 120), LABELLED]


@pytest.mark.parametrize(
    "killed_at", [(StoreLocation, "write"), (table_module, "_write"), (StoreLocation, "sync")]
)
def test_an_upgrade_that_is_killed_halfway_loses_nothing(tmp_path, monkeypatch, killed_at):
    folder = shutil.copytree(ROOT / "tests" / "formats" / "store-v1", tmp_path / "store")
    before = list(iter_events(Store(folder).events()))
    assert query("SELECT labels, lasting FROM events", folder).fetchall() == [({}, False)]
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(*killed_at, lambda *_: sys.exit())
        Store(folder).append_events([LABELLED])
    assert list(iter_events(Store(folder).events())) == before

    store = Store(folder)
    store.append_events([LABELLED])
    store.maintain(Retention(samples=None), now=time.time() + DAY)
    assert list(iter_events(Store(folder).events())) == [*before, LABELLED]
    assert (file_count(store, "events"), store.committed("events", "journal")) == (1, 2)
    assert (folder / "knockon.json").read_text() == '{"version":2}'


@settings(max_examples=5)
@given(st.lists(RECORDS, min_size=4, max_size=4))
def test_the_store_and_sql_merge_records_as_files_do(tmp_path_factory, histories):
    records = [replace(each, host=f"{each.host}{at}") for at, its in enumerate(histories) for each in its]
    store = Store(tmp_path_factory.mktemp("store"), create=True)
    store.append_events(records)
    expected = merge_events(events_table(records))
    assert store.events() == expected
    in_sql = query("FROM events", store).to_arrow_table()
    assert len(in_sql) == len(expected)
    assert list(iter_events(merge_events(in_sql))) == list(iter_events(expected))


def test_importing_a_period_again_with_its_labels_does_not_double_it(location):
    # As version 1 read them: both mount points were one alert, and the pod's was on the exporter.
    old = [Event(1, "db1", "DiskFull", end=9), Event(2, "10.0.0.7", "Crash"), Event(2, "web1", "Crash")]
    new = [
        Event(1, "db1", "DiskFull", labels={"instance": "db1:9100", "mountpoint": "/"}),
        Event(1, "db1", "DiskFull", end=5, labels={"instance": "db1:9100", "mountpoint": "/var"}),
        Event(2, "cart-1", "Crash", labels={"instance": "10.0.0.7:8080", "pod": "cart-1"}),
    ]
    import_source(events_table(old), location)
    imported = import_source(events_table(new), location)
    assert str(imported) == "Imported 3 events, in place of 2 that had no labels."
    assert [import_source(events_table(events), location).added for events in (old, new[1:])] == [0, 0]
    assert list(iter_events(Store(location).events())) == [replace(new[0], end=9), *new[1:], old[2]]


def test_the_log_stays_short_however_many_commits_were_made(quick_checkpoints, location, monkeypatch):
    monkeypatch.setattr(table_module, "LOG_KEPT_COMMITS", 1)
    store = Store(location, create=True)
    for batch in range(7):
        store.append_events([Event(batch, "a", "x")], transaction=("j", batch))

    def commits_after_upkeep(now):
        store.maintain(now=now)
        return sum(file.extension == "json" for file in store.files.listing("events/_delta_log"))

    assert commits_after_upkeep(time.time()) > 7
    assert commits_after_upkeep(time.time() + 3600) < 5
    assert (len(Store(location).events()), Store(location).committed("events", "j")) == (7, 6)


def test_a_derived_attribute_hides_a_later_sampled_one_of_its_name(store):
    store.append_samples([Sample(1, "a", {"cpu": 10})])
    derive(store, "idle", "100 - cpu")
    store.append_samples([Sample(2, "a", {"cpu": 20, "idle": 0})])
    assert store.attribute_names() == ["cpu", "idle"]
    assert (
        store.samples()["idle"].to_pylist()
        == store.samples(attributes=["idle"])["idle"].to_pylist()
        == [90, 80]
    )


def test_a_later_sample_that_breaks_an_expression_gives_a_plain_error(store):
    store.append_samples([Sample(1, "web1", {"cpu": 10})])
    derive(store, "number", "host[4:]::INTEGER")
    store.append_samples([Sample(1, "webmail", {"cpu": 10})])
    with pytest.raises(KnockonError, match=r"'mail'.*derive --list"):
        store.samples()


def test_upkeep_deletes_an_abandoned_file_but_not_one_being_written(store, tmp_path):
    store.append_events([Event(1, "a", "x")])
    (live,) = (tmp_path / "store" / "events").glob("*/*/*.parquet")
    abandoned, under_way = (shutil.copy(live, live.with_name(name)) for name in ("a.parquet", "b.parquet"))
    for path in (abandoned, live):
        os.utime(path, (time.time() - DAY,) * 2)
    store.maintain()
    assert set(live.parent.iterdir()) == {live, under_way}


def test_a_node_that_slept_past_the_logs_memory_catches_up(quick_checkpoints, store, tmp_path):
    store.append_events([Event(0, "a", "x")])
    assert len(store.events()) == 1
    other = Store(store.location)
    for batch in range(1, 7):
        other.append_events([Event(batch, "a", "x")])
    for commit in sorted((tmp_path / "store" / "events" / "_delta_log").glob("*.json"))[:5]:
        commit.unlink()
    store.append_events([Event(99, "a", "x")])
    assert len(store.events()) == len(other.events()) == 8


def test_sql_sees_optional_columns_as_soon_as_one_record_has_them(store):
    sql = "SELECT labels, annotations, epoch(onset), lasting FROM events ORDER BY time"
    store.append_events(iter([Event(1, "a", "x")]))
    assert store.tables["events"].snapshot().empty_columns == set(OPTIONAL_COLUMNS)
    assert query(sql, store).fetchall() == [({}, {}, None, False)]
    store.append_events([LABELLED, replace(LABELLED, labels={"pod": "cart-2"})])
    assert ({"pod": "cart-1"}, {"summary": "é"}, 30, True) in query(sql, store).fetchall()
    assert query("SELECT count(*) FROM events", store).fetchall() == [(3,)]


def test_labels_are_stored_alike_from_objects_and_from_a_table():
    events = [Event(0, "a", "x", end=0, labels={"é": '"', "b": "", "Z": "\n"}), LABELLED]
    assert stored_events(events) == stored_events(events_table(events))
