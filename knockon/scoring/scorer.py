"""The live scorer. It does no I/O and reads no clock, so a replay and the super node run the same code."""

import math
from collections import Counter
from collections.abc import Collection, Iterable

from msgspec.structs import replace

from knockon.core.alerts import Absence, Alert, Incident
from knockon.core.events import Event, Item
from knockon.core.rules import Rule, RuleSet
from knockon.scoring import snapshot
from knockon.scoring.absences.liveness import Fleet
from knockon.scoring.absences.open import Absences
from knockon.scoring.absences.schedules import Schedules
from knockon.scoring.incidents.backlog import Backlog
from knockon.scoring.incidents.grouping import Grouping
from knockon.scoring.incidents.lifecycle import Incidents, is_shown, occurrence
from knockon.scoring.predictions.predictor import Warnings
from knockon.scoring.predictions.recent_starts import Track, Tracks
from knockon.scoring.predictions.records import RuleRecord
from knockon.scoring.predictions.rulebook import Rulebook
from knockon.scoring.settings import LiveSettings
from knockon.scoring.timers import STEP_S
from knockon.scoring.update import Update


class LiveScorer:
    def __init__(self, settings: LiveSettings | None = None, rules: RuleSet | None = None) -> None:
        settings = settings or LiveSettings()
        self.counts: Counter[str] = Counter()
        self.rulebook = Rulebook(RuleSet(rules=[]), (), (), {})
        self.tracks = Tracks()
        self.absences = Absences()
        self.fleet = Fleet(settings, self.absences)
        self.schedules = Schedules(settings.grace, self.fleet, self.absences)
        self.warnings = Warnings(settings, self.rulebook, self.fleet, self.absences)
        self.incidents = Incidents(self.tracks)
        self.grouping = Grouping(self.tracks, self.incidents)
        self.backlog = Backlog(settings.grace, self.fleet)
        self._next_step = -math.inf
        self.set_rules(rules)

    def set_rules(
        self, rules: RuleSet | None, written: Iterable[Rule] = (), muted: Collection[str] = ()
    ) -> None:
        self.put_to_work(self.prepare(rules, written, muted))

    def prepare(self, rules: RuleSet | None, written: Iterable[Rule], muted: Collection[str]) -> Rulebook:
        """The slow part of changing rules. It changes nothing, so another thread may do it meanwhile."""
        return Rulebook(rules or RuleSet(rules=[]), written, muted, self.rulebook.records)

    def put_to_work(self, rulebook: Rulebook) -> None:
        """Go on with other rules. What is open stays open, and a rule that stays keeps its record."""
        self.rulebook = self.warnings.rules = rulebook
        self.tracks.unlink()
        self.schedules.replace(rulebook.mined)
        self.grouping.replace(rulebook)

    def score(self, events: Iterable[Event], now: float) -> Update:
        """Score starts and ends that have just arrived, in whatever order."""
        update = Update()
        earliest, latest = now - self.rulebook.window_s, now + self.rulebook.window_s
        starts = (
            event
            if event.end is None and earliest <= event.time <= latest
            else self._admit(event, now, update)
            for event in events
        )
        self._score(filter(None, starts), update)
        return update

    def tick(self, now: float) -> Update:
        """Let time pass. Call it every second or so: a long pause counts as downtime."""
        update = Update()
        self.fleet.tick(now, update)
        for event in self.backlog.take_active(now):
            self.incidents.open(event, now, update)
        self._advance(now, update)
        return update

    def replay(self, events: Iterable[Event]) -> Update:
        """Score history, in time order, as if each event had arrived as it happened."""
        update = Update()
        self._score(events, update, replaying=True)
        return update

    def _admit(self, event: Event, now: float, update: Update) -> Event | None:
        """The event as it is to be scored; None for an end, a copy, or one from outside the window."""
        key = occurrence(event)
        if seen := self.incidents.find(event):
            if event.end is None:
                self.counts["repeated"] += 1
            else:
                self.incidents.end(seen, event.end, now, update)
                self.backlog.note_end(key)
        elif abs(now - event.time) <= self.rulebook.window_s:
            return event
        elif event.time < now:
            self.counts["too_late"] += event.end is None
            self.backlog.add(event, now)
            self.schedules.came(event.host, event.event, event.time, update)
        elif key not in self.backlog.ended:  # Its host's clock is fast, and it must still be told.
            if not event.lasting or event.end is not None:
                return replace(event, time=now, end=event.end and now)
            self.incidents.open(event, now, update)  # under its own time, by which its end will find it
        return None

    def _score(self, events: Iterable[Event], update: Update, replaying: bool = False) -> None:
        tracks, warnings, file = self.tracks.by_kind, self.warnings, self.grouping.file
        scheduled, absent, severities = self.schedules.by_kind, self.absences.kinds, warnings.severities
        # Episodes wait here until time moves on: what starts at the same moment cannot be warned of.
        episodes: list[tuple[Track, Event]] = []
        moment, count = None, 0
        for event in events:
            time, kind = event.time, event.event
            if time != moment:
                moment = time
                while episodes:
                    warnings.expect_effects(*episodes.pop(), update)
                if replaying and time >= self._next_step:
                    self._advance(time, update)
            track = tracks[kind].get(event.host)
            if track is None or not track.linked:
                track = self.tracks.linked(event.host, kind, self.rulebook)
            if time <= track.last and track.at(time):
                self.counts["repeated"] += 1
                continue
            count += 1
            severities[kind] = event.severity
            if track.expected:
                warnings.came(track, time, update)
            if kind in scheduled:
                self.schedules.came(event.host, kind, time, update)
            if kind in absent:
                self.absences.came(track.item, time, update)
            if file(track, event, update) and track.forecasts:
                episodes.append((track, event))
        while episodes:
            warnings.expect_effects(*episodes.pop(), update)
        self.counts["events"] += count

    def _advance(self, now: float, update: Update) -> None:
        self._next_step = (now // STEP_S + 1) * STEP_S
        self.warnings.advance(now, update)
        self.incidents.advance(now, update)
        self.schedules.advance(now, update)
        # An event that is one window late looks one more window back.
        self.tracks.forget(now - 2 * self.rulebook.window_s, now)

    def open_alerts(self) -> list[Alert]:
        expected = (each for track in self.tracks for each in track.expected or ())
        warnings = (each.warning for each in expected if each.told)
        return [*filter(is_shown, self.incidents), *self.absences.all(), *warnings]

    def acknowledge(self, alert: Incident | Absence, by: str) -> Update:
        """`alert` is an open one, as an update or `open_alerts` gave it."""
        alert.acknowledged_by = by
        return Update(changed=[alert])

    def resolve(self, alert: Incident | Absence, now: float) -> Update:
        """Close an open alert by hand, as when an end will never come."""
        update = Update()
        if isinstance(alert, Incident):
            self.incidents.resolve(alert, now, update)
            for event in alert.events:
                self.backlog.note_end(occurrence(event))
        else:
            self.absences.resolve(alert, now, update)
            if alert.reason == "host":  # or it would be raised again at once
                self.fleet.goodbye(alert.expected.host or "")
            elif alert.reason == "site":
                self.fleet.forget_site(alert.expected.host or "")
        return update

    def retire(self, host: str, now: float) -> Update:
        """The host is gone for good: its active events end, and nothing more is expected of it."""
        update = Update()
        self.fleet.state.hosts.pop(host, None)
        self.schedules.forget(host)
        self.backlog.forget(host)
        for seen in [seen for seen in self.incidents.active.values() if seen.event.host == host]:
            self.incidents.end(seen, now, now, update)
        for absence in self.absences.all():
            if absence.expected.host == host and absence.reason != "site":
                self.absences.resolve(absence, now, update)
        for track in self.tracks:
            if track.item.host == host:
                self.warnings.give_up(track, now, update)
        return update

    def rules(self) -> dict[str, Rule]:
        return self.rulebook.rules

    def record(self, rule_id: str) -> RuleRecord:
        return self.rulebook.record(rule_id)

    def named_items(self) -> set[Item]:
        """The items that must reach the scorer however rare they are."""
        in_rules = (item for rule in self.rules().values() for item in (*rule.antecedent, rule.consequent))
        return {
            *in_rules,
            *self.schedules.jobs,
            *(item for storm in self.rulebook.mined.storms for item in storm.items),
        }

    def snapshot(self) -> bytes:
        """All that the scorer knows, but for its rules."""
        return snapshot.take(self)

    def restore(self, saved: bytes) -> None:
        """Carry on from a snapshot. Call it on a new scorer, before or after `set_rules`."""
        self.rulebook.records |= snapshot.restore(self, saved)
        mined, written = self.rulebook.mined, self.rulebook.written
        if written or mined != RuleSet(rules=[]):  # Otherwise the saved records wait for `set_rules`.
            self.set_rules(mined, written, self.rulebook.muted)
