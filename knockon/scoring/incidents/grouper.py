"""Putting each new alert with the incidents that likely share its fault."""

from collections.abc import Iterable, Sequence
from heapq import nlargest
from operator import attrgetter, itemgetter

from knockon.core.alerts import Evidence
from knockon.scoring.incidents.grouping import (
    closeness,
    company,
    estates,
    lull,
    repeats,
    rules,
    same_kind,
    size,
    still_firing,
)
from knockon.scoring.incidents.grouping.closeness import REACH_S
from knockon.scoring.incidents.grouping.corrections import Corrections
from knockon.scoring.incidents.grouping.hidden_pages import HiddenPages
from knockon.scoring.incidents.grouping.paged_together import PagedTogether
from knockon.scoring.incidents.grouping.pair import GroupingEvidence, Pair
from knockon.scoring.incidents.grouping.seen_together import SeenTogether
from knockon.scoring.incidents.grouping.separate_systems import SeparateSystems
from knockon.scoring.incidents.groups import Group, Member, Thing
from knockon.scoring.incidents.lifecycle import Incidents
from knockon.scoring.incidents.neighbours import find_close, note_presence
from knockon.scoring.predictions.links import RuleLink

MOST_EXPLAINED = 200
"""Past this many events, an incident keeps no sentences on why each joined."""

_MOST_SCORED = 8  # of the incidents that are merely close


