"""The live scorer. It does no I/O and reads no clock, so a replay and the super node run the same code."""

import math
from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import groupby
from operator import attrgetter

import msgspec
from msgspec.structs import replace

from knockon.core.alerts import Absence, Alert, Incident, Prediction
from knockon.core.events import Event, EventKey, Item
from knockon.core.rules import Rule, RuleSet
from knockon.core.things import Topology
from knockon.scoring.absences.liveness import Liveness
from knockon.scoring.absences.open import Absences
from knockon.scoring.absences.schedules import Schedules
from knockon.scoring.incidents.backlog import Backlog, Parked
from knockon.scoring.incidents.suspects.case import SuspectEvidence
from knockon.scoring.incidents.tracker import IncidentTracker
from knockon.scoring.predictions.links import RuleLink
from knockon.scoring.predictions.predictor import Predictor
from knockon.scoring.predictions.records import RuleRecord
from knockon.scoring.predictions.rulebook import Rulebook
from knockon.scoring.settings import LiveSettings
from knockon.scoring.snapshot import Snapshot, read_snapshot
from knockon.scoring.timers import STEP_S
from knockon.scoring.update import Update

RETURN_AFTER_S = 300.0
"""An alert that has not ended this long after its incident was resolved by hand opens another."""

_time = attrgetter("time")
_order = attrgetter("time", "began", "host", "event")


