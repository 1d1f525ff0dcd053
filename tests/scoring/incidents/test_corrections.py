import msgspec
import pytest

from knockon.core.errors import InputError
from knockon.scoring.incidents.tracker import MAX_NOTE_LENGTH, MAX_NOTES
from tests.scoring.story import Story, event, names

SLOW = [f"web{number} Slow" for number in range(4)]


def test_a_split_keeps_the_id_and_is_remembered_through_a_restart():
    story = Story().at(0, "db1 Backup", "db1 Down", lasting=True)
    [incident] = story.incidents
    before, update = incident.id, story.scorer.split(incident, [incident.events[0].key], story.now)
    assert (incident.id, names(incident), names(update.raised[0])) == (before, ["db1 Down"], ["db1 Backup"])
    assert update.raised[0].id != before
    story.note(update)
    story.restart().arrives(50, event(0, "db1 Backup", end=50)).until(120)
    assert [alert.id for alert in story.scorer.open_alerts()] == [before]
    story.arrives(200, event(0, "db1 Down", end=200)).skip(9000).at(9000, "db1 Backup", "db1 Down")
    assert len(story.scorer.open_alerts()) == 2


def test_both_parts_of_a_split_go_on_taking_alerts():
    story = Story().at(0, *SLOW, "db1 Locks")
    story.note(story.scorer.split(story.incidents[0], [event(0, "db1 Locks").key], story.now))
    story.restart().at(20, "db1 Locks", "web9 Slow")
    assert sorted(map(len, story.groups)) == [2, 5]


def test_a_split_takes_some_of_the_incidents_own_events():
    story = Story().at(0, *SLOW)
    [incident] = story.incidents
    for keys in ([], [each.key for each in incident.events], [event(1, "a x").key]):
        with pytest.raises(InputError):
            story.scorer.split(incident, keys, story.now)
    assert len(incident.events) == 4


def test_what_was_merged_is_one_incident_the_next_time():
    story = Story().at(0, "ups OnBattery").at(200, "nas Slow")
    first, second = story.incidents
    story.note(story.scorer.merge(first, second, story.now))
    assert (second.merged_into, names(first)) == (first.id, ["nas Slow", "ups OnBattery"])
    story.restart().skip(9000).at(9000, "ups OnBattery").at(9200, "nas Slow")
    assert story.groups == [["nas Slow", "ups OnBattery"]] * 2


def test_a_cause_that_is_confirmed_afterwards_is_the_first_suspect_of_the_next_such_incident():
    alerts = [*SLOW, "lb Errors", "lb Queue", "db1 Locks"]
    story = Story().at(0, *alerts).skip(9000)
    stored = msgspec.msgpack.decode(msgspec.msgpack.encode(story.incidents[0]), type=type(story.incidents[0]))
    assert stored.suspects[0].name == "lb"
    [confirmed] = story.scorer.confirm(stored, "db1", "ana").changed
    assert (confirmed.title[:9], confirmed.suspects[0].probability) == ("db1 Locks", 1)
    later = story.restart().at(9000, *alerts).incidents[1]
    assert later.suspects[0].name == "db1"
    assert [(each.id, each.cause, each.confirmed) for each in later.similar] == [(stored.id, "db1", True)]


def test_a_confirmed_cause_may_have_raised_no_alert_and_stays_first_as_the_incident_grows():
    story = Story().at(0, *SLOW)
    story.scorer.confirm(story.incidents[0], " dns ", "ana")
    story.scorer.add_note(story.incidents[0], "The resolver was down.", "ana", story.now)
    [incident] = story.restart().at(10, "web9 Slow").incidents
    assert (incident.suspects[0].name, [note.by for note in incident.notes]) == ("dns", ["ana"])


@pytest.mark.limit("notes on an incident")
def test_notes_are_limited_in_number_and_length():
    story = Story().at(0, "a x")
    with pytest.raises(InputError, match="characters"):
        story.scorer.add_note(story.incidents[0], "x" * (MAX_NOTE_LENGTH + 1), "ana", story.now)
    for _ in range(MAX_NOTES):
        story.scorer.add_note(story.incidents[0], "x" * MAX_NOTE_LENGTH, "ana", story.now)
    with pytest.raises(InputError, match="at most"):
        story.scorer.add_note(story.incidents[0], "x", "ana", story.now)
