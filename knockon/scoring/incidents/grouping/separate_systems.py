"""Only timing joins the alerts, and they are in two systems that nothing has ever tied together."""

from typing import NamedTuple

from knockon.scoring.incidents.grouping.pair import Pair
from knockon.scoring.incidents.systems import Systems

_LOG_ODDS = -8.0


class SeparateSystems(NamedTuple):
    systems: Systems

    def log_odds(self, pair: Pair) -> float:
        system_of = self.systems.of
        if pair.thing is None or (one := system_of(pair.new.group.system)) is None:
            return 0.0
        if system_of(pair.old.group.system) in (one, None) or pair.explained:
            return 0.0
        # What the systems' own alerts share, such as a kind, may tie them. A stray member of either may not.
        own = all(system_of(each.location.subject) for each in (pair.new, pair.old))
        return 0.0 if own and not pair.only_timing else _LOG_ODDS

    def sentence(self, pair: Pair) -> str:
        return "They are in separate systems."
