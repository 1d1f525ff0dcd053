"""Filing each start with what it belongs to: a storm, its cause, its own last start, or nothing."""

import math

from knockon.core.alerts import Evidence
from knockon.core.events import Event
from knockon.scoring.incidents.lifecycle import HOLD_DOWN_S, Incidents
from knockon.scoring.incidents.rule_evidence import early_effects, likeliest_cause
from knockon.scoring.incidents.seen import Seen
from knockon.scoring.incidents.storms import StormWatch
from knockon.scoring.predictions.recent_starts import Track, Tracks
from knockon.scoring.predictions.rulebook import Rulebook
from knockon.scoring.update import Update

_REPEAT_CHANCE = 0.3  # that an item starts again within its episode gap: a cause must explain it better


class Grouping:
    def __init__(self, tracks: Tracks, incidents: Incidents) -> None:
        self.latest = -math.inf
        self._tracks = tracks
        self._incidents = incidents

    def replace(self, rules: Rulebook) -> None:
        self._window_s = rules.window_s
        # A storm may be under way.
        latest = (
            track.recent[-1]
            for track in self._tracks
            if track.last >= self.latest - rules.window_s and track.recent
        )
        for seen in sorted(latest, key=lambda seen: seen.time):
            for watch in rules.storms_of(seen.event.host, seen.event.event):
                watch.starts.append(seen)

    def file(self, track: Track, event: Event, update: Update) -> bool:
        """Put a start in an incident, and say whether it begins an episode."""
        time, window_s, gap_s = event.time, self._window_s, track.episode_gap_s
        if time - track.last > gap_s:
            related = []
        elif time > track.last:
            related = track.recent[-1:]
        else:
            related = track.between(time - gap_s, time + gap_s, 2)
        begins_episode = not related
        evidence: list[Evidence] = []
        if track.storms and begins_episode:
            for watch in track.storms:
                _gather(watch, event, related, evidence)
        if track.causes and not evidence:
            to_beat = 0.0 if begins_episode else _REPEAT_CHANCE / max(gap_s, 1.0)
            if cause := likeliest_cause(track, event, window_s, to_beat):
                related, evidence = cause
        if time > self.latest:
            self.latest = time
        elif track.effects and begins_episode:
            for effect, why in early_effects(track, event, window_s):
                related.append(effect)
                evidence.append(why)

        if event.end is None and not event.lasting:
            until = time + window_s
        else:  # Its end says when it is over, so it waits only for what may still follow from it.
            until = time + (window_s if track.effects or track.storms else gap_s)
            until = until if event.end is None else max(until, event.end + HOLD_DOWN_S)
            related = related or _just_ended(track, time)
        if related:
            seen = self._incidents.join(event, until, related, evidence, update)
        else:
            seen = self._incidents.open(event, until, update)
        self._tracks.remember(track, seen)
        if track.storms and begins_episode:
            for watch in track.storms:
                watch.add(seen)
        return begins_episode


def _just_ended(track: Track, time: float) -> list[Seen]:
    seen = track.lasting
    return [seen] if seen and seen.event.end is not None and 0 <= time - seen.event.end <= HOLD_DOWN_S else []


def _gather(watch: StormWatch, event: Event, related: list[Seen], evidence: list[Evidence]) -> None:
    """If the event is part of this storm, add the storm's starts that nothing else explains."""
    for seen in watch.companions(event.time):
        if seen is watch.gathered:
            related.append(seen)
        elif seen.is_cause() and seen.incident.resolved_at is None:
            related.append(seen)
            evidence.append(Evidence(seen.event))
    if related:
        evidence.append(Evidence(event))
