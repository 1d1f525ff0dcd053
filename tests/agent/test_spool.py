import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager

import pytest

from knockon.agent.emit import emit
from knockon.core.errors import InputError, KnockonError
from knockon.core.thresholds import Firing, Threshold
from knockon.core.wire import Occurrence, Reading, encode
from testbed.daemons import leave_free
from testbed.support import ROOT, run_knockon
from tests.agent.support import drain, open_spool


def events(count, start=0):
    return [Occurrence(float(n), f"event {n % 50}" + "." * 90) for n in range(start, start + count)]


def samples(count, start=0):
    return [
        Reading(float(n), {f"attribute_{k}": 0.5 for k in range(50)}) for n in range(start, start + count)
    ]


def folder_bytes(folder):
    return sum(path.stat().st_size for path in folder.iterdir())


@contextmanager
def disk_full(spool):
    spool._db.execute("PRAGMA query_only = ON")
    yield
    spool._db.execute("PRAGMA query_only = OFF")


def test_a_batch_stays_under_its_number_until_it_is_acknowledged(tmp_path):
    with open_spool(tmp_path) as spool:
        spool.add_events(events(3))
        before = spool.next_shipment().batches
    with open_spool(tmp_path) as spool:
        assert spool.next_shipment().batches == before
        assert drain(spool) == (events(3), [])
    with open_spool(tmp_path) as spool:
        assert drain(spool) == ([], [])


def test_a_spool_restored_from_a_backup_never_reuses_a_number(tmp_path):
    numbers = set()
    for copy in ("first", "second"):
        (tmp_path / copy).mkdir()
        with open_spool(tmp_path / copy) as spool:
            spool.add_events(events(1))
            numbers |= {(batch.epoch, batch.seq) for batch in spool.next_shipment().batches}
    assert len(numbers) == 2


def test_an_event_overtakes_a_backlog_of_samples(tmp_path):
    with open_spool(tmp_path) as spool:
        spool.add_samples(samples(1000))
        spool.add_events(events(1))
        assert spool.next_shipment().batches[0].table == "events"


def test_a_full_spool_drops_its_oldest_samples_before_any_event_and_reports_the_gap(tmp_path):
    with open_spool(tmp_path, spool_mib=1) as spool:
        spool.add_events(events(2000))
        for start in range(0, 2000, 20):
            spool.add_samples(samples(20, start))
        gap = spool.gap()
        assert (gap.first, gap.last, gap.events) == (0, gap.samples - 1, 0)
        assert drain(spool) == (events(2000), samples(2000 - gap.samples, gap.samples))


def test_a_spool_full_of_events_refuses_more_and_keeps_those_that_it_accepted(tmp_path):
    with open_spool(tmp_path, spool_mib=1) as spool:
        emit(tmp_path, events(6000))
        with pytest.raises(KnockonError, match=r"nothing was accepted.*spool_mib"):
            emit(tmp_path, events(6000, start=6000))
        assert drain(spool)[0] == events(6000)


@pytest.mark.limit("what an agent keeps in memory while it cannot spool")
def test_what_the_disk_has_no_room_for_waits_in_memory_and_past_that_is_counted(tmp_path):
    with open_spool(tmp_path) as spool, disk_full(spool):
        for start in range(0, 12_000, 200):
            spool.add_events(events(200, start))
        arrived, lost = drain(spool)[0], spool.gap().events
    assert (arrived, lost) == (events(len(arrived)), 12_000 - len(arrived))
    assert 0.9 * 2**20 < len(encode(arrived)) <= 2**20


@pytest.mark.limit("an agent's spool")
def test_the_last_of_a_disk_is_kept_for_events(tmp_path, monkeypatch):
    with open_spool(tmp_path) as spool:
        leave_free(monkeypatch, mib=4)
        spool.add_samples(samples(1))
        leave_free(monkeypatch, mib=3)
        spool.add_samples(samples(2, start=1))
        spool.add_events(events(1))
    with open_spool(tmp_path) as spool:
        assert (drain(spool), spool.gap().samples) == ((events(1), samples(1)), 2)


def test_events_keep_their_order_while_the_disk_fills_and_clears(tmp_path):
    with open_spool(tmp_path) as spool:
        for start in (0, 2, 4):
            spool.add_samples(samples(1, start))
            spool.add_events(events(1, start))
            with disk_full(spool):
                spool.add_samples(samples(1, start + 1))
                spool.add_events(events(1, start + 1))
        arrived, readings = drain(spool)
    assert (arrived, sorted(readings, key=lambda each: each.time)) == (events(6), samples(6))


def test_an_event_that_started_on_a_full_disk_is_still_open_after_a_restart(tmp_path):
    firing = [Firing(Threshold(attribute="disk", above=97), "disk", 1)]
    with open_spool(tmp_path) as spool, disk_full(spool):
        spool.add_events([Occurrence(1, "disk_high", lasting=True)], firing)
        drain(spool)
    with open_spool(tmp_path) as spool:
        assert spool.firing == firing


