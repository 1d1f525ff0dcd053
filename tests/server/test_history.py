from contextlib import closing

from knockon.core.alerts import Incident
from knockon.core.events import Event
from knockon.server import history as history_module
from knockon.server.history import History
from knockon.server.state import State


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
        assert await history.find(merged.id) == merged
