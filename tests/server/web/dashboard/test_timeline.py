from knockon.core.alerts import Incident, Suspect
from knockon.core.events import Event
from knockon.server.web.api.alert_views import by_onset
from knockon.server.web.dashboard.timeline import MAX_ROWS, timeline_of


def timeline(events, suspect):
    incident = Incident(events[0], events, "warning", 0, suspects=(Suspect(suspect, {}, 0.8, ()),))
    return timeline_of(incident, by_onset(events), now=10_000)


def outline(found):
    return [(row.things[0], len(row.things), len(row.events)) for row in found.rows]


def test_rows_follow_onsets_and_a_services_pods_share_one():
    pods = [Event(100 + n, f"cart-{n}", "Slow", labels={"service": "cart"}) for n in range(3)]
    found = timeline([*pods, Event(900, "pg-1", "DiskFull", onset=0)], "pg-1")
    assert outline(found) == [("pg-1", 1, 1), ("cart", 1, 3)]
    assert [row.is_suspect for row in found.rows] == [True, False]
    (mark,) = found.rows[0].marks
    assert mark.onset < found.rows[1].marks[0].onset < mark.fired


def test_5000_hosts_with_the_same_alert_are_one_row_beside_the_suspect():
    found = timeline([Event(n / 10, f"web{n}", "Down") for n in range(5000)], "web7")
    assert outline(found) == [("web0", 4999, 4999), ("web7", 1, 1)]
    assert len(found.rows[0].marks) <= 101


def test_unlike_things_past_the_last_row_are_counted_and_the_suspect_stays():
    found = timeline([Event(n, f"web{n}", f"Kind{n}") for n in range(100)], "web99")
    assert (len(found.rows), found.rows[-1].things, found.left_out) == (MAX_ROWS, ["web99"], 100 - MAX_ROWS)
