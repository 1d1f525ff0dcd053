"""Shares an alert out among receivers, by routes, silences, time intervals and who owns the suspect."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from knockon.core.alerts import Alert, Incident, Prediction
from knockon.core.events import SEVERITIES, Event, Severity
from knockon.notify.receiver_threads import Threads
from knockon.notify.routes import Branch, Router
from knockon.notify.shares import OVER_AFTER_S, Claim, EventGroup, Mode, ReceiverShare, not_ended_by, share_of
from knockon.notify.silences import Silences, events_of
from knockon.notify.team_parts import note_parts


class Dispatch:
    """One alert's `shares`, by receiver, as things stand at `now`, which is inside the named `intervals`."""

    def __init__(
        self,
        alert: Alert,
        warnings: Iterable[Prediction],
        router: Router,
        silences: Silences,
        threads: dict[str, Threads],
        intervals: frozenset[str],
        now: float,
    ) -> None:
        self._alert, self._router, self._silences = alert, router, silences
        self._threads, self._intervals, self._now = threads, intervals, now
        self._histories = {name: each.history(alert.id) for name, each in threads.items()}
        if split_at := getattr(alert, "split_at", None):
            for name, history in self._histories.items():
                if history.told != "critical":
                    self._histories[name] = history._replace(
                        after=max(history.after, split_at - OVER_AFTER_S)
                    )
        self.changes_at: list[float] = []  # when time alone will change the shares
        self.shares: dict[str, ReceiverShare] = {}
        self.unrouted: list[Event] = []  # critical, and neither silenced nor taken by any route
        self._share_out()
        for warning in warnings:
            self._add_warning(warning)

    def _share_out(self) -> None:
        groups, lead = self._groups(self._alert), _suspects_event(self._alert)
        suspects = self._router.follow(lead) if lead else ()
        claims, heard = [], []
        for group in groups:
            claims += (its := list(self._claims(group, self._alert)))
            if not its and group.severity == "critical" and self._alert.kind != "warning":
                self.unrouted += group.unsilenced
            if not its or any(map(self._reached, its)):
                heard.append(group)
        owed = list(self._owed_to_owners(lead, heard)) if lead else []
        left = self._leave_to_owners(claims + owed, suspects)

        by_receiver: dict[str, list[Claim]] = defaultdict(list)
        escalated: set[str] = set()
        for claim in claims + owed:
            for name in claim.branch.receivers:
                by_receiver[name].append(claim)
            if self._escalates(claim):
                escalated.update(claim.branch.escalate_to)
                for name in claim.branch.escalate_to:
                    by_receiver[name].append(replace(claim, wait_s=0))
        # What keeps each receiver's thread open: its own events, silenced or not, and those left to it.
        own: dict[str, list[EventGroup]] = defaultdict(list)
        for claim in claims:
            for name in (*claim.branch.receivers, *claim.branch.escalate_to):
                own[name] += [claim.group, *(left if claim.branch in suspects else ())]

        was_split = getattr(self._alert, "split_at", None) is not None
        for name, history in self._histories.items():
            if name in by_receiver or name in own or history.told:
                share = self.shares[name] = share_of(by_receiver[name], suspects, history.after)
                share.escalated = name in escalated
                if history.told != "critical":
                    share.note_spared(by_receiver[name], self._now)
                share.note_recovery(history, own[name], groups, was_split, self._now)
                if (split_by := self._threads[name].receiver.split_labels) is not None:
                    note_parts(share, history, own[name], left, split_by, lead, self._now)
                self.changes_at += share.changes_at

    def _groups(self, alert: Alert, events: list[Event] | None = None) -> list[EventGroup]:
        """An incident's event that will never get an end, such as a log line, has one after a window."""
        grouped: dict[tuple[tuple[Branch, ...], Severity], list[Event]] = defaultdict(list)
        follow, now, ends = self._router.follow, self._now, dict[object, float]()
        for event in events or events_of(alert):
            key = follow(event), event.severity
            if not event.lasting and event.end is None and isinstance(alert, Incident):
                if (end := event.time + alert.window_s) <= now:
                    event = replace(event, end=end)
                elif end > ends.get(key, now):
                    ends[key] = end
            grouped[key].append(event)
        self.changes_at += ends.values()
        return [
            EventGroup(branches, severity, events, self._silences.uncovered(events, alert, now))
            for (branches, severity), events in grouped.items()
        ]

    def _claims(self, group: EventGroup, alert: Alert) -> Iterator[Claim]:
        is_seen = getattr(alert, "resolved_by", None)  # Whoever resolved it by hand has dealt with it.
        for branch in group.branches:
            if branch.wants(alert.kind, group.severity):
                held = is_seen or not group.unsilenced or branch.is_muted(self._intervals)
                wait_s = 0 if alert.kind == "warning" else branch.group_wait
                yield Claim(Mode.HELD if held else Mode.TOLD, branch, group, wait_s, group.is_firing)

    def _reached(self, claim: Claim) -> list[str]:
        """The receivers that it tells."""
        names = claim.branch.receivers if claim.mode is Mode.TOLD else ()
        return [name for name in names if self._threads[name].receiver.takes_alerts]

    def _owed_to_owners(self, lead: Event, groups: list[EventGroup]) -> Iterator[Claim]:
        """An `owner_only` route hears of what its suspect causes, however mild the suspect's own alert."""
        for branch in (each for each in self._router.follow(lead) if each.owner_only):
            told = {self._histories[name].told for name in branch.receivers}
            severities = [
                group.severity
                for group in groups
                if not_ended_by(group.unsilenced, 0 if group.severity in told else self._now - OVER_AFTER_S)
            ]
            worst = max(severities, key=SEVERITIES.index, default=lead.severity)
            if SEVERITIES.index(worst) > SEVERITIES.index(lead.severity):
                [own] = self._groups(self._alert, [lead])
                for claim in self._claims(own._replace(branches=(branch,), severity=worst), self._alert):
                    yield replace(claim, firing=any(group.is_firing for group in groups))

    def _leave_to_owners(self, claims: list[Claim], suspects: tuple[Branch, ...]) -> list[EventGroup]:
        """Leave what can be left to an owner who is told as urgently. A route that takes both is no owner."""
        owners = [
            each
            for each in claims
            if each.branch in suspects
            and any(
                not_ended_by(each.group.unsilenced, self._histories[n].after) for n in self._reached(each)
            )
        ]
        for claim in claims:
            if claim.mode is Mode.TOLD and claim.branch.owner_only and claim.branch not in suspects:
                for owner in owners:
                    urgent = SEVERITIES.index(owner.group.severity) >= SEVERITIES.index(claim.group.severity)
                    if urgent and owner.branch not in claim.group.branches:
                        claim.mode, owner.firing = Mode.STANDING_BY, owner.firing or claim.firing
        return [claim.group for claim in claims if claim.mode is Mode.STANDING_BY]

    def _escalates(self, claim: Claim) -> bool:
        """Whether it has gone unanswered for so long that further receivers are to hear of it."""
        alert, branch = self._alert, claim.branch
        is_open = not isinstance(alert, Prediction) and alert.resolved_at is None
        if not (branch.escalate_to and is_open and claim.mode is Mode.TOLD and claim.firing):
            return False
        since = min(self._threads[name].unanswered_since(alert, self._now) for name in branch.receivers)
        if (due := since + branch.escalate_after) > self._now:
            self.changes_at.append(due)
        return due <= self._now

    def _add_warning(self, warning: Prediction) -> None:
        """A warning is news in its incident's thread, and opens that thread for people who have none yet."""
        if warning.outcome in ("missed", "unknown") or self._silences.singles_out(self._alert.id, self._now):
            return
        [group] = self._groups(warning)
        for name in {name for claim in self._claims(group, warning) for name in self._reached(claim)}:
            share = self.shares.get(name, ReceiverShare())
            if self._threads[name].receiver.for_people and (
                warning.outcome == "pending" or not share.recovered
            ):
                if share.recovered or share.mode is Mode.HELD:
                    share = self.shares[name] = ReceiverShare(Mode.TOLD)
                share.warnings.append(warning)


def _suspects_event(alert: Alert) -> Event | None:
    """The event whose routes say who owns the first suspect. A deploy seldom has its team's labels."""
    if not isinstance(alert, Incident) or alert.unsure:
        return None
    if alert.cause.severity != "change" or not alert.suspects:
        return alert.cause
    hosts = set(alert.suspects[0].hosts)
    return next((event for event in alert.events if event.host in hosts), alert.cause)
