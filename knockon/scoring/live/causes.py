"""Which recent events explain a new one, and which it explains.

A rule links two starts when it accounts for the later one better than chance does: its probability,
spread over its usual lags, against the consequent's background rate.
"""

from knockon.core.alerts import Evidence
from knockon.core.events import Event
from knockon.scoring.live.tracks import Link, Seen, Track

_MOST_CANDIDATES = 8  # the latest starts of one item that are tried


def likeliest_cause(track: Track, event: Event, window_s: float) -> tuple[list[Seen], Evidence] | None:
    """The antecedent that best explains `event`, among those whose incident is still open."""
    time = event.time
    earliest = time - window_s
    best, best_strength = None, 0.0
    for link in track.causes:
        if link.sources[0].last < earliest - window_s:
            continue
        for source in link.sources:
            if source.last < earliest:
                continue
            for seen in source.between(earliest, time, _MOST_CANDIDATES):
                if seen.incident.resolved_at is not None:
                    continue
                strength = _strength(link, time - seen.time)
                if (
                    strength > best_strength
                    and (others := _others(link, source, seen.time, window_s)) is not None
                ):
                    best, best_strength = (link, [*others, seen]), strength
    if best is None:
        return None
    link, antecedent = best
    return antecedent, _evidence(link, event, [seen.event for seen in antecedent])


def early_effects(track: Track, event: Event, window_s: float) -> list[tuple[Seen, Evidence]]:
    """What `event` explains among the starts that arrived before it and have no cause yet."""
    time, found = event.time, []
    for link in track.effects:
        if link.target.last < time or (others := _others(link, track, time, window_s)) is None:
            continue
        for seen in link.target.between(time, time + window_s, _MOST_CANDIDATES):
            incident = seen.incident
            if incident.resolved_at is None and seen.is_cause() and _strength(link, seen.time - time):
                found.append((seen, _evidence(link, seen.event, [*(other.event for other in others), event])))
                break
    return found


def _strength(link: Link, lag_s: float) -> float:
    """The rate at which the rule brings its consequent at this lag; 0 where chance does as well."""
    rule = link.rule
    strength = rule.record.holding * rule.record.rate * rule.lags.density(lag_s)
    return strength if strength > rule.background else 0


def _others(link: Link, latest: Track, time: float, window_s: float) -> list[Seen] | None:
    """The rest of an antecedent that was complete at `time`; None if some of it had not started."""
    others = []
    for source in link.sources:
        if source is not latest:
            if not (starts := source.between(time - window_s, time, 1)):
                return None
            others += starts
    return others


def _evidence(link: Link, event: Event, after: list[Event]) -> Evidence:
    return Evidence(event, tuple(after), link.rule.id, link.rule.rule.confidence)
