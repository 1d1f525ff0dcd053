"""What the scorer remembers of each item, with the rules that touch it already looked up."""

import math
from bisect import bisect_left, bisect_right, insort
from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass
from operator import attrgetter

from msgspec import Struct

from knockon.core.alerts import Prediction
from knockon.core.events import Item
from knockon.scoring.incidents.seen import Seen
from knockon.scoring.incidents.storms import StormWatch
from knockon.scoring.predictions.rulebook import Key, LiveRule, Rulebook

_LEAST_SWEEP = 200_000  # tracks: fewer are not worth a sweep
_LEAST_WATCHED = 0.1  # a rule less likely than this groups events, but is not followed up

_time = attrgetter("time")


class Expectation(Struct, gc=False):
    """A warning, or what would be one if its rule were trusted more: both feed the rule's record."""

    warning: Prediction
    record_key: str
    told: bool


@dataclass(slots=True, eq=False)
class Link:
    """A rule as it applies to particular hosts, from one item of its antecedent."""

    rule: LiveRule
    source: "Track"
    partners: tuple["Track", ...]  # the rest of a conjunction
    target: "Track"


@dataclass(slots=True, eq=False)
class Track:
    item: Item
    recent: list[Seen]  # in time order
    last: float = -math.inf  # its latest start
    lasting: Seen | None = None  # the latest start that has an end, or will have
    expected: list[Expectation] | None = None
    linked: bool = False
    episode_gap_s: float = 0
    causes: tuple[Link, ...] = ()
    effects: tuple[Link, ...] = ()
    forecasts: tuple[Link, ...] = ()  # the effects that are likely enough to be followed up
    storms: tuple[StormWatch, ...] = ()

    def between(self, first: float, last: float, most: int) -> list[Seen]:
        """The latest starts from `first` to `last`, both included."""
        recent = self.recent
        if self.last <= last and (not recent or recent[0].time >= first):
            return recent[-most:]
        end = len(recent) if self.last <= last else bisect_right(recent, last, key=_time)
        return recent[bisect_left(recent, first, end - most if end > most else 0, end, key=_time) : end]

    def at(self, time: float) -> Seen | None:
        return next(iter(self.between(time, time, 1)), None)


class Tracks:
    def __init__(self) -> None:
        self.by_kind: defaultdict[str, dict[str, Track]] = defaultdict(dict)  # then by host
        self._holding: deque[tuple[float, Track]] = deque()  # those with recent starts, and since when
        self._count = 0
        self._sweep_at = _LEAST_SWEEP

    def __iter__(self) -> Iterator[Track]:
        return (track for by_host in self.by_kind.values() for track in by_host.values())

    def of(self, host: str, event: str) -> Track:
        """Made when it is first asked for."""
        if (track := self.by_kind[event].get(host)) is None:
            track = self.by_kind[event][host] = Track(Item(host=host, event=event), [])
            self._count += 1
        return track

    def linked(self, host: str, event: str, rules: Rulebook) -> Track:
        track = self.of(host, event)
        track.linked = True
        track.episode_gap_s = rules.episode_gap_s(host, event)
        if rules.names(host, event):
            track.causes = tuple(
                self._link(rule, source, sources, track)
                for rule, sources in rules.leading_to(host, event, self.by_kind)
                for source in sources
            )
            track.effects = tuple(
                self._link(rule, (host, event), sources, self.of(*target))
                for rule, sources, target in rules.led_by(host, event)
            )
            for link in track.effects:
                if link.rule.kind_from_any_host() and link.target is not track:
                    link.target.linked = False  # It may not know of this host yet.
            track.forecasts = tuple(
                link for link in track.effects if link.rule.record.prior >= _LEAST_WATCHED
            )
            track.storms = tuple(rules.storms_of(host, event))
        return track

    def _link(self, rule: LiveRule, source: Key, antecedent: list[Key], target: Track) -> Link:
        partners = [self.of(*key) for key in antecedent if key != source]
        return Link(rule, self.of(*source), tuple(partners), target)

    def remember(self, track: Track, seen: Seen) -> None:
        time, recent, event = seen.time, track.recent, seen.event
        if not recent:
            self._holding.append((time, track))
        if time >= track.last:
            track.last = time
            recent.append(seen)
            if event.lasting or event.end is not None:
                track.lasting = seen
        else:
            insort(recent, seen, key=_time)

    def forget(self, before: float, now: float) -> None:
        """Let go of old starts soon: freeing them while they are still in the cache is far quicker."""
        holding = self._holding
        while holding and holding[0][0] < before:
            _, track = holding.popleft()
            if track.last < before:
                track.recent.clear()
            else:
                del track.recent[: bisect_left(track.recent, before, key=_time)]
                holding.append((now, track))
        if self._count >= self._sweep_at:
            self._sweep()

    def unlink(self) -> None:
        for track in self:
            track.linked = False
            track.causes = track.effects = track.forecasts = track.storms = ()

    def _sweep(self) -> None:
        """Forget idle items once there are many, so that hosts which come and go leave nothing behind."""
        self.unlink()
        for kind, by_host in list(self.by_kind.items()):
            kept = {host: track for host, track in by_host.items() if track.recent or track.expected}
            self._count -= len(by_host) - len(kept)
            if kept:
                self.by_kind[kind] = kept
            else:
                del self.by_kind[kind]
        self._sweep_at = _LEAST_SWEEP + 4 * self._count
