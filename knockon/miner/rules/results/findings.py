"""What the workers hand back, and a fitted cause put into an operator's terms."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from knockon.core.events import Item
from knockon.core.rules import Example, Flapping, Lag, LagHistogram, Lifetime, Rule, Schedule
from knockon.engine.arrays import Floats, Integers
from knockon.miner.rules.background.bursts import Intervals
from knockon.miner.rules.background.timeline import Timeline
from knockon.miner.rules.fit.direct_causes import Cause
from knockon.miner.rules.parameters import SECOND, Times, moment
from knockon.miner.rules.summarise.catalog import Catalog

EXAMPLES = 3


class SeriesRule(NamedTuple):
    """A rule between single series, in codes."""

    codes: tuple[int, ...]  # the effect's is the last
    reach: int  # how long before the effect its causes come, at most
    confidence: float


class Finding(NamedTuple):
    """A rule that has yet to pass the ranking."""

    rule: Rule
    evidence: float  # nats, less the price of the curve's shape
    tried: int  # how many rules of its shape there could have been
    by_the_clock: bool
    series_rule: SeriesRule | None = None


class StormMember(NamedTuple):
    code: int
    times: Times  # its first start in each outbreak that it joined
    outbreaks: Intervals  # those same outbreaks


@dataclass
class Findings:
    rules: list[Finding] = field(default_factory=list)
    schedules: list[Schedule] = field(default_factory=list)
    storm_members: list[StormMember] = field(default_factory=list)
    flapping: list[Flapping] = field(default_factory=list)
    scheduled: list[int] = field(default_factory=list)  # the codes of the series that have schedules
    replaced: list[SeriesRule] = field(default_factory=list)  # by rules at a wider level

    def add_flapping(self, item: Item, gap: int) -> None:
        self.flapping.append(
            Flapping(host=item.host, event=item.event, labels=item.labels, episode_gap_s=gap / SECOND)
        )

    def add(self, other: "Findings") -> "Findings":
        for name, found in vars(other).items():
            getattr(self, name).extend(found)
        return self


class Outcomes(NamedTuple):
    """What came of each of an antecedent's episodes."""

    times: Times
    lags: Integers  # of the consequent, or -1
    rate: float  # at which it would have come anyway, each millisecond
    hosts_at: Callable[[int], tuple[str, str | None]]  # an episode's host, and the neighbour that followed


def describe(
    items: Sequence[Item],
    effects: Integers,
    causes: Sequence[Cause],
    outcomes: Outcomes,
    catalog: Catalog,
    timeline: Timeline,
) -> Finding | None:
    """The last item is the consequent, and `effects` its series. None if too few episodes were followed."""
    clock, followed = timeline.clock(outcomes.times), outcomes.lags >= 0
    begins, ends = held_between(causes, timeline)
    holding = (begins <= clock) & (clock <= ends)
    hits = np.flatnonzero(followed & holding)
    if len(hits) < timeline.parameters.min_count:
        return None
    hits = hits[np.argsort(clock[hits], kind="stable")]
    first, last = clock[hits[[0, -1]]].tolist()
    episodes = int(np.count_nonzero((first <= clock) & (clock <= last)))
    # A rule that has stopped holding promises only what has happened since.
    latest = (
        clock > ends
        if np.count_nonzero(clock > ends) >= 2 * timeline.parameters.min_count
        else clock >= begins
    )
    *antecedent, consequent = items
    lags, weights, window = *_lags_caused(causes), timeline.parameters.window
    rule = Rule(
        antecedent=tuple(antecedent),
        consequent=consequent,
        count=len(hits),
        episodes=episodes,
        confidence=round(len(hits) / episodes, 4),
        probability=round(
            float((np.count_nonzero(followed & latest) + 0.5) / (np.count_nonzero(latest) + 1)), 4
        ),
        lift=round(len(hits) / episodes / -math.expm1(-outcomes.rate * window), 2),
        lag_s=Lag(*(lags[weights.cumsum().searchsorted([0.1, 0.5, 0.9])] / SECOND).tolist()),
        hold_s=catalog.hold_s(effects),
        lifetime=Lifetime(moment(first), moment(last + int(outcomes.lags[hits[-1]]))),
        lag_histogram=_histogram(lags, weights * len(hits), window),
        severity=catalog.severity(effects),
        examples=tuple(
            _example(int(clock[hit]), int(outcomes.lags[hit]), *outcomes.hosts_at(hit))
            for hit in hits[-EXAMPLES:].tolist()
        ),
    )
    evidence = sum(cause.share.surplus for cause in causes) + timeline.price
    return Finding(rule, evidence, timeline.pairs, causes[0].by_the_clock)


def held_between(causes: Sequence[Cause], timeline: Timeline) -> tuple[int, int]:
    """From when to when any of these curves held."""
    always = timeline.activity.first, timeline.activity.last
    begins, ends = zip(*(cause.curve.lifetime or always for cause in causes), strict=True)
    return min(begins), max(ends)


def _example(time: int, lag: int, host: str, neighbour: str | None) -> Example:
    return Example(moment(time), host, lag / SECOND, neighbour)


def _lags_caused(causes: Sequence[Cause]) -> tuple[Integers, Floats]:
    """The lags in order, each with the share that the fit puts down to it: coincidences count for little."""
    lags = np.concatenate([cause.curve.steps.lags for cause in causes])
    weights = np.concatenate([curve.steps.spread(share.weights) for curve, share, _ in causes])
    order = np.argsort(lags, kind="stable")
    return lags[order], weights[order] / weights.sum()


def _histogram(lags: Integers, weights: Floats, window: int) -> LagHistogram:
    edges = [0, *(SECOND << power for power in range(((window - 1) // SECOND).bit_length())), window]
    counts = np.bincount(np.searchsorted(edges[1:-1], lags, "right"), weights, len(edges) - 1)
    whole = np.diff(counts.cumsum().round().astype(np.int64), prepend=0)
    return LagHistogram([edge / SECOND for edge in edges], whole.tolist())
