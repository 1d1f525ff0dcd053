"""The rules in force, each with its record and the patterns that it joins."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

from knockon.core.alerts import rule_id
from knockon.core.events import Item
from knockon.core.rules import Rule, RuleSet
from knockon.scoring.predictions.lags import LagCurve
from knockon.scoring.predictions.patterns import HOST, Pattern, Patterns, Values
from knockon.scoring.predictions.records import Record, RuleRecord, epoch_seconds, record_for

_UNSTATED_LIFT = 100


@dataclass(slots=True, eq=False)
class LiveRule:
    """A rule at work. One that follows a topology is at work twice: for the same host, and for neighbours."""

    id: str
    rule: Rule
    written: bool
    causes: tuple[Pattern["LiveRule"], ...]
    effect: Pattern["LiveRule"]
    neighbours: dict[str, list[Values]] | None
    record_key: str
    record: Record
    lags: LagCurve
    background: float  # the consequent's starts a second by chance alone

    def other_side(self, values: Values) -> Sequence[Values]:
        """The shared values that the rule's other side has, when this side has `values`."""
        return (values,) if self.neighbours is None else self.neighbours.get(values[0], ())

    def times_chance(self, lag_s: float) -> float:
        """How many times more often the rule brings its consequent at this lag than chance does."""
        return self.record.holding * self.record.rate * self.lags.density(lag_s) / self.background


class Rulebook:
    def __init__(
        self,
        mined: RuleSet | None = None,
        written: Iterable[Rule] = (),
        muted: Collection[str] = (),
        records: dict[str, Record] | None = None,
    ) -> None:
        """A rule that has one of `records` carries on with it."""
        self.mined = mined = mined or RuleSet(rules=[])
        self.written = {rule_id(rule): rule for rule in written}
        self.rules = {rule_id(rule): rule for rule in mined.rules} | self.written
        self.muted = frozenset(muted)
        self.window_s = float(mined.window_s)
        self.records: dict[str, Record] = {}
        self.patterns = Patterns[LiveRule]()
        self._flapping = {(item.host, item.event): item.episode_gap_s for item in mined.flapping}
        self._neighbours: defaultdict[str, list[Values]] = defaultdict(list)
        for one, other in sorted({tuple(sorted(pair)) for pair in mined.topology if pair[0] != pair[1]}):
            self._neighbours[one].append((other,))
            self._neighbours[other].append((one,))
        self._mean_degree = sum(map(len, self._neighbours.values())) / (len(self._neighbours) or 1)
        spans = [mined.history] if mined.history else [rule.lifetime for rule in mined.rules]
        self._history_end = max((epoch_seconds(span.last) for span in spans if span), default=-math.inf)
        for name, rule in self.rules.items():
            for live in self._put_to_work(name, rule, records or {}):
                self.records[live.record_key] = live.record
                if name not in self.muted:
                    live.effect.effect_in.append(live)
                    for cause in live.causes:
                        cause.cause_in.append(live)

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

    def _put_to_work(self, name: str, rule: Rule, records: dict[str, Record]) -> Iterator[LiveRule]:
        shared, written = tuple(sorted(set(rule.shared))), name in self.written
        causes = tuple(self._pattern(item, shared, written) for item in dict.fromkeys(rule.antecedent))
        effect = self._pattern(rule.consequent, shared, written)
        if rule.reach and self._neighbours and shared == (HOST,):
            priors = {False: rule.reach.same_host, True: rule.reach.neighbour}
        else:
            priors = {False: rule.confidence if rule.probability is None else rule.probability}
        lags = LagCurve(rule.lag_s, self.window_s)
        # Lift is over the chance that the consequent comes anyway, on any host that the rule reaches.
        hosts = 1 + self._mean_degree * bool(priors.get(True))
        chance = max(rule.confidence / (rule.lift or _UNSTATED_LIFT), 1e-9)
        for to_neighbours, prior in priors.items():
            if prior or not to_neighbours:
                key = _record_key(name, to_neighbours)
                record = record_for(rule, prior, self._history_end, records.get(key))
                neighbours = self._neighbours if to_neighbours else None
                background = chance / hosts / self.window_s
                yield LiveRule(name, rule, written, causes, effect, neighbours, key, record, lags, background)

    def _pattern(self, item: Item, shared: tuple[str, ...], written: bool) -> Pattern[LiveRule]:
        pattern = self.patterns.of(item, shared, written)
        own_gap_s = self._flapping.get((item.host, item.event)) or self._flapping.get((None, item.event))
        pattern.episode_gap_s = float(min(own_gap_s or self.mined.episode_gap_s, self.window_s))
        return pattern


def _record_key(name: str, to_neighbours: bool) -> str:
    return f"{name} neighbours" if to_neighbours else name
