"""Shares an alert out among receivers, by routes, silences, time intervals and who owns the suspect."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from knockon.core.alerts import Alert, AlertKind, Incident, Prediction
from knockon.core.events import SEVERITIES, Event, Severity
from knockon.notify.receivers.base import Receiver
from knockon.notify.receivers.discard import Discard
from knockon.notify.routes import Branch, Router
from knockon.notify.shares import (
    OVER_AFTER_S,
    Claim,
    EventGroup,
    Mode,
    ReceiverShare,
    ThreadHistory,
    not_ended_by,
    note_recovery,
    note_spared,
    share_of,
)
from knockon.notify.silences import Silences, events_of


class Dispatch(NamedTuple):
    shares: dict[str, ReceiverShare]  # by receiver
    unrouted: list[Event]  # critical, and neither silenced nor taken by any route
    next_change: float | None  # when it escalates or a share recovers, if nothing else happens


@dataclass(frozen=True)
class Dispatcher:
    """Decides as things stand at `now`.

    `unanswered_since` says since when a receiver has known that an alert is critical without acknowledging
    it. That is infinity once it has, and None if it has yet to be told.
    """

    router: Router
    silences: Silences
    receivers: dict[str, Receiver]
    intervals: frozenset[str]  # the names of those that `now` is inside
    unanswered_since: Callable[[str, Alert], float | None]
    thread_history: Callable[[str, str], ThreadHistory]  # of a receiver and an alert's id
    now: float

    def dispatch(self, alert: Alert, warnings: Sequence[Prediction] = ()) -> Dispatch:
        """Each receiver's share of the alert and, for an incident, of its warnings."""
        groups = self._groups(alert)
        histories = {name: self._history(name, alert) for name in self.receivers}
        unrouted = [
            event
            for group in groups
            if group.severity == "critical" and alert.kind != "warning" and not _wanting(group, alert.kind)
            for event in group.unsilenced
        ]
        suspects: tuple[Branch, ...] = ()
        owed = []
        if lead := _suspects_event(alert):
            suspects = self.router.follow(lead)
            owed = self._owed_to_owners(alert, lead, groups, histories)
        claims = [claim for group in (*groups, *owed) for claim in self._claims(group, alert.kind)]
        owners = [
            each for each in claims if each.branch in suspects and self._reaches_someone(each, histories)
        ]
        claims = [_deferring(claim, suspects, owners) for claim in claims]

        by_receiver: dict[str, list[Claim]] = defaultdict(list)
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

        answered_for = _answered_for([each for each in claims if each.group not in owed], suspects)
        shares, was_split = {}, isinstance(alert, Incident) and alert.split_at is not None
        for name, history in histories.items():
            if name in by_receiver or name in answered_for or history.told:
                share = shares[name] = share_of(by_receiver[name], suspects, history.after)
                if history.told != "critical":
                    later += note_spared(share, by_receiver[name], self.now)
                later += note_recovery(share, history, answered_for[name], groups, was_split, self.now)
        for warning in warnings:
            self._add_warning(shares, warning, alert)
        return Dispatch(shares, unrouted, min(later, default=None))

    def _history(self, receiver: str, alert: Alert) -> ThreadHistory:
        history = self.thread_history(receiver, alert.id)
        if isinstance(alert, Incident) and alert.split_at and history.told != "critical":
            return history._replace(after=max(history.after, alert.split_at - OVER_AFTER_S))
        return history

    def _groups(self, alert: Alert) -> list[EventGroup]:
        grouped: dict[tuple[tuple[Branch, ...], Severity], list[Event]] = defaultdict(list)
        follow = self.router.follow
        for event in events_of(alert):
            grouped[follow(event), event.severity].append(event)
        return [
            EventGroup(branches, severity, events, self.silences.uncovered(events, alert, self.now))
            for (branches, severity), events in grouped.items()
        ]

    def _owed_to_owners(
        self, alert: Alert, lead: Event, groups: list[EventGroup], histories: dict[str, ThreadHistory]
    ) -> list[EventGroup]:
        """An `owner_only` route hears of what its suspect causes, however mild the suspect's own alert."""
        owed = []
        for branch in (each for each in self.router.follow(lead) if each.owner_only):
            told = {histories[name].told for name in branch.receivers}
            severities = [
                group.severity
                for group in groups
                if not_ended_by(group.unsilenced, 0 if group.severity in told else self.now - OVER_AFTER_S)
            ]
            worst = max(severities, key=SEVERITIES.index, default=lead.severity)
            if SEVERITIES.index(worst) > SEVERITIES.index(lead.severity):
                owed.append(
                    EventGroup((branch,), worst, [lead], self.silences.uncovered([lead], alert, self.now))
                )
        return owed

    def _claims(self, group: EventGroup, kind: AlertKind) -> Iterator[Claim]:
        for branch in _wanting(group, kind):
            held = not group.unsilenced or branch.is_muted(self.intervals)
            wait_s = 0 if kind == "warning" else branch.group_wait
            yield Claim(Mode.HELD if held else Mode.TOLD, branch, group, wait_s)

    def _reaches_someone(self, claim: Claim, histories: dict[str, ThreadHistory]) -> bool:
        return claim.mode is Mode.TOLD and any(
            not_ended_by(claim.group.unsilenced, histories[name].after)
            for name in claim.branch.receivers
            if not isinstance(self.receivers[name], Discard)
        )

    def _escalations(self, alert: Alert, claims: list[Claim]) -> Iterator[tuple[float, Claim]]:
        """Each claim that will go to further receivers, and the earliest time at which it may."""
        if isinstance(alert, Prediction) or alert.resolved_at is not None:
            return
        for claim in claims:
            if claim.branch.escalate_to and claim.mode is Mode.TOLD and claim.group.is_firing:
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


def _wanting(group: EventGroup, kind: AlertKind) -> list[Branch]:
    return [branch for branch in group.branches if branch.wants(kind, group.severity)]


def _deferring(claim: Claim, suspects: tuple[Branch, ...], owners: list[Claim]) -> Claim:
    """Leave it to the suspect's owner, if they are told as urgently. A route that takes both is no owner."""
    if claim.mode is Mode.TOLD and claim.branch.owner_only and claim.branch not in suspects:
        for owner in owners:
            as_urgent = SEVERITIES.index(owner.group.severity) >= SEVERITIES.index(claim.group.severity)
            if as_urgent and owner.branch not in claim.group.branches:
                return claim._replace(mode=Mode.STANDING_BY)
    return claim


def _answered_for(claims: list[Claim], suspects: tuple[Branch, ...]) -> dict[str, list[EventGroup]]:
    """What keeps each receiver's thread open: its own events, silenced or not, and those left to it."""
    left_to_owners = [claim.group for claim in claims if claim.mode is Mode.STANDING_BY]
    groups: dict[str, list[EventGroup]] = defaultdict(list)
    for claim in claims:
        for name in (*claim.branch.receivers, *claim.branch.escalate_to):
            groups[name] += [claim.group, *(left_to_owners if claim.branch in suspects else ())]
    return groups