class AlertGrouper:
    def __init__(self, incidents: Incidents) -> None:
        self.corrections, self.seen_together, self.hidden_pages = Corrections(), SeenTogether(), HiddenPages()
        self.paged_together = PagedTogether()
        self.explains = True  # whether to keep sentences
        self._incidents = incidents
        self._evidence: Sequence[GroupingEvidence] = (
            closeness,
            company,
            size,
            same_kind,
            lull,
            rules,
            repeats,
            estates,
            SeparateSystems(incidents.locations.systems),
            self.hidden_pages,
            self.seen_together,
            self.paged_together,
            self.corrections,
        )
        self._scorers = [each.log_odds for each in self._evidence]
        # A third of alerts may be repeats, and nothing else bears on one.
        self._of_a_repeat = [size.log_odds, rules.log_odds, repeats.log_odds, self.hidden_pages.log_odds]

    def assign(self, new: Member, links: Sequence[RuleLink], now: float) -> None:
        """Merge a new alert's own incident with each for which the evidence adds up, the likeliest first."""
        event = new.event
        pairs: dict[Group, Pair] = {}
        telling: Sequence[Thing] = ()
        if links:
            links = self._best(new, links)
        if repeat := self._find_repeat(new, links):
            # What repeats is always near something, and would chain one fault to the next.
            group = repeat.old.group
            pairs[group] = repeat
            if len(group.hosts) > 1 and not group.incident.flapping and event.severity != "info":
                telling = find_close(new, pairs, None)  # It is in a storm.
                pairs[group] = repeat
            if links and not (event.lasting or event.end):
                links = [link for link in links if link.effect is not event]
        elif event.severity != "info":  # Those are a fleet's ordinary work, so only a rule joins one.
            # Rules on labelled alerts also fire in faults that they never saw, so those keep their company.
            counts = event.labels or not links
            telling = find_close(new, pairs, self._incidents.locations.company if counts else None)
            if event.severity == "critical":
                self._find_usual(new, pairs)
                if not pairs:
                    still_firing.find_forewarning(new, pairs)
            elif new.location.service:
                still_firing.find_outage(new, pairs)
        if self.corrections.together:
            self._find_corrected(new, pairs)
        if links:
            self._find_linked(new, links, pairs)
        if pairs:
            self._join_the_likely(list(pairs.values()), now)
        for link in links:
            self._incidents.note_link(link)
        if telling:
            note_presence(new, telling)

    def _join_the_likely(self, pairs: list[Pair], now: float) -> None:
        if len(pairs) > _MOST_SCORED:  # The rest have their turn with the next alerts.
            sure = [pair for pair in pairs if pair.thing is None or pair.link]
            close = (pair for pair in reversed(pairs) if pair.thing and not pair.link)
            pairs = [*sure, *nlargest(_MOST_SCORED, close, key=lambda pair: pair.closeness * pair.company)]
        scored, joined = [], False
        for pair in pairs:
            scored.append((self._log_odds(pair), pair))
        if len(scored) > 1:
            scored.sort(key=itemgetter(0), reverse=True)
        for odds, pair in scored:
            if joined:  # The new alert's side is now another, and must be judged again.
                odds = self._log_odds(pair)
            if odds > 0.0 and self._incidents.can_merge(pair.new.group, pair.old.group):
                self._join(pair, now)
                joined = True
        for pair in pairs:
            if not pair.repeat:
                self.seen_together.learn(pair)

    def _log_odds(self, pair: Pair) -> float:
        total = 0.0
        for score in self._of_a_repeat if pair.repeat else self._scorers:
            total += score(pair)
        return total

    def _join(self, pair: Pair, now: float) -> None:
        one, other = pair.new.group, pair.old.group
        # A rule is recorded with its events, and a repeat needs no word.
        needs_words = self.explains and not (pair.repeat or pair.link)
        why = (
            self._why(pair) if needs_words and len(one.members) + len(other.members) <= MOST_EXPLAINED else ()
        )
        group = self._incidents.merge(one, other, now)
        # That one alert of a service follows another says nothing of why the service failed.
        is_across = pair.new.location.subject != pair.old.location.subject
        group.explained = one.explained or other.explained or (is_across and pair.explained)
        if why:
            group.incident.evidence = group.incident.evidence or []
            group.incident.evidence.append(Evidence(pair.new.event, why=why))

    def _why(self, pair: Pair) -> tuple[str, ...]:
        """The sentences of the weightiest evidence."""
        scored = sorted([(each.log_odds(pair), each) for each in self._evidence], key=itemgetter(0))[::-1]
        return tuple([each.sentence(pair) for odds, each in scored if odds > 0.5 or each is scored[0][1]])

    def _find_usual(self, new: Member, pairs: dict[Group, Pair]) -> None:
        for old in self.paged_together.learn(new, self._incidents.locations.things["kind"]):
            if old.group.incident.resolved_at is None:
                pairs.setdefault(old.group, Pair(new, old, 0.0)).usual = True

    def _find_corrected(self, new: Member, pairs: dict[Group, Pair]) -> None:
        for name in self.corrections.partners(new):
            thing = self._incidents.locations.things["place"].get(name)
            for each in thing.recent if thing else ():
                old = each.member
                if old.group.incident.resolved_at is None and abs(old.onset - new.onset) <= REACH_S:
                    pairs.setdefault(old.group, Pair(new, old, 0.0)).old = old

    def _find_repeat(self, new: Member, links: Sequence[RuleLink]) -> Pair | None:
        latest, event = self._incidents.latest, new.event
        old = latest.get(new.fingerprint)
        if old is None or new.onset >= old.onset:
            latest[new.fingerprint] = new
        if old is None or not repeats.is_repeat(new, old, self._incidents.locations.episode_gap_s):
            return None
        # An event with no end is a fresh effect or a repeat: taking it for both would join two faults.
        for link in () if event.lasting or event.end else links:
            if link.effect is event and link.log_odds > repeats.AGAINST_A_CAUSE:
                return None
        return Pair(new, old, 0.0, repeat=True) if self._incidents.take_repeat(old, new) else None

    def _best(self, new: Member, links: Iterable[RuleLink]) -> list[RuleLink]:
        """Each effect has one cause: the one that explains it best, or that explained it first."""
        best: dict[Member, RuleLink] = {}
        for link in sorted(links, key=attrgetter("log_odds")):
            effect = new if link.effect is new.event else self._incidents.find(link.effect)
            if effect and not effect.explained:
                best[effect] = link
        return list(best.values())

    def _find_linked(self, new: Member, links: Iterable[RuleLink], pairs: dict[Group, Pair]) -> None:
        for link in links:
            for event in link.causes if link.effect is new.event else (link.effect, *link.causes):
                old = self._incidents.find(event)
                if old and old is not new and old.group.incident.resolved_at is None:
                    pair = pairs.setdefault(old.group, Pair(new, old, 0.0))
                    if pair.link is None or link.log_odds > pair.link.log_odds:
                        pair.link = link
