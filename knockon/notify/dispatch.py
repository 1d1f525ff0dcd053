"""Shares an alert out among receivers, by routes, silences, time intervals and who owns the suspect."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from itertools import chain
from typing import NamedTuple

from knockon.core.alerts import Alert, AlertKind, Incident, Prediction, steady_at
from knockon.core.events import SEVERITIES, Event, Severity
from knockon.notify.receivers.base import Receiver
from knockon.notify.receivers.discard import Discard
from knockon.notify.routes import Branch, Router
from knockon.notify.silences import Silences, events_of


class Mode(IntEnum):
    """How much a receiver is told."""

    HELD = 0  # silenced or muted: only that what it was told of is acknowledged or resolved
    STANDING_BY = 1  # the suspect's owner is told instead: a thread goes on, but none is opened or repeated
    TOLD = 2


@dataclass
class ReceiverShare:
    """One receiver's part in an alert."""

    mode: Mode = Mode.HELD
    events: list[Event] = field(default_factory=list)  # those that took its routes
    warnings: list[Prediction] = field(default_factory=list)  # an incident's, which took them too
    severity: Severity = "warning"
    wait_s: float = 0  # before its thread opens
    repeat_s: float = 0
    owns_suspect: bool = False
    owners: tuple[str, ...] = ()  # the receivers that the suspect goes to, where it is somebody else's
    ended: float | None = None  # when the last of the events that it answers for did
    recovered: bool = False  # they are over for good, though the incident may go on


class Dispatch(NamedTuple):
    shares: dict[str, ReceiverShare]  # by receiver
    unrouted: list[Event]  # critical, and neither silenced nor taken by any route
    next_change: float | None  # when it escalates or a share recovers, if nothing else happens


class _EventGroup(NamedTuple):
    """Events of one severity that end up at the same branches."""

    branches: tuple[Branch, ...]
    severity: Severity
    events: list[Event]
    unsilenced: list[Event]


class _Claim(NamedTuple):
    """A reason for a receiver to hear of a group."""

    mode: Mode
    branch: Branch
    group: _EventGroup
    wait_s: float


@dataclass(frozen=True)
class Dispatcher:
    """Decides as things stand at `now`.

    `unanswered_since` says since when a receiver has known that an alert is critical without acknowledging
    it. That is infinity once it has, and None if it has yet to be told. `last_closed` says when its earlier
    thread for the alert closed, or 0: what had ended by then is no part of a later one.
    """

    router: Router
    silences: Silences
    receivers: dict[str, Receiver]
    intervals: frozenset[str]  # the names of those that `now` is inside
    unanswered_since: Callable[[str, Alert], float | None]
    last_closed: Callable[[str, str], float]  # of a receiver and an alert's id
    now: float

    def dispatch(self, alert: Alert, warnings: Sequence[Prediction] = ()) -> Dispatch:
        """Each receiver's share of the alert and, for an incident, of its warnings."""
        groups = self._groups(alert)
        unrouted = [
            event
            for group in groups
            if group.severity == "critical" and alert.kind != "warning" and not _wanting(group, alert.kind)
            for event in group.unsilenced
        ]
        suspects: tuple[Branch, ...] = ()
        if lead := _suspects_event(alert):
            suspects = self.router.follow(lead)
            groups += self._owed_to_owners(alert, lead, groups)
        claims = [claim for group in groups for claim in self._claims(group, alert.kind)]
        owners = [each for each in claims if each.branch in suspects and self._reaches_someone(each, alert)]
        claims = [_deferring(claim, suspects, owners) for claim in claims]

        by_receiver: dict[str, list[_Claim]] = defaultdict(list)
        for claim in claims:
            for name in claim.branch.receivers:
                by_receiver[name].append(claim)
        later = []
        for due, claim in self._escalations(alert, claims):
            if due > self.now:
                later.append(due)
                continue
            for name in claim.branch.escalate_to:
                by_receiver[name].append(claim._replace(wait_s=0))

        shares = {
            name: _share(its, suspects, self.last_closed(name, alert.id)) for name, its in by_receiver.items()
        }
        for name, own in _answered_for(claims, suspects).items():
            if ends := _ends(own):
                share = shares.setdefault(name, ReceiverShare())
                share.ended, steady = ends
                share.recovered = steady <= self.now
                later += [] if share.recovered else [steady]
        for warning in warnings:
            self._add_warning(shares, warning, alert)
        return Dispatch(shares, unrouted, min(later, default=None))

    def _groups(self, alert: Alert) -> list[_EventGroup]:
        grouped: dict[tuple[tuple[Branch, ...], Severity], list[Event]] = defaultdict(list)
        follow = self.router.follow
        for event in events_of(alert):
            grouped[follow(event), event.severity].append(event)
        return [
            _EventGroup(branches, severity, events, self.silences.uncovered(events, alert, self.now))
            for (branches, severity), events in grouped.items()
        ]

    def _owed_to_owners(self, alert: Alert, lead: Event, groups: list[_EventGroup]) -> list[_EventGroup]:
        """An `owner_only` route hears of what its suspect causes, however mild the suspect's own alert."""
        branches = tuple(branch for branch in self.router.follow(lead) if branch.owner_only)
        severities = [group.severity for group in groups if group.unsilenced]
        worst = max(severities, key=SEVERITIES.index, default=lead.severity)
        if not branches or SEVERITIES.index(worst) <= SEVERITIES.index(lead.severity):
            return []
        return [_EventGroup(branches, worst, [lead], self.silences.uncovered([lead], alert, self.now))]

    def _claims(self, group: _EventGroup, kind: AlertKind) -> Iterator[_Claim]:
        for branch in _wanting(group, kind):
            held = not group.unsilenced or branch.is_muted(self.intervals)
            wait_s = 0 if kind == "warning" else branch.group_wait
            yield _Claim(Mode.HELD if held else Mode.TOLD, branch, group, wait_s)

    def _reaches_someone(self, claim: _Claim, alert: Alert) -> bool:
        return claim.mode is Mode.TOLD and any(
            _since(claim.group.unsilenced, self.last_closed(name, alert.id))
            for name in claim.branch.receivers
            if not isinstance(self.receivers[name], Discard)
        )

    def _escalations(self, alert: Alert, claims: list[_Claim]) -> Iterator[tuple[float, _Claim]]:
        """Each claim that will go to further receivers, and the earliest time at which it may."""
        if isinstance(alert, Prediction) or alert.resolved_at is not None:
            return
        for claim in claims:
            if claim.branch.escalate_to and claim.mode is Mode.TOLD and _is_firing(claim.group):
                times = (self.unanswered_since(name, alert) for name in claim.branch.receivers)
                since = min(self.now if time is None else time for time in times)
                yield since + claim.branch.escalate_after, claim

    def _add_warning(self, shares: dict[str, ReceiverShare], warning: Prediction, incident: Alert) -> None:
        """A warning is news in its incident's thread, and opens that thread for people who have none yet."""
        if warning.outcome not in ("pending", "came_true"):
            return
        [group] = self._groups(warning)
        claims = self._claims(group, "warning")
        names = {name for claim in claims if claim.mode is Mode.TOLD for name in claim.branch.receivers}
        for name in names:
            if self.receivers[name].for_people and not self.silences.singles_out(incident.id, self.now):
                share = shares.get(name, ReceiverShare())
                if share.recovered and warning.outcome != "pending":
                    continue
                if share.recovered or share.mode is Mode.HELD:
                    share = shares[name] = ReceiverShare(Mode.TOLD)
                share.warnings.append(warning)


