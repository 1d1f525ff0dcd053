"""What receivers are given: an alert as it stood at one moment, in words. They never see the alert itself."""

import re
from typing import Any, Literal

from msgspec import Struct

from knockon.core.alerts import AlertKind
from knockon.core.events import Item, Labels, Severity

State = Literal["open", "acknowledged", "resolved"]
Step = Literal["opened", "updated", "repeated", "acknowledged", "resolved"]

_NOT_TEXT = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")


class TeamPart(Struct, frozen=True):
    """Events of one severity that agree in a receiver's `split_by` labels. One stands for them."""

    key: str
    subject: Item
    severity: Severity
    annotations: Labels
    held: bool = False  # silenced or muted: its alert goes on if it has one, but gets none


class Notice(Struct, frozen=True, kw_only=True):
    id: str
    kind: AlertKind | Literal["summary", "test"]
    state: State = "open"
    acknowledged_by: str | None = None
    severity: Severity  # of the receiver's own part
    time: float
    subject: Item  # the cause, or what is expected
    title: str
    lines: list[str]
    link: str | None = None  # to the dashboard
    links: dict[str, str] = {}  # further http(s) addresses, by their caption
    labels: Labels = {}  # those that all of the receiver's events share
    parts: list[TeamPart] = []
    details: dict[str, Any] = {}  # for programs
    suspect: str = ""
    size: int = 0  # an incident's events
    series: int = 0  # how many of them are not repeats
    warnings: int = 0  # of the incident's, those that the receiver is to hear of
    came_true: int = 0  # how many of those did, or whether this warning did
    ended: float | None = None  # when the last of the receiver's events did
    reopened: int = 0  # how often the incident has come back; each time starts its thread again
    superseded: bool = False  # merged into another incident, which tells the rest

    @property
    def all_links(self) -> dict[str, str]:
        return ({"Open in knockon": self.link} if self.link else {}) | self.links


class Message(Struct, frozen=True):
    """One step of a thread. It does not change from one try to the next."""

    id: str
    step: Step
    created: float
    notice: Notice
    worse: bool = False  # since the last step, its severity has risen or its acknowledgement has lapsed
    new_suspect: bool = False
    opened_for: str | None = None  # the incident that its thread began with, if that is another
    recipients: tuple[str, ...] = ()  # if only these have yet to get it

    @property
    def headline(self) -> str:
        notice = self.notice
        if self.step == "opened":
            label: str = notice.severity
        elif self.step == "resolved":
            came_true = notice.kind == "warning" and notice.came_true
            label = "came true" if came_true else "merged" if notice.superseded else "resolved"
        elif self.step == "updated":
            label = (
                f"now {notice.severity}" if self.worse else "new suspect" if self.new_suspect else "updated"
            )
        else:
            label = "still open" if self.step == "repeated" else self.step
        return f"[{label.capitalize()}] {notice.title}"

    @property
    def text(self) -> str:
        return "\n".join(self.notice.lines)


def one_line(text: str) -> str:
    """Names come from the fleet: they must not add lines or headers, nor steer a terminal."""
    return _NOT_TEXT.sub(" ", text)


def shorten(text: str, limit: int) -> str:
    """
    >>> shorten("abcdef", 4), shorten("abcd", 4)
    ('abc…', 'abcd')
    """
    return text if len(text) <= limit else text[: limit - 1] + "…"
