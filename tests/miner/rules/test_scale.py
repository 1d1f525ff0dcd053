"""However the work is divided, kept or resumed, the result is the same."""

import shutil
from dataclasses import replace

import numpy as np
import pyarrow.compute as pc
import pytest

import knockon
from knockon.core.events import Event
from knockon.core.rules import read_rules
from knockon.engine import ThreadEngine
from knockon.miner.rules import run
from knockon.miner.rules.fit import series_rules, shards
from knockon.miner.rules.parameters import MINUTE, Parameters
from knockon.miner.rules.screen import spans
from knockon.miner.rules.summarise import summary_cache
from knockon.miner.simulate import Fleet, score_rules, simulate
from knockon.reading import event_periods
from knockon.reading.importing import import_source
from knockon.store import Store
from testbed.support import ROOT
from tests.miner.rules.stories import DAY, START

PARAMETERS = Parameters(10 * MINUTE, "all", 5)


def stored(folder, events):
    store = Store(folder / "store", create=True)
    import_source(events, store)
    return store


@pytest.fixture
def week_by_week(monkeypatch):
    monkeypatch.setattr(spans, "WHOLE_HISTORY_PAIRS", 0)


@pytest.mark.parametrize(
    "seed, by, slots, shard_events, clock_s",
    [(1, "all", 3, 4000, 60), (2, "all", 8, 20_000, 0.001), (3, "event", 2, 6000, 0.001)],
)
def test_any_division_of_the_work_gives_the_same_result(seed, by, slots, shard_events, clock_s):
    events, truth = simulate(Fleet(hosts=12, days=23, seed=seed, by=by, clock_s=clock_s, cron_per_host=1))
    options = {"by": by, "topology": truth.topology or None}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(spans, "WHOLE_HISTORY_PAIRS", 0 if seed % 2 else 1e9)
        whole = knockon.mine(events, cluster=ThreadEngine(1), **options)
        patch.setattr(shards, "SHARD_EVENTS", shard_events)
        patch.setattr(shards, "MIXED_EVENTS", 0 if slots % 2 else 1e9)
        patch.setattr(series_rules, "WAVE_EVENTS", 3 * shard_events)
        assert knockon.mine(events, cluster=ThreadEngine(slots), **options) == whole
    assert whole.rules


def test_a_history_too_large_to_hold_goes_by_way_of_the_disk_and_leaves_nothing(tmp_path, monkeypatch):
    events, _ = simulate(Fleet(hosts=10, days=5))
    held = knockon.mine(events)
    monkeypatch.setattr(run, "HELD_EVENTS", 1000)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    files = []
    assert knockon.mine(events, progress=lambda *_: files.extend(tmp_path.rglob("*.npz"))) == held
    assert files
    assert not list(tmp_path.iterdir())


def test_screening_week_by_week_finds_the_planted_rules(week_by_week, monkeypatch):
    monkeypatch.setattr(spans, "SPAN_EVENTS", 30_000)
    events, truth = simulate(Fleet(hosts=30, days=28, seed=1))
    assert score_rules(knockon.mine(events), truth).f1 >= 0.95


def resumed(store, folder):
    """The result with kept summaries, and the days that had to be read for it."""
    read = []

    def watched(period):
        return replace(period, read=lambda: read.append((period.start - START) / DAY) or period.read())

    found = run.Run(
        list(map(watched, event_periods(store))), PARAMETERS, ThreadEngine(), folder=folder
    ).rules()
    return found, sorted(read)


def test_a_scheduled_run_reads_only_new_and_changed_days_and_equals_a_full_run(tmp_path, week_by_week):
    events, _ = simulate(Fleet(hosts=8, days=23))
    is_old = pc.less(events["time"].cast("int64"), (START + 22 * DAY) * 10**6)
    store, folder = stored(tmp_path, events.filter(is_old)), tmp_path / "summaries"
    assert resumed(store, folder)[1] == list(range(22))
    closed_weeks = {path: path.stat().st_mtime_ns for path in sorted(folder.glob("week-*"))[:-1]}

    import_source(events.filter(pc.invert(is_old)), store)
    assert resumed(store, folder) == (knockon.mine(store), [22])
    assert [path.stat().st_mtime_ns for path in closed_weeks] == list(closed_weeks.values()) != []

    late = START + 3 * DAY + np.random.default_rng(0).uniform(0, DAY - 100, 20)
    store.append_events(
        [Event(time + lag, "late", name) for time in late for name, lag in (("a", 0), ("b", 30))]
    )
    found, read = resumed(store, folder)
    assert (found, read) == (knockon.mine(store), [3])
    assert "late a → late b" in map(str, found.rules)


def test_a_damaged_summary_is_made_anew_and_an_expired_one_is_deleted(tmp_path):
    events, _ = simulate(Fleet(hosts=10, days=5))
    knockon.mine(events, summaries=tmp_path)
    _, second, *_ = sorted(tmp_path.iterdir())
    second.write_bytes(second.read_bytes()[:500])
    (tmp_path / "day-off.txt").write_text("not knockon's")
    assert knockon.mine(events, summaries=tmp_path, since=START + DAY) == knockon.mine(
        events, since=START + DAY
    )
    assert min(tmp_path.iterdir()) == second
    assert (tmp_path / "day-off.txt").exists()


def test_a_newer_knockons_summaries_are_refused(tmp_path, monkeypatch):
    events, _ = simulate(Fleet(hosts=3, days=1))
    knockon.mine(events, summaries=tmp_path)
    monkeypatch.setattr(summary_cache, "SUMMARIES_VERSION", summary_cache.SUMMARIES_VERSION - 1)
    with pytest.raises(knockon.InputError, match="newer knockon"):
        knockon.mine(events, summaries=tmp_path)


@pytest.mark.parametrize("version", [1, 2])
def test_older_summaries_are_made_anew(tmp_path, version):
    folder = shutil.copytree(ROOT / f"tests/formats/summaries-v{version}", tmp_path / "summaries")
    events, _ = simulate(Fleet(hosts=3, days=1))
    day = replace(event_periods(events)[0], fingerprint="fixture")
    assert run.Run([day], PARAMETERS, ThreadEngine(), folder=folder).rules().history.events == day.rows


def test_a_kept_summary_stands_for_its_day(tmp_path):
    folder = shutil.copytree(ROOT / "tests/formats/summaries-v3", tmp_path / "summaries")
    [day] = event_periods(simulate(Fleet(hosts=3, days=1)).events)
    unread = replace(day, fingerprint="fixture", read=None)
    kept, fresh = (
        run.Run([each], PARAMETERS, ThreadEngine(), folder=folder).rules() for each in (unread, day)
    )
    assert kept == fresh


def test_a_day_that_the_period_leaves_empty_changes_nothing(tmp_path):
    events, _ = simulate(Fleet(hosts=10, days=4))
    store = stored(tmp_path, events)
    store.append_events([Event(START - DAY + 10, "a", "x"), Event(START - 10, "a", "x")])
    options = {"until": START - 20, "since": START - DAY + 20, "summaries": tmp_path / "summaries"}
    assert [knockon.mine(store, **options).rules for _ in range(2)] == [[], []]
    assert knockon.mine(store, since=START - 5) == knockon.mine(events)


def test_a_version_1_rules_file_is_read_whole():
    kept = read_rules(ROOT / "tests/formats/rules-v1/rules.json")
    assert [(rule.shared, rule.count > 0, rule.hold_s) for rule in kept.rules] == [((), True, 0)]
    assert [(schedule.period_s, schedule.days) for schedule in kept.schedules] == [(3600, None)]
