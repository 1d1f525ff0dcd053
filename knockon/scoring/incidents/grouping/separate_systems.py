"""The alerts are in two systems that no label and no topology has ever tied together."""

from typing import NamedTuple

from knockon.scoring.incidents.grouping.pair import Pair
from knockon.scoring.incidents.systems import Systems

_LOG_ODDS = -8.0


class SeparateSystems(NamedTuple):
    systems: Systems

    def log_odds(self, pair: Pair) -> float:
        if (one := self.systems.of(pair.new.group.system)) is None:
            return 0.0
        return 0.0 if self.systems.of(pair.old.group.system) in (one, None) or pair.explained else _LOG_ODDS

    def sentence(self, pair: Pair) -> str:
        return "They are in separate systems."
