"""One receiver's part in an alert: which of its events, how urgently, and whether they are over."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from knockon.core.alerts import Prediction, steady_at
from knockon.core.events import SEVERITIES, Event, Severity
from knockon.notify.notices import TeamPart
from knockon.notify.routes import Branch

OVER_AFTER_S = 60
"""This long after its end an alert is over: an incident with nothing else in it would have resolved."""


class Mode(IntEnum):
    """How much a receiver is told."""

    HELD = 0  # silenced or muted: only that what it was told of is acknowledged or resolved
    STANDING_BY = 1  # the suspect's owner is told instead: a thread goes on, but none is opened or repeated
    TOLD = 2


class ThreadHistory(NamedTuple):
    """What a receiver has had of an alert so far."""

    after: float = 0  # what had ended by then is no news to it
    told: Severity | None = None  # the worst that its open thread has said


class EventGroup(NamedTuple):
    """Events of one severity that end up at the same branches."""

    branches: tuple[Branch, ...]
    severity: Severity
    events: list[Event]
    unsilenced: list[Event]

    @property
    def is_firing(self) -> bool:
        """Whether it holds a critical alert that has neither ended nor been silenced."""
        return self.severity == "critical" and any(event.end is None for event in self.unsilenced)


class Claim(Struct):
    """A reason for a receiver to hear of a group."""

    mode: Mode
    branch: Branch
    group: EventGroup
    wait_s: float
    firing: bool  # whether it answers for a critical alert that fires, which may be another route's


@dataclass
class ReceiverShare:
    """One receiver's part in an alert."""

    mode: Mode = Mode.HELD
    events: list[Event] = field(default_factory=list)  # those that took its routes
    warnings: list[Prediction] = field(default_factory=list)  # an incident's, which took them too
    parts: list[TeamPart] = field(default_factory=list)
    severity: Severity = "warning"
    firing: bool = False  # whether it is to answer for a critical alert that has not ended
    escalated: bool = False
    wait_s: float = 0  # before its thread opens
    repeat_s: float = 0
    owns_suspect: bool = False
    owners: tuple[str, ...] = ()  # the receivers that the suspect goes to, where it is somebody else's
    ended: float | None = None  # when the last of the events that it answers for did
    recovered: bool = False  # they are over for good or split off, though the incident may go on
    spared: float = 0  # the last end of those that it was not told of, and now never will be
    changes_at: list[float] = field(default_factory=list)  # when time alone will change it

    def note_spared(self, claims: list[Claim], now: float) -> None:
        """What ends while it is held back must not page later."""
        for claim in claims:
            is_graver = SEVERITIES.index(claim.group.severity) > SEVERITIES.index(self.severity)
            if (self.mode is not Mode.TOLD or is_graver) and (ends := ends_of(claim.group.events)):
                # The owner may yet change before its page, and somebody must hear even of a brief incident.
                if claim.mode is Mode.STANDING_BY and (over := ends[0] + OVER_AFTER_S) > now:
                    self.changes_at.append(over)
                else:
                    self.spared = max(self.spared, ends[0])

    def note_recovery(
        self, history: ThreadHistory, own: list[EventGroup], whole: list[EventGroup], split: bool, now: float
    ) -> None:
        """A thread lasts as long as the worst of its `own` events.

        With none of its own, they were `split` off, or it was told of the `whole` as the suspect's owner.
        """
        if history.told == "critical" or (self.events and self.severity == "critical"):
            own, whole = ([each for each in side if each.severity == "critical"] for side in (own, whole))
        if split and history.told and not own and (self.mode, self.severity) != (Mode.TOLD, history.told):
            self.recovered = True
        elif ends := ends_of(event for group in own or whole for event in group.events):
            self.ended, self.recovered = ends[0], ends[1] <= now
            self.changes_at += [] if self.recovered else [ends[1]]


def not_ended_by(events: list[Event], after: float) -> list[Event]:
    return [event for event in events if event.end is None or event.end > after] if after else events


def share_of(claims: list[Claim], suspects: tuple[Branch, ...], after: float) -> ReceiverShare:
    """From a receiver's claims, without what had ended by `after`."""
    claims = [
        claim if not_ended_by(claim.group.unsilenced, after) else replace(claim, mode=Mode.HELD)
        for claim in claims
        if not_ended_by(claim.group.events, after)
    ]
    if not claims:
        return ReceiverShare()
    mode = max(claim.mode for claim in claims)
    claims = [claim for claim in claims if claim.mode is mode]
    groups = {id(claim.group): claim.group for claim in claims}.values()
    severity = max((group.severity for group in groups), key=SEVERITIES.index)
    repeats = [claim.branch.repeat_every for claim in claims if claim.firing and mode is Mode.TOLD]
    owns_suspect = any(claim.branch in suspects for claim in claims)
    others = (
        [] if owns_suspect else [each for each in suspects if all(each not in g.branches for g in groups)]
    )
    events = [
        event for group in groups for event in (group.events if mode is Mode.HELD else group.unsilenced)
    ]
    return ReceiverShare(
        mode,
        not_ended_by(events, after),
        severity=severity,
        wait_s=min(claim.wait_s for claim in claims if claim.group.severity == severity),
        firing=bool(repeats),
        repeat_s=min(filter(None, repeats), default=0),
        spared=after,
        owns_suspect=owns_suspect,
        owners=tuple(dict.fromkeys(name for branch in others for name in branch.receivers)),
    )


def ends_of(events: Iterable[Event]) -> tuple[float, float] | None:
    """When the last event ended, and when all have recovered. None while any has no end."""
    ended = steady = -math.inf
    for event in events:
        if event.end is None:
            return None
        ended = max(ended, event.end)
        steady = max(steady, steady_at(event, event.end))
    return ended, steady