class LiveScorer:
    def __init__(
        self,
        settings: LiveSettings | None = None,
        rules: RuleSet | None = None,
        topology: Topology | None = None,
    ) -> None:
        """Without a topology, it uses the one that the rules were mined with."""
        settings = settings or LiveSettings()
        self.counts: dict[str, int] = {"events": 0, "repeated": 0, "too_late": 0}
        self.absences = Absences(settings.expect)
        self.liveness = Liveness(settings, self.absences)
        self.schedules = Schedules(settings.grace, self.liveness, self.absences)
        self.predictor = Predictor(settings, self.liveness, self.absences)
        self.backlog = Backlog(settings.grace, self.liveness)
        self.incidents = IncidentTracker()
        self._topology = topology
        self._next_step = -math.inf
        self.set_rules(rules)

    @property
    def rulebook(self) -> Rulebook:
        return self.predictor.rulebook

    @property
    def topology(self) -> Topology:
        return self.incidents.locations.topology

    @property
    def is_silenced(self) -> Callable[[str], bool]:
        """Set it to what tells, by id, whether an incident is silenced."""
        return self.incidents.grouper.hidden_pages.is_silenced

    @is_silenced.setter
    def is_silenced(self, test: Callable[[str], bool]) -> None:
        self.incidents.grouper.hidden_pages.is_silenced = test

    def set_rules(
        self, rules: RuleSet | None, written: Iterable[Rule] = (), muted: Collection[str] = ()
    ) -> None:
        self.put_to_work(self.prepare(rules, written, muted))

    def prepare(self, rules: RuleSet | None, written: Iterable[Rule], muted: Collection[str]) -> Rulebook:
        """The slow part of changing rules. It changes nothing, so another thread may do it meanwhile."""
        return Rulebook(rules, written, muted, self.rulebook.records)

    def put_to_work(self, rulebook: Rulebook) -> None:
        """Go on with other rules. What is open stays open, and a rule that stays keeps its record."""
        self.predictor.replace(rulebook, self.incidents.recent_events())
        self.schedules.replace(rulebook.mined)
        self.incidents.replace(rulebook.mined, self._topology or Topology(rulebook.mined.topology))

    def score(self, events: Iterable[Event], now: float) -> Update:
        """Score starts and ends that have just arrived, in whatever order."""
        update, starts, others = Update(), list[Event](), list[Event]()
        earliest, latest = now - self.rulebook.window_s, now + self.rulebook.window_s
        for event in events:
            (starts if event.end is None and earliest <= event.time <= latest else others).append(event)
        if self.backlog.dismissed:
            others = [each for each in others if not self.backlog.is_of_retiring(each)]
            self._bring_back([*starts, *others], now)
        for event in _in_order(starts):
            self._start(event, now, update)
        for event in others:
            self._take_other(event, now, update)
        return self._published(update, now)

    def tick(self, now: float) -> Update:
        """Let time pass. Call it every second or so: a long pause counts as downtime."""
        update = Update()
        self.liveness.tick(now, update)
        self._reopen(self.backlog.take_active(now), now)
        self._advance(now, update)
        return self._published(update, now)

    def replay(self, events: Iterable[Event]) -> Update:
        """Score history, in time order, as if each event had arrived as it happened.

        An incident is in the update only once, as resolved, when it can no longer change.
        """
        update = Update()
        self.incidents.start_replay()
        for time, moment in groupby(events, _time):
            if time >= self._next_step:
                self._advance(time, update)
            for event in _in_order(list(moment)):
                self._start(event, time, update)
        self.predictor.flush(update)
        return update

    def open_alerts(self) -> list[Alert]:
        return [*self.incidents.shown(), *self.absences.all(), *self.predictor.open_predictions()]

    def rank(self, incident: Incident) -> None:
        """Bring an open incident's suspects and title up to date. A large one's may lag a little."""
        self.incidents.rank(incident)

    def weigh(self, incident: Incident, evidence: Sequence[SuspectEvidence], now: float) -> Update:
        """Rank an open incident's suspects with this further evidence, until a restart or the next call."""
        self.incidents.weigh(incident, evidence)
        return self._published(Update(), now)

    def acknowledge(self, alert: Incident | Absence, by: str) -> Update:
        """`alert` is an open one, as an update or `open_alerts` gave it."""
        alert.acknowledged_by = by
        if isinstance(alert, Incident):
            self.incidents.acknowledged(alert)
        return Update(changed=[alert])

    def resolve(self, alert: Incident | Absence, now: float, by: str | None = None) -> Update:
        """Close an open alert by hand. What still fires comes back in a new incident."""
        update = Update()
        if isinstance(alert, Absence):
            self.absences.resolve(alert, now, update)
            if alert.reason == "host":  # or it would be raised again at once
                self.liveness.goodbye(alert.expected.host or "")
            elif alert.reason == "site":
                self.liveness.forget_site(alert.expected.host or "")
            return update
        had_returned = self.incidents.dismiss(alert, by, now)
        for event in alert.events:
            if event.lasting and event.end is None:
                self.predictor.ended(event)
                # Its end may never come. After a second resolve, only its agent or its sender brings it back.
                waits = had_returned and event.host not in self.liveness.state.hosts
                self.backlog.park(Parked(event, math.inf if waits else now + RETURN_AFTER_S, alert.id))
        return self._published(update, now)

    def split(self, incident: Incident, keys: Collection[EventKey], now: float) -> Update:
        """Move these events of an open incident to a new one, which is the update's `raised[0]`."""
        self.incidents.split(incident, keys, now)
        return self._published(Update(), now)

    def merge(self, incident: Incident, other: Incident, now: float) -> Update:
        """`incident` goes on, with the events of `other`. Both are open."""
        self.incidents.merge(incident, other, now)
        return self._published(Update(), now)

    def confirm(self, incident: Incident, name: str, by: str) -> Update:
        """A person says that the thing of this name caused the incident, which may be over."""
        return Update(changed=[self.incidents.confirm(incident, name, by)])

    def add_note(self, incident: Incident, text: str, by: str, now: float) -> Update:
        return Update(changed=[self.incidents.add_note(incident, text, by, now)])

    def annotate(self, event: Event) -> bool:
        """Give the start that has this event's key its annotations. False if it is in no incident."""
        if member := self.incidents.lifecycle.find(event):
            self.incidents.lifecycle.revise(member, replace(member.event, annotations=event.annotations))
        return member is not None

    def retire(self, host: str, now: float) -> Update:
        """The host is gone for good: its active events end, and nothing more is expected of it.

        If it turns out to be running, those that it has not ended come back.
        """
        update = Update()
        self.liveness.retire(host)
        self.schedules.forget(host)
        self.predictor.retire(host, now, update)
        for event in self.active_events({host}):
            if event.key in self.backlog.dismissed:  # It waits there already, to come back if it still fires.
                continue
            after = self.incidents.id_of_any([event])
            self._take_other(replace(event, end=max(now, event.time), expired=True), now, update)
            if after:
                self.backlog.park(Parked(event, now + STEP_S, after))
        for absence in self.absences.all():
            if absence.expected.host == host and absence.reason != "site":
                self.absences.resolve(absence, now, update)
        return self._published(update, now)

    def active_events(self, hosts: Collection[str]) -> list[Event]:
        """The starts on these hosts that have yet to end."""
        recent = self.incidents.recent_events()
        return [each for each in recent if each.lasting and each.end is None and each.host in hosts]

    def rules(self) -> dict[str, Rule]:
        return self.rulebook.rules

    def record(self, rule_id: str) -> RuleRecord:
        return self.rulebook.record(rule_id)

    def named_items(self) -> set[Item]:
        """The items that must reach the scorer however rare they are."""
        in_rules = (item for rule in self.rules().values() for item in (*rule.antecedent, rule.consequent))
        in_storms = (item for storm in self.rulebook.mined.storms for item in storm.items)
        return {*in_rules, *self.schedules.jobs, *in_storms}

    def snapshot(self) -> bytes:
        """All that the scorer knows, but for its rules."""
        state = Snapshot(
            tracker=self.incidents.state(),
            expectations=self.predictor.expectations(),
            absences=self.absences.all(),
            records=self.rulebook.records,
            severities=self.predictor.severities,
            jobs=list(self.schedules.jobs.values()),
            parked=[*self.backlog.late.values(), *self.backlog.dismissed.values()],
            ended=list(self.backlog.ended),
            fleet=self.liveness.state,
        )
        return msgspec.msgpack.encode(state)

    def restore(self, saved: bytes) -> None:
        """Carry on from a snapshot. Call it on a new scorer, before or after `set_rules`."""
        state, rulebook = read_snapshot(saved), self.rulebook
        self.incidents.restore(state.tracker)
        for absence in state.absences:
            self.absences.add(absence, Update())
        for job in state.jobs:
            self.schedules.resume(job)
        for parked in state.parked:
            self.backlog.park(parked)
        self.backlog.ended = dict.fromkeys(state.ended)
        self.liveness.state = state.fleet
        self.predictor.severities = state.severities
        self.predictor.resume(state.expectations)
        rulebook.records |= state.records
        if rulebook.written or rulebook.mined != RuleSet(rules=[]):  # Otherwise they wait for `set_rules`.
            self.set_rules(rulebook.mined, rulebook.written.values(), rulebook.muted)

    def _start(self, event: Event, now: float, update: Update) -> None:
        fingerprint = event.fingerprint
        if not self.incidents.is_new(event, fingerprint):
            self._take_copy(event, now)
            return
        self.counts["events"] += 1
        # One that has an end need only stay open for what a rule says may still follow from it.
        waits = not event.lasting and event.end is None
        links: Sequence[RuleLink] = ()
        if matches := self.predictor.rulebook.patterns.matching(event, fingerprint):
            links = self.predictor.observe(event, matches, update)
            waits = waits or any(each.cause_in for each, _ in matches)
        if event.event in self.schedules.by_kind:
            self.schedules.observe(event, update)
        if self.absences.open:
            self.absences.observe(event, update)
        if self.liveness.state.retired:
            self.liveness.state.retired.pop(event.host, None)
        if event.severity != "info" or event.lasting or matches:  # or nothing could make an incident of it
            self.incidents.add(event, fingerprint, links, waits, now)

    def _take_copy(self, event: Event, now: float) -> None:
        self.counts["repeated"] += 1
        self.incidents.lifecycle.take_copy(event, now)

    def _take_other(self, event: Event, now: float, update: Update) -> None:
        """An end, or a start from outside the window."""
        if event.end is not None and self.backlog.dismissed and event.key in self.backlog.dismissed:
            self.backlog.note_end(event.key)
        if member := self.incidents.lifecycle.find(event):
            if event.end is None:
                self._take_copy(event, now)
            elif (start := member.event).end is None:
                self.incidents.lifecycle.end(member, event.end, now, event.expired)
                self.predictor.ended(start)
                self.backlog.note_end(event.key)
        elif abs(now - event.time) <= self.rulebook.window_s:
            self._start(event, now, update)
        elif event.time < now and event.severity == "change":  # A pipeline may report only when it is done.
            if self.incidents.is_new(event, 0):
                self.incidents.add(event, 0, (), False, now)
        elif event.time < now:
            self.counts["too_late"] += event.end is None
            self.backlog.add(event, now)
            self.schedules.observe(event, update)
        elif event.key not in self.backlog.ended:  # Its host's clock is fast, and it must still be told.
            if event.lasting and event.end is None:
                self._reopen([Parked(event, now)], now)  # under its own time, by which its end will find it
            else:
                self._start(replace(event, time=now, onset=None, end=event.end and now), now, update)

    def _bring_back(self, events: list[Event], now: float) -> None:
        """A start that is sent again is still firing, though it was resolved by hand or its host retired."""
        again = (each.key for each in events if each.end is None)
        self._reopen([parked for key in again if (parked := self.backlog.dismissed.pop(key, None))], now)

    def _reopen(self, parked: list[Parked], now: float) -> None:
        for each in sorted(parked, key=lambda each: _order(each.event)):
            self.incidents.add_active(each.event, each.after, now)

    def _advance(self, now: float, update: Update) -> None:
        self._next_step = (now // STEP_S + 1.0) * STEP_S
        self.predictor.advance(now, update)
        self.incidents.advance(now, update)
        self.schedules.advance(now, update)

    def _published(self, update: Update, now: float) -> Update:
        self.predictor.flush(update)
        for alert in update.raised:
            if isinstance(alert, Prediction):
                alert.incident = self.incidents.id_of_any(reversed(alert.because))
        self.incidents.publish(now, update)
        return update


def _in_order(starts: list[Event]) -> list[Event]:
    """An order that does not depend on how they arrived."""
    if len(starts) < 2:
        return starts
    by_order = dict(zip(map(_order, starts), starts, strict=True))
    if len(by_order) == len(starts):
        return [by_order[key] for key in sorted(by_order)]
    return sorted(starts, key=lambda event: (_order(event), sorted(event.labels.items())))
