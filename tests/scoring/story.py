"""A scorer with a clock, so that a test reads as a timeline."""

from knockon.core.events import Event, Item
from knockon.core.rules import Lag, Rule, RuleSet
from knockon.core.things import Topology
from knockon.scoring import LiveScorer

START = 1798761600.0


def item(text):
    host, _, event = text.rpartition(" ")
    return Item(host=host or None, event=event)


def rule(text, confidence=0.8, **fields):
    antecedent, consequent = text.split(" -> ")
    fields = {"count": 40, "lift": 60, "lag_s": Lag(20, 45, 110), **fields}
    items = tuple(map(item, antecedent.split(" + ")))
    return Rule(antecedent=items, consequent=item(consequent), confidence=confidence, **fields)


def event(second, text, severity="warning", end=None, lasting=False, onset=None):
    """`text` is a host, a kind and any labels, as in "db1 disk_full env=prod"."""
    host, kind, *labels = text.split()
    onset, labels = None if onset is None else START + onset, dict(label.split("=") for label in labels)
    return Event(START + second, host, kind, severity, end and START + end, lasting, "", onset, labels)


def names(incident):
    return sorted(f"{each.host} {each.event}" for each in incident.events)


class Story:
    def __init__(self, *rules, depends_on=(), **rule_set):
        self.topology = Topology(depends_on, directed=True)
        self.rules = RuleSet(rules=list(rules), **rule_set)
        self.scorer = LiveScorer(rules=self.rules, topology=self.topology)
        self.second = -60
        self.alerts = {}
        self.raised = []
        self.beating = {}  # host: site
        self.sites = {}  # site: whether it is behind
        self.until(0)

    @property
    def now(self):
        return START + self.second

    def note(self, update):
        self.raised += update.raised
        self.alerts.update({alert.id: alert for alert in update.alerts()})

    def until(self, second):
        while self.second < second:
            self.second = min(self.second + 5, second)
            for site, behind in self.sites.items():
                self.scorer.liveness.site_heard(site, self.now, behind)
            for host, site in self.beating.items():
                self.scorer.liveness.heartbeat(host, site, self.now, 10)
            self.note(self.scorer.tick(self.now))
        return self

    def at(self, second, *texts, **fields):
        return self.arrives(second, *(event(second, text, **fields) for text in texts))

    def arrives(self, second, *events):
        self.until(second)
        self.note(self.scorer.score(events, self.now))
        return self

    def skip(self, second):
        """Like `until`, for a long time in which nothing is due."""
        self.until(self.second + 1500).second = second
        return self

    def restart(self, down_s=0):
        saved, self.scorer = self.scorer.snapshot(), LiveScorer(topology=self.topology)
        self.scorer.restore(saved)
        self.scorer.set_rules(self.rules)
        self.second += down_s
        return self

    def _of(self, kind):
        return [alert for alert in self.alerts.values() if alert.kind == kind]

    @property
    def warnings(self):
        return self._of("warning")

    @property
    def incidents(self):
        return [incident for incident in self._of("incident") if not incident.merged_into]

    @property
    def absences(self):
        return self._of("absence")

    @property
    def groups(self):
        return sorted(map(names, self.incidents))
