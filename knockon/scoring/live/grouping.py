"""Filing each start with what it belongs to: its own repeats, a storm, its cause, or nothing."""

import math
from collections.abc import Iterable

from knockon.core.alerts import Evidence
from knockon.core.events import Event
from knockon.core.rules import Storm
from knockon.scoring.live.causes import early_effects, likeliest_cause
from knockon.scoring.live.incidents import Incidents
from knockon.scoring.live.rulebook import Rulebook
from knockon.scoring.live.storms import Storms, StormWatch
from knockon.scoring.live.tracks import Seen, Track, Tracks
from knockon.scoring.live.update import Update


class Grouping:
    def __init__(self, tracks: Tracks, incidents: Incidents) -> None:
        self.latest = -math.inf
        self._tracks = tracks
        self._incidents = incidents

    def replace(self, rules: Rulebook, storms: Iterable[Storm]) -> None:
        self._window_s = rules.window_s
        self.keep_s = 2 * rules.window_s  # an event one window late looks one more window back
        self._storms = Storms(storms, rules.window_s)
        # A storm may be under way.
        tracks = (track for track in self._tracks.values() if track.item.event in self._storms.kinds)
        for seen in sorted(
            (track.recent[-1] for track in tracks if track.recent), key=lambda seen: seen.time
        ):
            for watch in self._storms.watching(seen.event.host, seen.event.event):
                watch.starts.append(seen)

    def file(self, track: Track, event: Event, update: Update) -> bool:
        """Put a start in an incident, and say whether it begins an episode."""
        time, window_s, gap_s = event.time, self._window_s, track.episode_gap_s
        related = track.between(time - gap_s, time + gap_s, 2) if time - track.last <= gap_s else []
        begins_episode = not related
        evidence: list[Evidence] = []
        stormy = begins_episode and event.event in self._storms.kinds
        watches = self._storms.watching(event.host, event.event) if stormy else ()
        raging = [watch for watch in watches if _gather(watch, event, related, evidence)] if stormy else ()
        if track.causes and not related and (cause := likeliest_cause(track, event, window_s)):
            related, evidence = cause[0], [cause[1]]
        if time > self.latest:
            self.latest = time
        elif track.effects and begins_episode:
            for effect, why in early_effects(track, event, window_s):
                related.append(effect)
                evidence.append(why)

        if event.end is None and not event.lasting:
            until = time + window_s
        else:  # Its end says when it is over, so it waits only for what may still follow from it.
            until = max(time + (window_s if track.effects or stormy else gap_s), event.end or time)
        if related:
            seen = self._incidents.join(event, until, related, evidence, update)
        else:
            seen = self._incidents.open(event, until, update)
        track.remember(seen, self.keep_s)
        for watch in watches:
            watch.starts.append(seen)
            if watch in raging:
                watch.gathered = seen
        return begins_episode


def _gather(watch: StormWatch, event: Event, related: list[Seen], evidence: list[Evidence]) -> bool:
    """If the event is part of this storm, add the storm's starts that nothing else explains."""
    companions = watch.companions(event.time)
    for seen in companions:
        if seen is watch.gathered:
            related.append(seen)
        elif seen.is_cause() and seen.incident.resolved_at is None:
            related.append(seen)
            evidence.append(Evidence(seen.event))
    if related:
        evidence.append(Evidence(event))
    return bool(related)
