"""The agents' local filter changes no result, and a run that needs more says so."""

import knockon
from knockon.agent.filter import is_worth_sending
from knockon.agent.settings import FilterSettings
from knockon.core.wire import Occurrence
from knockon.reading.importing import import_source
from knockon.store import Store
from knockon.store.records import FilterReport
from tests.miner.rules.stories import DAY, START, Story, said


def sent_by_agents(rows):
    history = {}
    for time, host, event, severity in rows:
        history.setdefault((host, event), []).append(Occurrence(time, event, severity))
    return [row for row in rows if is_worth_sending(history[row[1:3]], FilterSettings())]


def test_the_result_is_the_same_with_the_agents_filter_as_without():
    story = Story()
    story.follows("b x", story.happens("a x", 40, "info"), lag=30)
    for host in range(200):
        story.happens(f"rare{host} blip", 1 + host % 6, "info")
        story.happens(f"rare{host} surge", [5 * DAY + host / 10, 20 * DAY], "info")
    unfiltered, rows = story.mine(), len(story.rows)
    story.rows = sent_by_agents(story.rows)
    assert len(story.rows) < rows - 500
    assert story.mine() == unfiltered
    assert said(unfiltered) == {"a x → b x"}


def store_with_held_events(folder):
    store = Store(folder, create=True)
    import_source(Story().table(), store)
    store.append_heartbeats([FilterReport(START, "db1", {"blip": 4, "blink": 1}, horizon_s=30 * DAY)])
    return store


def test_a_run_says_what_is_held_only_if_it_would_use_it(tmp_path):
    store = store_with_held_events(tmp_path)
    assert not any("hold" in note for note in knockon.mine(store).notes)
    assert "hold 4 rare events of 1 item" in knockon.mine(store, min_count=3).notes[-1]
    assert "hold 5 rare events of 2 items" in knockon.mine(store, by="event").notes[-1]


def test_held_events_are_recalled_before_the_store_is_read(tmp_path):
    store = store_with_held_events(tmp_path)

    def recall():
        held = Story(hosts=0, seed=1)
        held.follows("db1 blink", held.happens("db1 blip", 4), lag=30, chance=1, spread=0.01)
        import_source(held.table(), store)
        store.append_heartbeats([FilterReport(START + 1, "db1", {})])

    found = knockon.mine(store, min_count=3, recall=recall)
    assert (said(found), found.notes) == ({"db1 blip → db1 blink"}, [])
