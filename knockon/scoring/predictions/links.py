"""Which recent events a rule joins to a new one, as its cause or as its effects.

A rule joins two events when it accounts for the later onset better than chance does.
"""

import math
from collections.abc import Iterator

from msgspec import Struct

from knockon.core.events import Event
from knockon.scoring.predictions.patterns import Pattern, Starts, Values
from knockon.scoring.predictions.rulebook import LiveRule

_MOST_CAUSES = 16  # the latest starts of one pattern that are tried
_MOST_EFFECTS = 1000
_SECOND_EFFECT = 0.05  # how much less likely an episode is to bring the same consequent again
_FROM_A_REPEAT = 0.1  # and a repeat, than its episode's start, to bring it at all


class RuleLink(Struct, frozen=True, gc=False):
    causes: tuple[Event, ...]  # the rule's antecedent
    effect: Event
    rule: str
    confidence: float
    log_odds: float  # for the rule against chance; above 0


def likeliest_cause(
    live: LiveRule, event: Event, values: Values, own: Starts, window_s: float
) -> RuleLink | None:
    """The antecedent that best explains `event`. `own` holds the earlier starts of the consequent."""
    onset, best, to_beat = event.began, None, 1.0
    for near in live.other_side(values):
        for pattern in live.causes:
            starts = pattern.starts.get(near)
            if starts is None or starts.last < onset - window_s:
                continue
            before = -math.inf
            for cause in starts.between(onset - window_s, onset, _MOST_CAUSES):
                start = cause.began
                odds = live.times_chance(onset - start)
                if start - before <= pattern.episode_gap_s:
                    odds *= _FROM_A_REPEAT
                # The effect came since this cause, and no earlier cause accounts for that.
                if start <= own.last and before < own.last - window_s and _was_latest(event, own):
                    odds *= _SECOND_EFFECT
                before = start
                if odds > to_beat and (causes := antecedent(live, pattern, cause, near, window_s)):
                    best, to_beat = causes, odds
    return RuleLink(best, event, live.id, live.rule.confidence, math.log(to_beat)) if best else None


def earlier_arrivals(
    live: LiveRule, pattern: Pattern[LiveRule], event: Event, values: Values, window_s: float
) -> Iterator[RuleLink]:
    """The effects that arrived before their cause did, as they do when the cause has the longer hold."""
    onset = event.began
    for near in live.other_side(values):
        starts = live.effect.starts.get(near)
        if starts and starts.last >= onset and (causes := antecedent(live, pattern, event, values, window_s)):
            explained = {event.fingerprint}
            for effect in starts.between(onset, onset + window_s, _MOST_EFFECTS):
                series = effect.fingerprint
                if series not in explained and (odds := live.times_chance(effect.began - onset)) > 1:
                    explained.add(series)
                    yield RuleLink(causes, effect, live.id, live.rule.confidence, math.log(odds))


def antecedent(
    live: LiveRule,
    pattern: Pattern[LiveRule],
    event: Event,
    values: Values,
    window_s: float,
    ahead_s: float = 0,
) -> tuple[Event, ...]:
    """The starts that make up the rule's antecedent with this one, by onset; none if one is lacking.

    The others began up to a window before it or, failing that, up to `ahead_s` after it.
    """
    if len(live.causes) == 1:
        return (event,)
    onset, found = event.began, [event]
    for other in live.causes:
        if other is not pattern:
            starts = other.starts.get(values) or Starts()
            near = starts.between(onset - window_s, onset, 1) or starts.between(onset, onset + ahead_s, 1)
            if not near:
                return ()
            found += near
    return tuple(sorted(found, key=lambda each: (each.began, each.host, each.event)))


def _was_latest(event: Event, own: Starts) -> bool:
    return bool(own.recent) and own.recent[-1].fingerprint == event.fingerprint
