from contextlib import closing

from knockon.core.alerts import Incident
from knockon.core.events import Event
from knockon.miner.simulate import Fleet, simulate
from knockon.scoring.live import LiveScorer
from knockon.server import history as history_module
from knockon.server.history import History
from knockon.server.state import State
from knockon.store import iter_events, read_events


def resolved(time, host, **more):
    cause = Event(time, host, "down")
    return Incident(cause, [cause], "warning", time, resolved_at=time + 1, **more)


async def test_only_the_newest_alerts_are_kept_and_a_merged_one_is_not_listed(tmp_path, monkeypatch):
    monkeypatch.setattr(history_module, "MAX_ALERTS_KEPT", 3)
    with closing(State(tmp_path / "server.db")) as state:
        history, merged = History(state), resolved(9, "db1", merged_into="another")
        history.add([*(resolved(time, f"db{time % 2}") for time in range(5)), merged])
        await history.save()
        await history.trim()
        alerts, total = await history.latest("incident", None, 10, 0)
        assert ([alert.time for alert in alerts], total) == ([4, 3, 2], 3)
        assert (await history.latest("incident", lambda host: host == "db1", 10, 0))[1] == 1
        assert await history.find("incident", merged.id) == merged


def test_the_open_alerts_are_always_those_of_the_scorer(tmp_path):
    simulation = simulate(Fleet(hosts=20, days=1, seed=3))
    scorer, kinds = LiveScorer(rules=simulation.truth), set()
    with closing(State(tmp_path / "server.db")) as state:
        history = History(state)
        for event in iter_events(
            read_events(simulation.events.select(["time", "host", "event", "severity"]))
        ):
            history.add([*scorer.tick(event.time).alerts(), *scorer.score([event], event.time).alerts()])
            listed = {key for alerts in history.open.values() for key in alerts}
            assert listed == {alert.id for alert in scorer.open_alerts()}
            kinds |= {kind for kind, alerts in history.open.items() if alerts}
    assert kinds >= {"incident", "warning"}
