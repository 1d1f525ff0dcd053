import pytest

from knockon.core.alerts import Absence, Incident
from knockon.core.events import Event, Item
from knockon.miner.simulate import Fleet, simulate
from knockon.scoring import LiveScorer
from knockon.server.history import History
from knockon.sources.shapes import iter_events
from knockon.store import read_events
from tests.server.support import state_in


def resolved(time, host, **more):
    cause = Event(time, host, "down")
    return Incident(cause, [cause], "warning", time, resolved_at=time + 1, **more)


@pytest.mark.heavy
@pytest.mark.limit("resolved alerts kept")
async def test_only_the_newest_200000_alerts_of_a_kind_are_kept(tmp_path):
    with state_in(tmp_path) as state:
        history = History(state)
        history.add([Absence(0, Item(host="db0", event="backup"), "schedule", "late", resolved_at=1)])
        history.add(resolved(time, f"db{time % 1000}") for time in range(200_001))
        await history.trim()
        oldest, total = await history.latest("incident", None, 10, 199_998)
        assert ([alert.time for alert in oldest], total) == ([2, 1], 200_000)
        assert (await history.latest("incident", lambda host: host == "db0", 10, 0))[1] == 200
        assert (await history.latest("absence", None, 10, 0))[1] == 1


async def test_a_merged_incident_is_found_but_not_listed(tmp_path):
    with state_in(tmp_path) as state:
        history, alone, merged = History(state), resolved(1, "db1"), resolved(9, "db1", merged_into="another")
        history.add([alone, merged])
        assert await history.latest("incident", None, 10, 0) == ([alone], 1)
        assert await history.find("incident", merged.id) == merged


def test_the_open_alerts_are_always_those_of_the_scorer(tmp_path):
    simulation = simulate(Fleet(hosts=20, days=1, seed=3))
    scorer, kinds = LiveScorer(rules=simulation.truth), set()
    with state_in(tmp_path) as state:
        history = History(state)
        for event in iter_events(
            read_events(simulation.events.select(["time", "host", "event", "severity"]))
        ):
            history.add([*scorer.tick(event.time).alerts(), *scorer.score([event], event.time).alerts()])
            listed = {key for alerts in history.open.values() for key in alerts}
            assert listed == {alert.id for alert in scorer.open_alerts()}
            kinds |= {kind for kind, alerts in history.open.items() if alerts}
    assert kinds >= {"incident", "warning"}
