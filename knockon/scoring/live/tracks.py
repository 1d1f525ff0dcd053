"""What the scorer remembers of each item, with the rules that touch it already looked up."""

import math
from bisect import bisect_left, bisect_right, insort
from dataclasses import dataclass, field

from msgspec import Struct

from knockon.core.alerts import EarlyWarning, Incident
from knockon.core.events import Event, Item
from knockon.scoring.live.rulebook import Key, LiveRule, Rulebook

_LEAST_SWEEP = 50_000  # tracks: fewer are not worth a sweep
_LEAST_WATCHED = 0.1  # a rule less likely than this groups events, but is not followed up


class Seen(Struct, gc=False):
    """A recent start, and the incident that it is in."""

    time: float
    event: Event
    incident: Incident

    def is_cause(self) -> bool:
        """Whether its incident began with it, so that nothing explains it yet."""
        return self.incident.cause == self.event


class Expectation(Struct, gc=False):
    """A warning, or what would be one if its rule were trusted more: both feed the rule's record."""

    warning: EarlyWarning
    record_key: str
    told: bool


@dataclass(slots=True, eq=False)
class Link:
    """A rule as it applies to particular hosts."""

    rule: LiveRule
    sources: tuple["Track", ...]
    target: "Track"


@dataclass(slots=True, eq=False)
class Track:
    item: Item
    last: float = -math.inf  # its latest start
    recent: list[Seen] = field(default_factory=list)  # in time order
    expected: list[Expectation] = field(default_factory=list)
    linked: bool = False
    episode_gap_s: float = 0
    causes: tuple[Link, ...] = ()
    effects: tuple[Link, ...] = ()
    forecasts: tuple[Link, ...] = ()  # the effects that are likely enough to be followed up

    def between(self, first: float, last: float, most: int) -> list[Seen]:
        """The latest starts from `first` to `last`, both included."""
        recent = self.recent
        end = len(recent) if self.last <= last else bisect_right(recent, last, key=_time)
        return recent[bisect_left(recent, first, max(end - most, 0), end, key=_time) : end]

    def at(self, time: float) -> Seen | None:
        return next(iter(self.between(time, time, 1)), None)

    def remember(self, seen: Seen, keep_s: float) -> None:
        time, recent = seen.time, self.recent
        if time - self.last > keep_s:
            self.recent, self.last = [seen], time
        elif time < self.last:
            insort(recent, seen, key=_time)
        else:
            self.last = time
            recent.append(seen)
            if (
                time - recent[len(recent) // 4].time > keep_s
            ):  # a quarter at a time, as deleting moves the rest
                del recent[: len(recent) // 4 + 1]


class Tracks(dict[Key, Track]):
    """Every item's track, made when it is first asked for."""

    _sweep_at = _LEAST_SWEEP

    def __missing__(self, key: Key) -> Track:
        track = self[key] = Track(Item(host=key[0], event=key[1]))
        return track

    def link(self, key: Key, rules: Rulebook) -> None:
        track = self[key]
        track.causes = tuple(
            Link(rule, tuple(self[source] for source in sources), track)
            for rule, sources in rules.leading_to(*key)
        )
        track.effects = tuple(
            Link(rule, tuple(self[source] for source in sources), self[target])
            for rule, sources, target in rules.led_by(*key)
        )
        track.forecasts = tuple(link for link in track.effects if link.rule.record.prior >= _LEAST_WATCHED)
        track.episode_gap_s = rules.episode_gap_s(*key)
        track.linked = True

    def unlink(self) -> None:
        for track in self.values():
            track.linked, track.causes, track.effects, track.forecasts = False, (), (), ()

    def sweep(self, idle_before: float) -> None:
        """Forget idle items once there are many, so that hosts which come and go leave nothing behind."""
        if len(self) >= self._sweep_at:
            self.unlink()
            for key in [
                key for key, track in self.items() if track.last < idle_before and not track.expected
            ]:
                del self[key]
            self._sweep_at = _LEAST_SWEEP + 4 * len(self)


def _time(seen: Seen) -> float:
    return seen.time
