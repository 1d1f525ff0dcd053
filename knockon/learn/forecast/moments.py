"""The moments at which a forecast is learnt and judged: those at which it would be scored live.

They are each of a host's events, and regular ticks. Where a kind of moment is very many, some are drawn
and weighted to stand for the rest.
"""

import functools
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from knockon.learn.forecast.terms import Term
from knockon.learn.rows import Array
from knockon.scoring.features import ANY_EVENT, Feature
from knockon.scoring.history import HostHistory

TICKS_A_WINDOW = 2
MOST_MOMENTS = np.array([30_000, 300_000, 100_000])
"""Over the fleet: those that the event follows, others near some event, and quiet ones."""

Hosts = dict[str, HostHistory]


class Question(NamedTuple):
    """Will `event` start on the host within so many seconds? Asked from `start` to before `stop`."""

    event: str
    within: float
    start: float
    stop: float

    def answers(self, history: HostHistory, times: Array) -> Array:
        starts = np.append(history.starts(self.event), np.inf)
        return starts[np.searchsorted(starts, times, side="right")] <= times + self.within

    def asked(self, times: Array) -> Array:
        return times[(times >= self.start) & (times < self.stop)]


@dataclass(frozen=True)
class Moments:
    history: HostHistory
    times: Array
    weight: Array
    followed: Array
    is_tick: Array

    def only_followed(self) -> "Moments":
        chosen = self.followed
        return replace(
            self, **{name: getattr(self, name)[chosen] for name in ("times", "weight", "followed", "is_tick")}
        )

    def feature(self, feature: Feature) -> Array:
        return self.history.feature(feature, self.times)

    def values(self, terms: Sequence[Term]) -> Iterator[Array]:
        values = functools.lru_cache(4)(self.feature)  # terms of one feature come together
        return (term.of(values) for term in terms)


def count_moments(hosts: Hosts, question: Question) -> Array:
    counts = np.zeros(len(MOST_MOMENTS))
    for history in hosts.values():
        events, near = _busy_times(history, question)
        followed = question.answers(history, np.concatenate([events, near]))
        counts += followed.sum(), (~followed).sum(), max(len(_ticks(question)) - len(near), 0)
    return counts


def draw_moments(hosts: Hosts, question: Question, counts: Array, seed: int) -> list[Moments]:
    """`counts` is the fleet's sum of `count_moments`. A host's draw is the same in any partition."""
    followed_share, busy_share, quiet_share = np.minimum(MOST_MOMENTS / np.maximum(counts, 1), 1)
    ticks, drawn = _ticks(question), []
    for host, history in hosts.items():
        random = np.random.default_rng([seed, zlib.crc32(host.encode())])
        events, near = _busy_times(history, question)
        quiet = random.choice(len(ticks), random.binomial(len(ticks), quiet_share), replace=False)
        quiet = np.setdiff1d((ticks.start + quiet) * (question.within / TICKS_A_WINDOW), near)
        times = np.concatenate([events, near, quiet])
        followed, place = question.answers(history, times), np.arange(len(times))
        is_quiet = place >= len(events) + len(near)
        share = np.where(is_quiet, quiet_share, np.where(followed, followed_share, busy_share))
        kept = np.flatnonzero(is_quiet | (random.random(len(times)) < share))
        kept = kept[np.argsort(times[kept], kind="stable")]
        drawn.append(Moments(history, times[kept], 1 / share[kept], followed[kept], kept >= len(events)))
    return drawn


def _ticks(question: Question) -> range:
    step = question.within / TICKS_A_WINDOW
    return range(int(np.ceil(question.start / step)), int(np.ceil(question.stop / step)))


def _busy_times(history: HostHistory, question: Question) -> tuple[Array, Array]:
    """The host's events, and the ticks from a window before any of them to two after."""
    step = question.within / TICKS_A_WINDOW
    events = np.unique(history.starts(ANY_EVENT))
    near = np.unique(np.unique(events // step)[:, None] + np.arange(-TICKS_A_WINDOW, 2 * TICKS_A_WINDOW + 1))
    return question.asked(events), question.asked(near * step)
