"""Warnings: expecting a rule's consequent, and marking afterwards whether it came."""

from knockon.core.alerts import Absence, Outcome, Prediction
from knockon.core.events import Event, Severity
from knockon.scoring.absences.liveness import Fleet
from knockon.scoring.absences.open import Absences
from knockon.scoring.predictions.recent_starts import Expectation, Link, Track
from knockon.scoring.predictions.records import episodes_of
from knockon.scoring.predictions.rulebook import Rulebook
from knockon.scoring.settings import LiveSettings
from knockon.scoring.timers import Agenda
from knockon.scoring.update import Update

CERTAIN_CONFIDENCE, CERTAIN_EPISODES = 0.99, 30
"""A rule this sure, over this many episodes, raises an absence when its consequent does not follow."""

_MOST_KINDS = 20_000  # whose severity is remembered, beside those that rules expect


class Warnings:
    def __init__(self, settings: LiveSettings, rules: Rulebook, fleet: Fleet, absences: Absences) -> None:
        self.rules = rules
        self.severities: dict[str, Severity] = {}  # as last seen of each kind, for rules that state none
        self._warn_from = settings.warn_from
        self._grace_s = float(settings.grace)
        self._fleet = fleet
        self._absences = absences
        self._agenda: Agenda[Track] = Agenda()

    def expect_effects(self, track: Track, event: Event, update: Update) -> None:
        """`event` began an episode: expect what the rules say will follow."""
        window_s = self.rules.window_s
        for link in track.forecasts:
            because = _complete(link, event, window_s) if link.partners else (event,)
            if not because:
                continue
            time, target = because[-1].time, link.target
            if target.last >= time and target is not track and target.between(time, time + window_s, 1):
                continue  # It has come already, so there is nothing to warn of.
            live = link.rule
            record = live.record
            probability = record.probability_on(because[-1].host) if record.hosts else record.probability
            warning = Prediction(
                time,
                target.item,
                probability,
                None if live.usual_lag_s is None else time + live.usual_lag_s,
                time + window_s,
                because,
                live.id,
                live.severity or self.severities.get(target.item.event, "warning"),
            )
            if told := probability >= self._warn_from:
                record.warnings += 1
                update.raised.append(warning)
            self.follow_up(target, Expectation(warning, live.record_key, told))

    def follow_up(self, track: Track, expectation: Expectation) -> None:
        if track.expected is None:
            track.expected = [expectation]
        else:
            track.expected.append(expectation)
        self._agenda.add(expectation.warning.by + self._grace_s, track)

    def came(self, track: Track, time: float, update: Update) -> None:
        waiting = []
        for expectation in track.expected or ():
            if expectation.warning.time <= time <= expectation.warning.by:
                self._settle(expectation, "came_true", time, update)
            else:
                waiting.append(expectation)
        track.expected = waiting or None

    def give_up(self, track: Track, now: float, update: Update) -> None:
        while track.expected:
            self._settle(track.expected.pop(), "unknown", now, update)

    def advance(self, now: float, update: Update) -> None:
        if len(self.severities) > _MOST_KINDS + len(self.rules.rules):
            expected = {rule.consequent.event for rule in self.rules.rules.values()}
            for kind in self.severities.keys() - expected:
                del self.severities[kind]
        overdue = now - self._grace_s
        for track in self._agenda.take_due(now):
            if not track.expected:
                continue
            # One entry stands for one expectation, and the oldest is nearly always the first.
            for index, expectation in enumerate(track.expected):
                if (by := expectation.warning.by) <= overdue:
                    del track.expected[index]
                    heard = self._fleet.hears(track.item.host, now)
                    self._settle(expectation, "missed" if heard else "unknown", by, update)
                    break

    def _settle(self, expectation: Expectation, outcome: Outcome, time: float, update: Update) -> None:
        warning = expectation.warning
        record = self.rules.records.get(expectation.record_key) if outcome != "unknown" else None
        if record is not None:
            if record.hosts is not None:
                record.observe_on(warning.because[-1].host, outcome == "came_true")
            record.observe(outcome == "came_true")
        if not expectation.told:
            return
        warning.outcome, warning.resolved_at = outcome, time
        update.resolved.append(warning)
        if record is None:
            return
        if outcome == "came_true":
            record.came_true += 1
            record.lead_s += time - warning.time
            return
        record.missed += 1
        if (
            record.prior >= CERTAIN_CONFIDENCE - 0.1  # not a rule that lands on one neighbour of many
            and (rule := self.rules.rules.get(warning.rule))
            and rule.confidence >= CERTAIN_CONFIDENCE
            and episodes_of(rule) + record.came_true >= CERTAIN_EPISODES
            and warning.rule not in self.rules.muted
        ):
            self._absences.add(_absence(warning), update)


def _complete(link: Link, event: Event, window_s: float) -> tuple[Event, ...]:
    """The starts that make up a conjunction with this one, in time order; none if one is lacking."""
    starts = [event]
    for partner in link.partners:
        if partner.last < event.time - window_s:
            return ()
        earlier = partner.between(event.time - window_s, event.time, 1)
        if not (near := earlier or partner.between(event.time, event.time + window_s, 1)):
            return ()
        starts.append(near[0].event)
    starts.sort(key=lambda start: start.time)
    # Items that start at the same moment each complete the rule.
    known = ((each.warning.rule, each.warning.time) for each in link.target.expected or ())
    return () if (link.rule.id, starts[-1].time) in known else tuple(starts)


def _absence(warning: Prediction) -> Absence:
    after = " and ".join(f"{event.host} {event.event}" for event in warning.because)
    summary = f"{warning.expected} did not follow {after}"
    return Absence(warning.by, warning.expected, "rule", summary, warning.because, warning.rule)
