"""Which recent events explain a new one, and which it explains.

A rule links two starts when it accounts for the later one better than chance does: its probability,
spread over its usual lags, against the consequent's background rate.
"""

import math
from operator import attrgetter

from knockon.core.alerts import Evidence
from knockon.core.events import Event
from knockon.scoring.incidents.seen import Seen
from knockon.scoring.predictions.recent_starts import Link, Track

_MOST_CANDIDATES = 16  # the latest starts of one item that are tried
_SECOND_EFFECT = 0.05  # how much less likely an episode is to bring its consequent again
_FROM_A_REPEAT = 0.1  # and a repeat, than its episode's start, to bring it at all

_event = attrgetter("event")


def likeliest_cause(
    track: Track, event: Event, window_s: float, to_beat: float
) -> tuple[list[Seen], list[Evidence]] | None:
    """The antecedent that best explains `event`, among those whose incident is still open."""
    time = event.time
    earliest = time - window_s
    best = None
    for link in track.causes:
        source = link.source
        if source.last < earliest:
            continue
        live, before = link.rule, -math.inf
        for seen in source.between(earliest, time, _MOST_CANDIDATES):
            start, incident = seen.time, seen.incident
            weight = _FROM_A_REPEAT if start - before <= source.episode_gap_s else 1.0
            before = start
            if incident.resolved_at is not None:
                continue
            if start <= track.last and track.recent and track.recent[-1].incident is incident:
                weight *= _SECOND_EFFECT
            rate = weight * live.rate_at(time - start)
            if rate > to_beat and rate > live.background:
                antecedent = _others(link, start, window_s) if link.partners else []
                if antecedent is not None:
                    antecedent.append(seen)
                    best, to_beat = (live, antecedent), rate
    if best is None:
        return None
    live, antecedent = best
    return antecedent, [Evidence(event, tuple(map(_event, antecedent)), live.id, live.confidence)]


def early_effects(track: Track, event: Event, window_s: float) -> list[tuple[Seen, Evidence]]:
    """What `event` explains among the starts that arrived before it and have no cause yet."""
    time, found = event.time, []
    for link in track.effects:
        if link.target.last < time or (others := _others(link, time, window_s)) is None:
            continue
        for seen in link.target.between(time, time + window_s, _MOST_CANDIDATES):
            unexplained = seen.incident.resolved_at is None and seen.is_cause()
            if unexplained and link.rule.rate_at(seen.time - time) > link.rule.background:
                after = (*map(_event, others), event)
                found.append((seen, Evidence(seen.event, after, link.rule.id, link.rule.confidence)))
                break
    return found


def _others(link: Link, time: float, window_s: float) -> list[Seen] | None:
    """The rest of an antecedent that was complete at `time`; None if some of it had not started."""
    others = []
    for partner in link.partners:
        if not (starts := partner.between(time - window_s, time, 1)):
            return None
        others += starts
    return others
