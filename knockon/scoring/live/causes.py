"""Which recent events explain a new one, and which it explains.

A rule links two starts when it accounts for the later one better than chance does: its probability,
spread over its usual lags, against the consequent's background rate.
"""

import math

from knockon.core.alerts import Evidence
from knockon.core.events import Event
from knockon.scoring.live.seen import Seen
from knockon.scoring.live.tracks import Link, Track

_MOST_CANDIDATES = 16  # the latest starts of one item that are tried
_SECOND_EFFECT = 0.05  # how much less likely an episode is to bring its consequent again
_FROM_A_REPEAT = 0.1  # and a repeat, than its episode's start, to bring it at all


def likeliest_cause(
    track: Track, event: Event, window_s: float, to_beat: float
) -> tuple[list[Seen], list[Evidence]] | None:
    """The antecedent that best explains `event`, among those whose incident is still open."""
    time = event.time
    earliest = time - window_s
    best = None
    for link in track.causes:
        for source in link.sources:
            if source.last < earliest:
                continue
            before = -math.inf
            for seen in source.between(earliest, time, _MOST_CANDIDATES):
                weight = _FROM_A_REPEAT if seen.time - before <= source.episode_gap_s else 1
                before = seen.time
                if seen.incident.resolved_at is not None:
                    continue
                if seen.time <= track.last and track.recent and track.recent[-1].incident is seen.incident:
                    weight *= _SECOND_EFFECT
                rate = weight * link.rule.rate_at(time - seen.time)
                if rate > to_beat and rate > link.rule.background:
                    others = _others(link, source, seen.time, window_s)
                    if others is not None:
                        best, to_beat = (link, [*others, seen]), rate
    if best is None:
        return None
    link, antecedent = best
    return antecedent, [_evidence(link, event, [seen.event for seen in antecedent])]


def early_effects(track: Track, event: Event, window_s: float) -> list[tuple[Seen, Evidence]]:
    """What `event` explains among the starts that arrived before it and have no cause yet."""
    time, found = event.time, []
    for link in track.effects:
        if link.target.last < time or (others := _others(link, track, time, window_s)) is None:
            continue
        for seen in link.target.between(time, time + window_s, _MOST_CANDIDATES):
            unexplained = seen.incident.resolved_at is None and seen.is_cause()
            if unexplained and link.rule.rate_at(seen.time - time) > link.rule.background:
                found.append((seen, _evidence(link, seen.event, [*(other.event for other in others), event])))
                break
    return found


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
