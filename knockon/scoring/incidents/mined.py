"""Sets of alerts that the miner found to go together: its storms, and all that follows from one cause."""

from collections import defaultdict
from collections.abc import Iterator

from msgspec.structs import replace

from knockon.core.events import Event, Item
from knockon.core.rules import RuleSet
from knockon.scoring.incidents.rates import Level


class MinedSets:
    def __init__(self, mined: RuleSet) -> None:
        self.kinds: dict[str, dict[str | None, list[tuple[Item, Level, str]]]] = {}  # then by host
        for storm in mined.storms:
            name = min(map(str, storm.items), default="")
            for item in storm.items:
                self._add(item, "storm", name)
        for cause, item in _effects(mined):
            self._add(item, "cause", str(cause))

    def of(self, event: Event) -> list[tuple[Level, str]]:
        """The level and the name of each set that an event of one of `kinds` is in."""
        by_host = self.kinds[event.event]
        if event.host not in by_host and None not in by_host:
            return []
        named = (*by_host.get(event.host, ()), *by_host.get(None, ()))
        return [(level, name) for item, level, name in named if item.labels.items() <= event.labels.items()]

    def _add(self, item: Item, level: Level, name: str) -> None:
        self.kinds.setdefault(item.event, {}).setdefault(item.host, []).append((item, level, name))


def _effects(mined: RuleSet) -> Iterator[tuple[Item, Item]]:
    """Each cause that reaches labelled things, with itself, its effects and what follows those in turn.

    Its effects may fire long before it does, and must not each page meanwhile.
    """
    simple = [rule for rule in mined.rules if len(rule.antecedent) == 1]
    follows = defaultdict(list)
    for rule in simple:
        if rule.shared and rule.antecedent[0] == Item(event=rule.antecedent[0].event):
            follows[rule.antecedent[0].event].append(rule)
    for rule in simple:
        [cause], effect = rule.antecedent, rule.consequent
        if effect.labels and not rule.shared:
            yield from ((cause, cause), (cause, effect))
            for further in follows[effect.event]:
                if effect.labels.keys() <= set(further.shared):
                    yield cause, replace(effect, event=further.consequent.event)
