"""People have split such alerts apart, or merged them, before."""

from collections.abc import Iterable

from msgspec import Struct

from knockon.scoring.incidents.grouping.pair import Pair
from knockon.scoring.incidents.groups import Likeness, Member

_LOG_ODDS = 8.0
_MOST_A_SIDE = 50  # of the distinct alerts of one correction
_MOST_ALERTS = 2000


class Corrections(Struct):
    together: dict[Likeness, dict[Likeness, bool]] = {}  # both ways round; the latest word holds

    def learn(self, one: Iterable[Member], other: Iterable[Member], together: bool) -> None:
        ones, others = (
            list(dict.fromkeys(each.likeness for each in side))[:_MOST_A_SIDE] for side in (one, other)
        )
        for side, opposite in ((ones, others), (others, ones)):
            for alert in side:
                known = self.together.pop(alert, {}) | dict.fromkeys(opposite, together)
                known.pop(alert, None)
                self.together[alert] = dict(list(known.items())[-2 * _MOST_A_SIDE :])
        while len(self.together) > _MOST_ALERTS:
            del self.together[next(iter(self.together))]

    def partners(self, member: Member) -> Iterable[str]:
        """The services and hosts whose alerts were merged with such a one."""
        return (name for (name, _), together in self.together.get(member.likeness, {}).items() if together)

    def log_odds(self, pair: Pair) -> float:
        if not self.together:
            return 0.0
        together = self.together.get(pair.new.likeness, {}).get(pair.old.likeness)
        return 0.0 if together is None else _LOG_ODDS if together else -2 * _LOG_ODDS

    def sentence(self, pair: Pair) -> str:
        return f"Someone {'merged' if self.log_odds(pair) > 0 else 'split'} such alerts before."