def _suspects_event(alert: Alert) -> Event | None:
    """The event whose routes say who owns the first suspect. A deploy seldom has its team's labels."""
    if not isinstance(alert, Incident) or alert.unsure:
        return None
    if alert.cause.severity != "change" or not alert.suspects:
        return alert.cause
    hosts = set(alert.suspects[0].hosts)
    return next((event for event in alert.events if event.host in hosts), alert.cause)


def _wanting(group: _EventGroup, kind: AlertKind) -> list[Branch]:
    return [branch for branch in group.branches if branch.wants(kind, group.severity)]


def _is_firing(group: _EventGroup) -> bool:
    return group.severity == "critical" and any(event.end is None for event in group.unsilenced)


def _deferring(claim: _Claim, suspects: tuple[Branch, ...], owners: list[_Claim]) -> _Claim:
    """Leave it to the suspect's owner, if they are told as urgently. A route that takes both is no owner."""
    if claim.mode is Mode.TOLD and claim.branch.owner_only and claim.branch not in suspects:
        for owner in owners:
            as_urgent = SEVERITIES.index(owner.group.severity) >= SEVERITIES.index(claim.group.severity)
            if as_urgent and owner.branch not in claim.group.branches:
                return claim._replace(mode=Mode.STANDING_BY)
    return claim


def _answered_for(claims: list[_Claim], suspects: tuple[Branch, ...]) -> dict[str, list[_EventGroup]]:
    """What keeps each receiver's thread open: its own events, silenced or not, and those left to it."""
    left_to_owners = [claim.group for claim in claims if claim.mode is Mode.STANDING_BY]
    groups: dict[str, list[_EventGroup]] = defaultdict(list)
    for claim in claims:
        for name in (*claim.branch.receivers, *claim.branch.escalate_to):
            groups[name] += [claim.group, *(left_to_owners if claim.branch in suspects else ())]
    return groups


def _ends(groups: list[_EventGroup]) -> tuple[float, float] | None:
    """When the last event ended, and when all have recovered. None while any has no end."""
    ended = steady = -math.inf
    for event in chain.from_iterable(group.events for group in groups):
        if event.end is None:
            return None
        ended = max(ended, event.end)
        steady = max(steady, steady_at(event, event.end))
    return ended, steady


def _since(events: list[Event], closed: float) -> list[Event]:
    """Those that had not ended when a thread closed."""
    return [event for event in events if event.end is None or event.end > closed] if closed else events


def _share(claims: list[_Claim], suspects: tuple[Branch, ...], closed: float) -> ReceiverShare:
    claims = [
        claim if _since(claim.group.unsilenced, closed) else claim._replace(mode=Mode.HELD)
        for claim in claims
        if _since(claim.group.events, closed)
    ]
    if not claims:
        return ReceiverShare()
    mode = max(claim.mode for claim in claims)
    claims = [claim for claim in claims if claim.mode is mode]
    groups = {id(claim.group): claim.group for claim in claims}.values()
    severity = max((group.severity for group in groups), key=SEVERITIES.index)
    repeats = [claim.branch.repeat_every for claim in claims if _is_firing(claim.group)]
    owns_suspect = any(claim.branch in suspects for claim in claims)
    others = (
        [] if owns_suspect else [each for each in suspects if all(each not in g.branches for g in groups)]
    )
    events = [
        event for group in groups for event in (group.events if mode is Mode.HELD else group.unsilenced)
    ]
    return ReceiverShare(
        mode,
        _since(events, closed),
        severity=severity,
        wait_s=min(claim.wait_s for claim in claims if claim.group.severity == severity),
        repeat_s=min(filter(None, repeats), default=0) if mode is Mode.TOLD else 0,
        owns_suspect=owns_suspect,
        owners=tuple(dict.fromkeys(name for branch in others for name in branch.receivers)),
    )
