"""The rules in force, found by the items that they name."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TypeVar

from knockon.core.alerts import rule_id
from knockon.core.events import Item, Severity
from knockon.core.rules import Lag, Rule, RuleSet
from knockon.scoring.incidents.storms import StormWatch
from knockon.scoring.predictions.records import Record, RuleRecord, epoch_seconds, record_for

Key = tuple[str, str]
"""An item's host and event kind."""

T = TypeVar("T")
_Index = dict[tuple[str | None, str], list[T]]

_P90_IN_SIGMAS = 1.2816
_LEAST_SIGMA = 0.25
_OUTLIERS = 0.03  # the share of lags taken to fall anywhere in the window


class LagCurve:
    """A log-normal density through a rule's three quantiles, with a width of its own on each side."""

    __slots__ = ("_early", "_floor", "_late", "_middle", "_scale")

    def __init__(self, lag: Lag | None, window_s: float) -> None:
        share = 1 - _OUTLIERS if lag else 0.0
        self._floor = (1 - share) / window_s
        self._scale = share / math.sqrt(math.tau)
        low, self._middle, high = map(math.log1p, (lag.p10, lag.p50, lag.p90) if lag else (0, 0, 0))
        self._early = max((self._middle - low) / _P90_IN_SIGMAS, _LEAST_SIGMA)
        self._late = max((high - self._middle) / _P90_IN_SIGMAS, _LEAST_SIGMA)

    def density(self, lag_s: float) -> float:
        offset = math.log1p(lag_s) - self._middle
        sigma = self._early if offset < 0.0 else self._late
        sigmas = offset / sigma
        return self._floor + self._scale * math.exp(-0.5 * sigmas * sigmas) / (sigma * (lag_s + 1.0))


@dataclass(slots=True)
class LiveRule:
    """A rule at work. One between kinds is at work twice: for the same host, and for its neighbours."""

    id: str
    rule: Rule
    to_neighbours: bool
    record_key: str
    record: Record
    lags: LagCurve
    background: float  # the consequent's starts a second by chance alone; 0 where the rule does not say
    # Copied from the rule: with thousands of rules, each object on the way is a cache miss.
    confidence: float = field(init=False)
    usual_lag_s: float | None = field(init=False)
    severity: Severity | None = field(init=False)

    def __post_init__(self) -> None:
        self.confidence, self.severity = self.rule.confidence, self.rule.severity
        self.usual_lag_s = self.rule.lag_s.p50 if self.rule.lag_s else None

    def kind_from_any_host(self) -> str | None:
        """An antecedent's kind that has no host, where the consequent has one."""
        if self.rule.consequent.host is None:
            return None
        return next((item.event for item in self.rule.antecedent if item.host is None), None)

    def rate_at(self, lag_s: float) -> float:
        """The consequent's starts a second that the rule brings at this lag."""
        return self.record.holding * self.record.rate * self.lags.density(lag_s)


