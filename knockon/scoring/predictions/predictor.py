"""Applying rules to the stream: predict each consequent, and mark afterwards whether it came."""

from collections import deque
from collections.abc import Iterable, Iterator

from knockon.core.alerts import Absence, Outcome, Prediction
from knockon.core.events import Event, Severity
from knockon.scoring.absences.liveness import Liveness
from knockon.scoring.absences.open import Absences
from knockon.scoring.predictions.links import RuleLink, antecedent, earlier_arrivals, likeliest_cause
from knockon.scoring.predictions.patterns import Expectation, Matches, Pattern, Starts, Values
from knockon.scoring.predictions.records import episodes_of
from knockon.scoring.predictions.rulebook import LiveRule, Rulebook
from knockon.scoring.settings import LiveSettings
from knockon.scoring.timers import Timers
from knockon.scoring.update import Update

CERTAIN_CONFIDENCE, CERTAIN_EPISODES = 0.99, 30
"""A rule this sure, over this many episodes, may raise an absence when its consequent does not follow."""

_LEAST_WATCHED = 0.1  # a mined rule less likely than this joins events, but is not followed up
_FORGET_EVERY_S = 60.0
_LONGEST_HOLD_S = 6 * 3600  # past this, an event is taken to be too late to explain others


class Predictor:
    def __init__(self, settings: LiveSettings, liveness: Liveness, absences: Absences) -> None:
        self.rulebook = Rulebook()
        self.severities: dict[str, Severity] = {}  # of consequents as last seen, for rules that state none
        self._holds_s: dict[str, float] = {}  # likewise
        self._longest_hold_s = self._forgot_at = 0.0
        self._settings, self._grace_s = settings, float(settings.grace)
        self._liveness, self._absences = liveness, absences
        self._deadlines: Timers[Starts] = Timers()
        self._remembered: deque[tuple[float, Pattern[LiveRule], Values]] = deque()  # and since when
        # Episodes wait here until time moves on: what fires at the same moment cannot be warned of.
        self._episodes: list[tuple[Pattern[LiveRule], Values, Event]] = []

    def replace(self, rulebook: Rulebook, events: Iterable[Event]) -> None:
        """Go on with other rules. `events` are the starts that are recent or still active."""
        pending = self.expectations()
        self.rulebook, self._deadlines, self._remembered = rulebook, Timers(), deque()
        if rulebook.rules:
            for event in sorted(events, key=lambda event: event.began):
                for pattern, values in rulebook.patterns.matching(event):
                    self._remember(pattern, self._starts(pattern, values, event.time), event)
        self.resume(pending)

    def expectations(self) -> list[Expectation]:
        everywhere = (starts for pattern in self.rulebook.patterns for starts in pattern.starts.values())
        return [expectation for starts in everywhere for expectation in starts.expected or ()]

    def resume(self, expectations: Iterable[Expectation]) -> None:
        """Follow up predictions that other rules made, or that were made before a restart."""
        for each in expectations:
            written = each.warning.rule in self.rulebook.written
            pattern = self.rulebook.patterns.of(each.warning.expected, (), written)
            self._follow_up(self._starts(pattern, (), each.warning.time), each)

    def observe(self, event: Event, matches: Matches[LiveRule], update: Update) -> list[RuleLink]:
        """Take a new start, and return how rules join it to earlier arrivals. Call `flush` after a batch."""
        if self._episodes and self._episodes[-1][2].time != event.time:
            self.flush(update)
        links: list[RuleLink] = []
        onset, window_s = event.began, self.rulebook.window_s
        for pattern, values in matches:
            starts = pattern.starts.get(values) or self._starts(pattern, values, event.time)
            if starts.expected:
                self._came(starts, event, update)
            if pattern.effect_in:
                self.severities[pattern.item.event] = event.severity
                self._holds_s[pattern.item.event] = event.time - onset
            for live in pattern.effect_in:
                if link := likeliest_cause(live, event, values, starts, window_s):
                    links.append(link)
            gap_s = pattern.episode_gap_s
            if pattern.cause_in and (
                onset - starts.last > gap_s or not starts.between(onset - gap_s, onset, 1)
            ):
                self._episodes.append((pattern, values, event))
                for live in pattern.cause_in:
                    links += earlier_arrivals(live, pattern, event, values, window_s)
        for pattern, values in matches:
            self._remember(pattern, pattern.starts[values], event)
        return links

    def ended(self, event: Event) -> None:
        """A start that was active is no longer."""
        for pattern, values in self.rulebook.patterns.matching(event):
            if (starts := pattern.starts.get(values)) and starts.firing:
                starts.firing.discard(event.key)

    def flush(self, update: Update) -> None:
        """Predict what follows from the episodes that have begun."""
        while self._episodes:
            pattern, values, event = self._episodes.pop()
            for live in pattern.cause_in:
                if live.written or live.record.prior >= _LEAST_WATCHED:
                    window_s = self.rulebook.window_s
                    if because := antecedent(live, pattern, event, values, window_s, window_s):
                        for near in (places := live.other_side(values)):
                            self._predict(live, because, near, len(places), update)

    def advance(self, now: float, update: Update) -> None:
        if self._episodes:
            self.flush(update)
        for starts in self._deadlines.take_due(now):
            # One deadline stands for one expectation, and the oldest is nearly always the first.
            for index, expectation in enumerate(waiting := starts.expected or []):
                if (by := expectation.warning.by) <= now - self._grace_s:
                    del waiting[index]
                    heard = self._liveness.hears(expectation.warning.expected.host, now)
                    self._settle(expectation, "missed" if heard else "unknown", by, update)
                    break
        if self._remembered and abs(now - self._forgot_at) >= _FORGET_EVERY_S:
            self._forget(now)

    def retire(self, host: str, now: float, update: Update) -> None:
        """Nothing more is expected of this host."""
        for pattern in self.rulebook.patterns:
            for starts in pattern.starts.values():
                for expectation in list(waiting := starts.expected or []):
                    if expectation.warning.expected.host == host:
                        waiting.remove(expectation)
                        self._settle(expectation, "unknown", now, update)

    def open_predictions(self) -> Iterator[Prediction]:
        return (each.warning for each in self.expectations() if each.told)

    def _predict(
        self, live: LiveRule, because: tuple[Event, ...], values: Values, places: int, update: Update
    ) -> None:
        """Expect the consequent in one of the `places` that the rule reaches."""
        rule, record, last, window_s = live.rule, live.record, because[-1], self.rulebook.window_s
        onset, time = last.began, max([each.time for each in because])
        target, expected = self._starts(live.effect, values, time), live.effect.bound(values)
        hold_s = max(rule.hold_s, self._holds_s.get(rule.consequent.event, 0.0))
        unseen_s = time - onset - hold_s  # an effect with a lag below this has fired by now
        if target.last >= onset and any(
            each is not last for each in target.between(onset, onset + window_s, 2)
        ):
            if unseen_s > 0:
                record.observe(followed=True)
            return
        if target.firing or target.firing_until > time or self._liveness.is_retired(expected.host):
            return
        if len(because) > 1 and any(each.warning.because == because for each in target.expected or ()):
            return  # Items that start at the same moment each complete the rule.
        probability = record.probability_on(last.host) if record.hosts else record.probability
        if unseen_s > 0:
            ruled_out = probability * min(live.lags.share_below(unseen_s), 1.0)
            probability = (probability - ruled_out) / max(1 - ruled_out, 1e-9)
        prediction = Prediction(
            time,
            expected,
            probability,
            max(time, onset + hold_s + rule.lag_s.p50) if rule.lag_s else None,
            max(time, onset + hold_s + window_s),
            because,
            live.id,
            rule.severity or self.severities.get(rule.consequent.event, "warning"),
        )
        # Whoever wrote a rule wants to hear of it, until it does much worse than they said.
        least = (
            min(self._settings.warn_from, rule.confidence / 2) if live.written else self._settings.warn_from
        )
        if told := probability >= least or (
            probability >= _LEAST_WATCHED and 1 - (1 - probability) ** places >= least
        ):
            record.warnings += 1
            update.raised.append(prediction)
        self._follow_up(target, Expectation(prediction, live.record_key, told, (onset, onset + window_s)))

    def _follow_up(self, starts: Starts, expectation: Expectation) -> None:
        starts.expected = starts.expected or []
        starts.expected.append(expectation)
        self._deadlines.add(expectation.warning.by + self._grace_s, starts)

    def _came(self, starts: Starts, event: Event, update: Update) -> None:
        waiting = []
        for expectation in starts.expected or ():
            prediction = expectation.warning
            first, last = expectation.onsets or (prediction.time, prediction.by)
            if first <= event.began <= last or prediction.time <= event.time <= prediction.by:
                self._settle(expectation, "came_true", max(event.time, prediction.time), update)
            else:
                waiting.append(expectation)
        starts.expected = waiting or None

    def _settle(self, expectation: Expectation, outcome: Outcome, time: float, update: Update) -> None:
        prediction = expectation.warning
        record = self.rulebook.records.get(expectation.record_key) if outcome != "unknown" else None
        if record is not None:
            if record.hosts is not None:
                record.observe_on(prediction.because[-1].host, outcome == "came_true")
            record.observe(outcome == "came_true")
        if not expectation.told:
            return
        prediction.outcome, prediction.resolved_at = outcome, time
        update.resolved.append(prediction)
        if record is None:
            return
        if outcome == "came_true":
            record.came_true += 1
            record.lead_s += time - prediction.time
            return
        record.missed += 1
        if (
            record.prior >= CERTAIN_CONFIDENCE - 0.1  # not a rule that lands on one neighbour of many
            and (rule := self.rulebook.rules.get(prediction.rule))
            and rule.confidence >= CERTAIN_CONFIDENCE
            and episodes_of(rule) + record.came_true >= CERTAIN_EPISODES
            and prediction.rule not in self.rulebook.muted
            and self._absences.can_be_missed(rule.consequent.event, rule.severity)
        ):
            self._absences.add(_absence(prediction), update)

    def _starts(self, pattern: Pattern[LiveRule], values: Values, now: float) -> Starts:
        if (starts := pattern.starts.get(values)) is None:
            starts = pattern.starts[values] = Starts()
            self._remembered.append((now, pattern, values))
        return starts

    def _remember(self, pattern: Pattern[LiveRule], starts: Starts, event: Event) -> None:
        starts.add(event, onset := event.began)
        if event.time - onset > self._longest_hold_s:
            self._longest_hold_s = min(event.time - onset, _LONGEST_HOLD_S)
        if event.end is not None:
            starts.firing_until = max(starts.firing_until, event.end)
        elif event.lasting and pattern.effect_in:
            starts.firing = starts.firing or set()
            starts.firing.add(event.key)

    def _forget(self, now: float) -> None:
        self._forgot_at = now
        # An event that is one window late looks one more window back.
        before, remembered = now - 2 * (self.rulebook.window_s + self._longest_hold_s), self._remembered
        while remembered and remembered[0][0] < before:
            _, pattern, values = remembered.popleft()
            starts = pattern.starts[values]
            if starts.last < before and not (starts.expected or starts.firing or starts.firing_until > now):
                del pattern.starts[values]
            else:
                starts.forget(before)
                remembered.append((now, pattern, values))


def _absence(prediction: Prediction) -> Absence:
    after = " and ".join(f"{event.host} {event.event}" for event in prediction.because)
    summary = f"{prediction.expected} did not follow {after}"
    return Absence(prediction.by, prediction.expected, "rule", summary, prediction.because, prediction.rule)
