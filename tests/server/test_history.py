import random
import shutil
import sqlite3
from contextlib import closing

import msgspec
import pytest

from knockon.core.alerts import Absence, Incident, Note
from knockon.core.events import Event, Item
from knockon.core.matchers import parse_matchers
from knockon.core.selectors import Selector
from knockon.miner.simulate import Fleet, simulate
from knockon.reading import read_events
from knockon.scoring import LiveScorer
from knockon.server import history as module
from knockon.server.access import Caller
from knockon.server.alert_filter import AlertFilter
from knockon.server.history import AlertHistory
from knockon.sources.shapes import iter_events
from testbed.server import state_in
from testbed.support import ROOT

ADMIN = Caller("root", "administrator")
ALL = AlertFilter(ADMIN)


def resolved(time, *hosts, **more):
    events = [Event(time, host, "down") for host in hosts]
    return Incident(events[0], events, "warning", time, **{"resolved_at": time + 1} | more)


async def times(history, wanted=ALL, **options):
    return [each.time for each in (await history.latest("incident", wanted, 1000, 0, **options))[0]]


@pytest.mark.heavy
@pytest.mark.limit("resolved alerts kept")
async def test_only_the_newest_200000_alerts_of_a_kind_are_kept(tmp_path):
    with state_in(tmp_path) as state:
        history = AlertHistory(state)
        history.add([Absence(0, Item(host="db0", event="backup"), "schedule", "late", resolved_at=1)])
        history.add(resolved(time, f"db{time % 1000}") for time in range(200_001))
        await history.trim()
        oldest, total = await history.latest("incident", ALL, 10, 199_998)
        assert ([alert.time for alert in oldest], total) == ([2, 1], 200_000)
        assert (await history.latest("incident", AlertFilter(ADMIN, host="db0"), 10, 0))[1] == 200
        assert (await history.latest("absence", ALL, 10, 0))[1] == 1


async def test_storms_of_ever_new_pods_push_out_the_oldest_incidents(tmp_path, monkeypatch):
    monkeypatch.setattr(module, "MAX_EVENTS_KEPT", 250)
    with state_in(tmp_path) as state:
        history = AlertHistory(state)
        history.add(resolved(time, *(f"pod-{time}-{n}" for n in range(100))) for time in range(5))
        await history.trim()
        assert await times(history) == [4, 3]
        assert await times(history, AlertFilter(ADMIN, words=["pod-0"])) == []


async def test_a_merged_incident_is_found_but_not_listed(tmp_path):
    with state_in(tmp_path) as state:
        history, merged = AlertHistory(state), resolved(9, "db1", merged_into="another")
        history.add([resolved(1, "db1"), merged])
        assert await times(history) == [1]
        assert await history.find("incident", merged.id) == merged


async def test_resolved_incidents_are_listed_by_their_start_or_by_their_end(tmp_path):
    with state_in(tmp_path) as state:
        history = AlertHistory(state)
        history.add([resolved(1, "db1", resolved_at=99), resolved(5, "db2")])
        assert (await times(history), await times(history, order="resolved")) == ([5, 1], [1, 5])


async def test_the_database_answers_every_filter_as_memory_does(tmp_path):
    chance, words = random.Random(1), ["pay", "Ünï", "50%", "a_b", "x\0y", "db1", "web1", "critical"]

    def incident(time):
        events = [
            Event(time, host, "down", chance.choice(["warning", "critical"]), labels={"team": team})
            for host in chance.sample(["db1", "db2", "web1", "web2"], chance.randint(1, 3))
            for team in [chance.choice(words)]
        ]
        notes = (Note(time, "ana", "rolled back"),) * (time % 3 == 0)
        return Incident(events[0], events, "critical", time, resolved_at=time + 1, notes=notes)

    callers = [
        ADMIN,
        Caller("ana", "viewer", ("web*",)),
        Caller("bo", "viewer", (), selectors=(Selector(("team=pay",)),)),
    ]
    matchers = [
        "",
        "",
        "team=pay",
        'team="Ünï"',
        "team=~a.b|50%",
        "team=~pays?",
        "team=~Ün.*",
        "severity=critical,host!=db1",
        'env=""',
    ]
    incidents, counts = [incident(time) for time in range(60)], set()
    with state_in(tmp_path) as state:
        history = AlertHistory(state)
        history.add(incidents)
        for _ in range(150):
            wanted = AlertFilter(
                chance.choice(callers),
                chance.choice([None, None, "db1"]),
                parse_matchers(chance.choice(matchers)),
                chance.sample(["ünï", "%", "_", "db", "web1", "rolled"], chance.choice([0, 0, 1, 2])),
                chance.choice([None, 10]),
                chance.choice([None, 50]),
            )
            expected = [each.time for each in reversed(incidents) if wanted.takes(each)]
            assert await times(history, wanted) == expected, wanted
            counts.add(len(expected))
    assert 0 in counts and len(counts) > 10


async def test_the_alerts_of_version_1_keep_their_ids_and_can_be_searched(tmp_path):
    shutil.copytree(ROOT / "tests" / "formats" / "server-v1", tmp_path, dirs_exist_ok=True)
    with closing(sqlite3.connect(tmp_path / "server.db")) as old:
        rows = old.execute("SELECT id, kind, body FROM alerts").fetchall()
    assert rows
    with state_in(tmp_path) as state:
        history = AlertHistory(state)
        for alert_id, kind, body in rows:
            stored = msgspec.msgpack.decode(body)
            host = stored.get("cause", stored.get("expected"))["host"]
            found, _ = await history.latest(kind, AlertFilter(ADMIN, host=host, words=[host]), 100, 0)
            assert alert_id in [each.id for each in found]


def test_the_open_alerts_are_always_those_of_the_scorer(tmp_path):
    simulation = simulate(Fleet(hosts=20, days=1, seed=3))
    scorer, kinds = LiveScorer(rules=simulation.truth), set()
    with state_in(tmp_path) as state:
        history = AlertHistory(state)
        for event in iter_events(
            read_events(simulation.events.select(["time", "host", "event", "severity"]))
        ):
            history.add([*scorer.tick(event.time).alerts(), *scorer.score([event], event.time).alerts()])
            listed = {key for alerts in history.open.values() for key in alerts}
            assert listed == {alert.id for alert in scorer.open_alerts()}
            kinds |= {kind for kind, alerts in history.open.items() if alerts}
    assert kinds >= {"incident", "warning"}
