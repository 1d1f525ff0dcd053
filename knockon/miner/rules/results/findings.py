"""What the workers hand back, and a fitted cause put into an operator's terms."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from knockon.core.events import Item, Severity
from knockon.core.rules import Example, Flapping, Lag, LagHistogram, Lifetime, Rule, Schedule
from knockon.engine.arrays import Integers
from knockon.miner.rules.background.bursts import Intervals
from knockon.miner.rules.background.timeline import Timeline
from knockon.miner.rules.fit.direct_causes import Cause
from knockon.miner.rules.parameters import SECOND, Times, moment

EXAMPLES = 3


class Finding(NamedTuple):
    rule: Rule
    evidence: float  # nats, less the price of the curve's shape
    by_the_clock: bool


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

    def add_flapping(self, item: Item, gap: int) -> None:
        self.flapping.append(Flapping(host=item.host, event=item.event, episode_gap_s=gap / SECOND))

    def add(self, other: "Findings") -> "Findings":
        self.rules += other.rules
        self.schedules += other.schedules
        self.storm_members += other.storm_members
        self.flapping += other.flapping
        return self


class Outcomes(NamedTuple):
    """What came of each of an antecedent's episodes."""

    times: Times
    lags: Integers  # of the consequent, or -1
    chance: float  # that it would have come anyway
    host_at: Callable[[int], str]


def describe(
    items: Sequence[Item],
    severity: Severity,
    causes: Sequence[Cause],
    outcomes: Outcomes,
    timeline: Timeline,
) -> Finding | None:
    """The consequent is the last item. None if too few episodes were followed."""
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
    rule = Rule(
        antecedent=tuple(antecedent),
        consequent=consequent,
        count=len(hits),
        episodes=episodes,
        confidence=round(len(hits) / episodes, 4),
        probability=round(
            float((np.count_nonzero(followed & latest) + 0.5) / (np.count_nonzero(latest) + 1)), 4
        ),
        lift=round(len(hits) / episodes / outcomes.chance, 2),
        lag_s=_usual_lag(causes),
        lifetime=Lifetime(moment(first), moment(last + int(outcomes.lags[hits[-1]]))),
        lag_histogram=_histogram(outcomes.lags[hits], timeline.parameters.window),
        severity=severity,
        examples=tuple(
            Example(moment(int(clock[hit])), outcomes.host_at(hit), int(outcomes.lags[hit]) / SECOND)
            for hit in hits[-EXAMPLES:].tolist()
        ),
    )
    evidence = sum(cause.share.surplus for cause in causes) + timeline.price
    return Finding(rule, evidence, causes[0].by_the_clock)


def held_between(causes: Sequence[Cause], timeline: Timeline) -> tuple[int, int]:
    always = timeline.activity.first, timeline.activity.last
    begins, ends = zip(*(cause.curve.lifetime or always for cause in causes), strict=True)
    return min(begins), max(ends)


def chance_of_following(episodes: int, timeline: Timeline, hosts: float = 1) -> float:
    return -math.expm1(-hosts * episodes * timeline.parameters.window / timeline.duration)


def _usual_lag(causes: Sequence[Cause]) -> Lag:
    """A pair counts for as much as the fit puts down to the cause, so coincidences don't stretch the lag."""
    lags = np.concatenate([cause.curve.steps.lags for cause in causes])
    weights = np.concatenate([curve.steps.spread(share.weights) for curve, share, _ in causes])
    order = np.argsort(lags, kind="stable")
    below = np.cumsum(weights[order])
    return Lag(
        *(lags[order[np.searchsorted(below, below[-1] * np.array([0.1, 0.5, 0.9]))]] / SECOND).tolist()
    )


def _histogram(lags: Integers, window: int) -> LagHistogram:
    edges = [0, *(SECOND << power for power in range(((window - 1) // SECOND).bit_length())), window]
    counts = np.bincount(np.searchsorted(edges[1:-1], lags, "right"), minlength=len(edges) - 1)
    return LagHistogram([edge / SECOND for edge in edges], counts.tolist())
