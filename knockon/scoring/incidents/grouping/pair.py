"""What every kind of grouping evidence is shown, and what it answers."""

from typing import Protocol

from msgspec import Struct

from knockon.scoring.incidents.groups import Member, Thing
from knockon.scoring.predictions.links import RuleLink


class Pair(Struct, gc=False):
    """A new alert, and the alert of another incident that is closest to it."""

    new: Member
    old: Member
    closeness: float  # how many times better than chance their onsets are explained by one fault
    thing: Thing | None = None  # what they have in common, that gives that closeness
    only_timing: bool = False  # whether that is something wide, such as a namespace or the fleet
    company: float = 1.0  # how much more often than most alerts the lonelier of the two has company there
    link: RuleLink | None = None
    repeat: bool = False  # whether the new alert is one of the other incident's, come again
    usual: bool = False  # whether both are critical, and of kinds that usually begin together

    @property
    def same_place(self) -> bool:
        return self.thing is not None and self.thing.level == "place"

    @property
    def both_page(self) -> bool:
        return self.new.group.incident.severity == self.old.group.incident.severity == "critical"

    @property
    def explained(self) -> bool:
        """Whether more than coincidence joins them: what was mined, or the topology."""
        if self.link is not None:
            return True
        if self.thing is None:
            return False
        level, name = self.thing.level, self.thing.name
        return self.thing.prior.is_mined or (
            level == "dependency" and (name in self.new.location.names or name in self.old.location.names)
        )


class GroupingEvidence(Protocol):
    def log_odds(self, pair: Pair) -> float:
        """For the two being one fault, and so their incidents one; 0 if this kind has nothing to say."""

    def sentence(self, pair: Pair) -> str:
        """Why, where the log odds are not 0."""
