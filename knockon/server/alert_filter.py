"""Choosing alerts by who asks, host, labels, words and time."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from knockon.core.alerts import Absence, Alert, Incident
from knockon.core.events import Event, Item
from knockon.core.matchers import Matchers, labels_of
from knockon.server.access import Caller

Subject = Event | Item


def subjects_of(alert: Alert) -> Sequence[Subject]:
    """What an alert is about: an incident's events, or what was expected."""
    return alert.events if isinstance(alert, Incident) else [alert.expected]


def is_about_a_site(alert: Alert) -> bool:
    """Such an alert has an admin node's name for its host, and belongs to no project."""
    return isinstance(alert, Absence) and alert.reason == "site"


def words_of(subject: Subject) -> str:
    """The text in which a search looks."""
    summary = subject.annotations.get("summary", "") if isinstance(subject, Event) else ""
    return searchable(subject.host or "", subject.event, *labels_of(subject).values(), summary)


def own_words(alert: Alert) -> str:
    """What a search finds beside the subjects. It may name any host, so it is for the whole fleet's users."""
    if isinstance(alert, Incident):
        return searchable(alert.title, alert.confirmed or "", *(note.text for note in alert.notes))
    return searchable(alert.summary) if isinstance(alert, Absence) else ""


def searchable(*texts: str) -> str:
    """The distinct words, in lower case and without the NUL that PostgreSQL refuses."""
    return " ".join(dict.fromkeys(" ".join(texts).replace("\0", " ").casefold().split()))


@dataclass(frozen=True)
class AlertFilter:
    """One subject that the caller sees must pass `host` and `matchers`. Each word may be in any of them."""

    caller: Caller
    host: str | None = None
    matchers: Matchers = field(default_factory=Matchers)
    words: Sequence[str] = ()  # as `searchable` spells them
    since: float | None = None  # of its beginning
    until: float | None = None

    @property
    def takes_any_subject(self) -> bool:
        return self.caller.whole_fleet and self.host is None and not self.matchers

    def takes_subject(self, subject: Subject) -> bool:
        return (
            self.host in (None, subject.host)
            and self.caller.sees_event(subject)
            and (not self.matchers or self.matchers.matches(labels_of(subject)))
        )

    def takes_event(self, event: Event) -> bool:
        return self.takes_subject(event) and all(word in words_of(event) for word in self.words)

    def takes(self, alert: Alert) -> bool:
        if (self.since is not None and alert.time < self.since) or (
            self.until is not None and alert.time >= self.until
        ):
            return False
        subjects = () if is_about_a_site(alert) else subjects_of(alert)
        if not (self.takes_any_subject or any(map(self.takes_subject, subjects))):
            return False
        if not self.words:
            return True
        text = " ".join(words_of(each) for each in subjects if self.caller.sees_event(each))
        text += f" {own_words(alert)}" if self.caller.whole_fleet else ""
        return all(word in text for word in self.words)