class Rulebook:
    def __init__(
        self, mined: RuleSet, written: Iterable[Rule], muted: Collection[str], records: dict[str, Record]
    ) -> None:
        self.mined, self.written = mined, list(written)
        self.window_s = float(mined.window_s)
        self._episode_gap_s = mined.episode_gap_s
        self._flapping = {(item.host, item.event): item.episode_gap_s for item in mined.flapping}
        self.rules = {rule_id(rule): rule for rule in (*mined.rules, *self.written)}
        self.muted = frozenset(muted)
        self.records: dict[str, Record] = {}
        self._neighbours: defaultdict[str, list[str]] = defaultdict(list)
        for one, other in {tuple(sorted(pair)) for pair in mined.topology if pair[0] != pair[1]}:
            self._neighbours[one].append(other)
            self._neighbours[other].append(one)
        self._mean_degree = sum(map(len, self._neighbours.values())) / (len(self._neighbours) or 1)
        spans = [mined.history] if mined.history else [rule.lifetime for rule in mined.rules]
        self._history_end = max((epoch_seconds(span.last) for span in spans if span), default=-math.inf)
        self._by_antecedent: _Index[LiveRule] = defaultdict(list)
        self._by_consequent: _Index[LiveRule] = defaultdict(list)
        self._storms: _Index[StormWatch] = defaultdict(list)
        for storm in mined.storms:
            watch = StormWatch(storm, self.window_s)
            for item in set(storm.items):
                self._storms[item.host, item.event].append(watch)
        for name, rule in self.rules.items():
            for live in self._put_to_work(name, rule, records):
                self.records[live.record_key] = live.record
                if name not in self.muted:
                    self._index(live)
        self._named = {*self._by_antecedent, *self._by_consequent, *self._storms}

    def record(self, name: str) -> RuleRecord:
        records = [self.records[name], *filter(None, [self.records.get(_record_key(name, True))])]
        came_true = sum(record.came_true for record in records)
        likeliest = max(records, key=lambda record: record.prior)
        return RuleRecord(
            warnings=sum(record.warnings for record in records),
            came_true=came_true,
            missed=sum(record.missed for record in records),
            mean_lead_s=sum(record.lead_s for record in records) / came_true if came_true else None,
            probability=likeliest.probability,
            holding=likeliest.holding >= 0.5,
            muted=name in self.muted,
        )

    def names(self, host: str, event: str) -> bool:
        return (host, event) in self._named or (None, event) in self._named

    def storms_of(self, host: str, event: str) -> list[StormWatch]:
        return _listed(self._storms, host, event)

    def episode_gap_s(self, host: str, event: str) -> float:
        own = self._flapping.get((host, event)) or self._flapping.get((None, event))
        return float(min(own or self._episode_gap_s, self.window_s))

    def led_by(self, host: str, event: str) -> Iterator[tuple[LiveRule, list[Key], Key]]:
        """Each rule that this item helps to set off, with its whole antecedent and its consequent."""
        for live in _listed(self._by_antecedent, host, event):
            for near in self._hosts_near(host, live):
                yield live, _on(host, live.rule.antecedent), _on(near, [live.rule.consequent])[0]

    def leading_to(
        self, host: str, event: str, hosts_by_kind: Mapping[str, Iterable[str]]
    ) -> Iterator[tuple[LiveRule, list[Key]]]:
        """Each rule that may bring this item, with its antecedent."""
        for live in _listed(self._by_consequent, host, event):
            kind = live.kind_from_any_host()
            for near in list(hosts_by_kind.get(kind, ())) if kind else self._hosts_near(host, live):
                yield live, _on(near, live.rule.antecedent)

    def _hosts_near(self, host: str, live: LiveRule) -> list[str]:
        return sorted(self._neighbours.get(host, ())) if live.to_neighbours else [host]

    def _put_to_work(self, name: str, rule: Rule, records: dict[str, Record]) -> Iterator[LiveRule]:
        if rule.reach and self._neighbours:
            priors = {False: rule.reach.same_host, True: rule.reach.neighbour}
        else:
            priors = {False: rule.confidence if rule.probability is None else rule.probability}
        lags = LagCurve(rule.lag_s, self.window_s)
        # Lift is over the chance that the consequent comes anyway, on any host that the rule reaches.
        hosts = 1 + self._mean_degree * bool(priors.get(True))
        background = rule.confidence / rule.lift / hosts / self.window_s if rule.lift else 0
        for to_neighbours, prior in priors.items():
            if prior or not to_neighbours:
                key = _record_key(name, to_neighbours)
                record = record_for(rule, prior, self._history_end, records.get(key))
                yield LiveRule(name, rule, to_neighbours, key, record, lags, background)

    def _index(self, live: LiveRule) -> None:
        for item in set(live.rule.antecedent):
            self._by_antecedent[item.host, item.event].append(live)
        self._by_consequent[live.rule.consequent.host, live.rule.consequent.event].append(live)


def _record_key(name: str, to_neighbours: bool) -> str:
    return f"{name} neighbours" if to_neighbours else name


def _listed(index: _Index[T], host: str, event: str) -> list[T]:
    return [*index.get((host, event), ()), *index.get((None, event), ())]


def _on(host: str, items: Iterable[Item]) -> list[Key]:
    return [(host if item.host is None else item.host, item.event) for item in items]
