from knockon.core.alerts import Evidence, Incident, Prediction
from knockon.core.events import Event, Item
from knockon.server.access import Caller
from knockon.server.web.api.alert_views import incident_view, warning_view
from knockon.server.web.dashboard.timeline import tell

ANYONE = Caller("ana", "viewer")
DISK, DB, CACHE, WEB = (Event(time, "h", name) for time, name in enumerate(("disk", "db", "cache", "web")))


def told(events, links, warnings=(), most_steps=10):
    evidence = [Evidence(effect, (cause,), "rule", 0.9) for cause, effect in links]
    incident = incident_view(Incident(events[0], events, "warning", 99, evidence=evidence), ANYONE, None)
    return tell(incident, [warning_view(each, ANYONE) for each in warnings], 10, most_steps)


def outline(story):
    return ["-" * step.depth + step.item.event for step in story.steps]


def expecting(name, because):
    return Prediction(because.time, Item(host="h", event=name), 0.8, 50, 600, (because,), "rule", "warning")


def test_each_event_stands_under_its_cause_and_so_does_what_is_expected():
    warnings = [expecting("queue", DB), expecting("of another incident", Event(-500, "h", "db"))]
    story = told([DISK, DB, CACHE, WEB], [(DISK, DB), (DISK, CACHE), (DB, WEB)], warnings)
    assert outline(story) == ["disk", "-db", "--web", "--queue", "-cache"]
    assert story.axis.since < 0 and story.axis.until > 50


def test_repeats_share_a_row_and_what_does_not_fit_is_counted():
    story = told([DISK, DB, CACHE, WEB, Event(5, "h", "disk")], [], most_steps=2)
    assert ([len(step.occurrences) for step in story.steps], story.more_events) == ([2, 1], 2)


def test_rules_that_form_a_cycle_lose_no_event():
    assert sorted(outline(told([DISK, DB, WEB], [(DB, WEB), (WEB, DB)]))) == ["-db", "disk", "web"]