def test_the_filter_does_not_hold_the_end_of_what_was_sent_while_the_disk_was_full(tmp_path):
    start, end = Occurrence(1, "rare", "info", lasting=True), Occurrence(1, "rare", "info", 9)
    with open_spool(tmp_path) as spool:
        with disk_full(spool):
            spool.add_events([start])
        spool.add_events([end])
        assert drain(spool)[0] == [start, end]


@pytest.mark.limit("an agent's spool")
@pytest.mark.heavy
def test_a_spool_of_256_mib_gives_up_its_samples_and_then_emit_refuses(tmp_path):
    def emit_mib(count, status=0):
        lines = f'{{"event": "{"x" * 256}"}}\n' * (count * 2**20 // 280)
        return run_knockon("emit", "--state", tmp_path, input=lines, status=status), lines.count("\n")

    with open_spool(tmp_path) as spool:
        for start in range(0, 230_000, 1000):
            spool.add_samples(samples(1000, start))
        assert (spool.gap(), spool.backlog_bytes() > 240 * 2**20) == (None, True)
        _, accepted = emit_mib(250)
        dropped = spool.gap().samples
        assert "nothing was accepted" in emit_mib(10, status=1)[0].stderr
        assert (tmp_path / "spool.db").stat().st_size <= 257 * 2**20
        arrived, readings = drain(spool)
    assert (len(arrived), readings) == (accepted, samples(230_000 - dropped, dropped))
    assert 0 < len(readings) < 10_000


def test_a_drained_spool_gives_its_disk_back(tmp_path):
    with open_spool(tmp_path) as spool:
        spool.add_samples(samples(15_000))
        assert folder_bytes(tmp_path) > 15 * 2**20
        drain(spool)
        assert folder_bytes(tmp_path) < 2**22  # The rest goes at the next checkpoint.


@pytest.mark.parametrize("offset", [0, 4096, 12 * 4096], ids=["header", "first pages", "data"])
def test_a_corrupt_spool_is_set_aside_and_the_agent_starts(tmp_path, offset):
    with open_spool(tmp_path) as spool:
        spool.add_events(events(2000))
    with (tmp_path / "spool.db").open("r+b") as file:
        file.seek(offset)
        file.write(b"\xa5" * 3 * 4096)
    with open_spool(tmp_path) as spool:
        spool.add_events(events(1))
        assert drain(spool)[0] == events(1)
        assert spool.gap().corrupt_spools == 1
    assert list(tmp_path.glob("spool.db.corrupt-*"))


def test_a_spool_from_a_newer_knockon_is_refused_and_left_alone(tmp_path):
    with closing(sqlite3.connect(tmp_path / "spool.db")) as db:
        db.execute("PRAGMA user_version = 3")
    with pytest.raises(InputError, match="its version is 3"):
        open_spool(tmp_path)
    assert not list(tmp_path.glob("*corrupt*"))


KILLED_AT_EACH_STATEMENT = """
import itertools, os, shutil, sqlite3, sys
from knockon.agent.spool_file import open_spool

def connect(*arguments, real=sqlite3.connect, **options):
    db, statements = real(*arguments, **options), itertools.count()
    db.set_trace_callback(lambda _: next(statements) == fatal and os.kill(os.getpid(), 9))
    return db

sqlite3.connect = connect
for fatal in itertools.count():
    folder = shutil.copytree(sys.argv[1], f"{sys.argv[2]}/{fatal}")
    if not os.fork():
        open_spool(f"{folder}/spool.db")
        os._exit(0)
    if os.wait()[1] != 9:
        break
"""


def test_a_spool_of_version_1_opens_whole_wherever_its_migration_is_killed(tmp_path):
    command = [sys.executable, "-c", KILLED_AT_EACH_STATEMENT, ROOT / "tests/formats/spool-v1", tmp_path]
    subprocess.run(command, check=True)
    versions = set()
    for folder in tmp_path.iterdir():
        with closing(sqlite3.connect(folder / "spool.db")) as db:
            versions.update(db.execute("PRAGMA user_version").fetchone())
        assert_is_the_spool_of_version_1(folder)
    assert versions == {1, 2}


def assert_is_the_spool_of_version_1(folder):
    with open_spool(folder) as spool:
        assert drain(spool) == (
            [Occurrence(100, "cpu_high", "critical", lasting=True), Occurrence(300, "emitted")],
            [Reading(100, {"cpu": 99})],
        )
        assert [held.event for held in spool.holdings().items] == ["rare"]
        assert [request.id for request in spool.assignment.requests] == ["r1"]
        assert [(each.attribute, each.start) for each in spool.firing] == [("cpu", 100)]


def test_a_spool_of_version_2_opens_whole(tmp_path):
    shutil.copytree(ROOT / "tests/formats/spool-v2", tmp_path, dirs_exist_ok=True)
    with open_spool(tmp_path) as spool:
        assert drain(spool)[0] == [
            Occurrence(100, "cpu_high", lasting=True, onset=40, labels={"env": "prod"}),
            Occurrence(300, "deploy", "change", labels={"service": "pay"}, annotations={"summary": "v2"}),
        ]
        assert [(each.onset, each.labels) for each in spool.firing] == [(40, {"env": "prod"})]
