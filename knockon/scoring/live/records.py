"""A rule's live record, and the probability that follows from it.

At any time a rule either holds or has stopped holding. Each outcome is evidence for one or the other, so
a run of misses silences a rule, and a few hits bring it back.
"""

from datetime import datetime

from msgspec import Struct

from knockon.core.rules import Rule

_STOPS, _RESUMES = 0.004, 0.001  # the chance of either, from one episode to the next
_LEAST_MISS_CHANCE = 0.1  # so that even a certain rule is not silenced by one or two misses
_LEAST_WEIGHT, _MOST_WEIGHT = 10, 100  # in episodes: how slowly the rate follows the outcomes
_OVERDUE_EPISODES = 8  # a rule whose lifetime ended this many successes before the history did is dormant


class Record(Struct, gc=False):
    prior: float  # the probability that the rule came with
    rate: float  # how often the consequent follows while the rule holds
    weight: float
    chance: float  # how often it follows when the rule does not
    holding: float  # the probability that it holds now
    probability: float = 0
    warnings: int = 0
    came_true: int = 0
    missed: int = 0
    lead_s: float = 0  # summed over those that came true

    def __post_init__(self) -> None:
        self.probability = self.holding * self.rate + (1 - self.holding) * self.chance

    def observe(self, followed: bool) -> None:
        rate, holding = self.rate, self.holding
        if followed:
            if_holding, if_stopped = holding * max(rate, self.chance), (1 - holding) * self.chance
        else:
            if_holding = holding * (1 - rate if rate < 1 - _LEAST_MISS_CHANCE else _LEAST_MISS_CHANCE)
            if_stopped = (1 - holding) * (1 - self.chance)
        holding = if_holding / (if_holding + if_stopped)
        if self.weight < _MOST_WEIGHT:
            self.weight += holding
        self.rate = rate = rate + (followed - rate) * holding / self.weight
        self.holding = holding = holding * (1 - _STOPS) + (1 - holding) * _RESUMES
        self.probability = holding * rate + (1 - holding) * self.chance


class RuleRecord(Struct, frozen=True):
    """How a rule has done since it went live."""

    warnings: int
    came_true: int
    missed: int
    mean_lead_s: float | None
    probability: float  # that its next warning would state
    holding: bool
    muted: bool


def episodes_of(rule: Rule) -> int:
    return rule.episodes or (round(rule.count / rule.confidence) if rule.confidence else 0)


def record_for(rule: Rule, prior: float, history_end: datetime | None, old: Record | None) -> Record:
    """The record of a rule that is put to work, carrying on from its old one if it had one."""
    if old and old.prior == prior:
        return old
    weight = min(max(episodes_of(rule), _LEAST_WEIGHT), _MOST_WEIGHT)
    chance = min(max(prior / (rule.lift or 100), 0.005), 0.1)
    if old is None:
        return Record(prior, prior, weight, chance, _RESUMES if _has_ended(rule, history_end) else 1)
    return Record(
        prior, prior, weight, chance, old.holding, 0, old.warnings, old.came_true, old.missed, old.lead_s
    )


def _has_ended(rule: Rule, history_end: datetime | None) -> bool:
    if not rule.lifetime or not history_end:
        return False
    first, last = rule.lifetime.first.timestamp(), rule.lifetime.last.timestamp()
    since = (history_end.timestamp() - last) / max(last - first, 1)
    # Real alarms come in spells, so a short pause says little however many episodes it might have held.
    return since > 0.2 and since * rule.count > _OVERDUE_EPISODES
