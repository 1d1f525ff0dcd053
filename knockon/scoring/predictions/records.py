"""A rule's live record, and the probability that follows from it.

At any time a rule either holds or has stopped holding. Each outcome is evidence for one or the other, so
a run of misses silences a rule, and a few hits bring it back.

A rule between kinds may also hold better on some hosts than on others. Each host's outcomes tilt its
probability there, as far as such tilts have turned out to foretell anything for this rule.
"""

from datetime import UTC, datetime

from msgspec import Struct
from msgspec.structs import replace

from knockon.core.rules import Rule

_STOPS, _RESUMES = 0.004, 0.001  # the chance of either, from one episode to the next
_LEAST_MISS_CHANCE = 0.1  # so that even a certain rule is not silenced by one or two misses
_LEAST_WEIGHT, _MOST_WEIGHT = 10, 100  # in episodes: how slowly the rate follows the outcomes
_OVERDUE_EPISODES = 8  # a rule whose lifetime ended this many successes before the history did is dormant
_HOST_PRIOR_EPISODES, _HOST_MEMORY = 3, 0.95

MAX_HOSTS_IN_RECORD = 2000
"""Past this, a rule forgets the host that it has not settled a warning on for longest."""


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
    hosts: dict[str, tuple[float, float]] | None = (
        None  # between kinds: fading sums of surprises and episodes
    )
    tilt_found: float = 0.25  # with `tilt_claimed`, a running regression of surprise on tilt
    tilt_claimed: float = 0.5

    def __post_init__(self) -> None:
        self.probability = self.holding * self.rate + (1 - self.holding) * self.chance

    def probability_on(self, host: str) -> float:
        if not self.hosts or host not in self.hosts:
            return self.probability
        surprise, episodes = self.hosts[host]
        trust = min(max(self.tilt_found / self.tilt_claimed, 0), 1)
        return min(max(self.probability + trust * surprise / (episodes + _HOST_PRIOR_EPISODES), 0), 0.99)

    def observe_on(self, host: str, followed: bool) -> None:
        hosts = self.hosts = self.hosts or {}
        surprise, episodes = hosts.pop(host, (0, 0))
        tilt, news = surprise / (episodes + _HOST_PRIOR_EPISODES), followed - self.probability
        self.tilt_found += tilt * news
        self.tilt_claimed += tilt * tilt
        hosts[host] = surprise * _HOST_MEMORY + news, episodes * _HOST_MEMORY + 1
        if len(hosts) > MAX_HOSTS_IN_RECORD:
            del hosts[next(iter(hosts))]

    def observe(self, followed: bool) -> None:
        rate, holding = self.rate, self.holding
        chance = self.chance  # Floats throughout: Python's arithmetic is far slower on mixed types.
        if followed:
            if_holding, if_stopped = holding * (rate if rate > chance else chance), (1.0 - holding) * chance
        else:
            if_holding = holding * (1.0 - rate if rate < 1.0 - _LEAST_MISS_CHANCE else _LEAST_MISS_CHANCE)
            if_stopped = (1.0 - holding) * (1.0 - chance)
        holding = if_holding / (if_holding + if_stopped)
        if self.weight < _MOST_WEIGHT:
            self.weight += holding
        self.rate = rate = rate + ((1.0 if followed else 0.0) - rate) * holding / self.weight
        self.holding = holding = holding * (1.0 - _STOPS) + (1.0 - holding) * _RESUMES
        self.probability = holding * rate + (1.0 - holding) * chance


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
    return rule.episodes or round(rule.count / max(rule.confidence, 1e-6))


def epoch_seconds(moment: datetime) -> float:
    """A time in a rules file is in UTC unless it says otherwise."""
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def record_for(rule: Rule, prior: float, history_end: float, old: Record | None) -> Record:
    """The record of a rule that is put to work, carrying on from its old one if it had one."""
    if old and old.prior == prior:
        return old
    weight = min(max(episodes_of(rule), _LEAST_WEIGHT), _MOST_WEIGHT)
    chance = min(max(prior / (rule.lift or 100), 0.005), 0.1)
    if old is None:
        holding = _RESUMES if _has_ended(rule, history_end) else 1
        return Record(prior, prior, weight, chance, holding, hosts=None if rule.antecedent[0].host else {})
    record = replace(old, prior=prior, rate=prior, weight=weight, chance=chance)
    record.__post_init__()
    return record


def _has_ended(rule: Rule, history_end: float) -> bool:
    if not rule.lifetime:
        return False
    first, last = epoch_seconds(rule.lifetime.first), epoch_seconds(rule.lifetime.last)
    since = (history_end - last) / max(last - first, 1)
    # Real alarms come in spells, so a short pause says little however many episodes it might have held.
    return since > 0.2 and since * rule.count > _OVERDUE_EPISODES
