"""What live scoring would have said about a history."""

import statistics
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from itertools import islice
from operator import attrgetter

import msgspec
from msgspec import Struct

from knockon.core.alerts import Absence, Alert, Incident, Prediction
from knockon.core.events import Event, Item
from knockon.core.rules import RuleSet
from knockon.core.times import format_duration
from knockon.scoring.scorer import LiveScorer
from knockon.scoring.update import Update

_BATCH_EVENTS = 2000
_LAST_TIME = datetime(9999, 12, 31, 23, 59, 59, tzinfo=UTC).timestamp()

_time = attrgetter("time")
_moment = datetime.fromtimestamp


class Summary:
    """How the rules did. A warning that was still pending when the history ended has no outcome."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self.stated = 0.0  # the sum of the probabilities of the warnings with an outcome
        self.leads_s = array("d")

    def __str__(self) -> str:
        counts = self.counts
        warnings = f"warnings   {counts['warnings']:,}"
        if settled := len(self.leads_s) + counts["missed"]:
            warnings += f"; {len(self.leads_s) / settled:.0%} came true ({self.stated / settled:.0%} stated)"
        if self.leads_s:
            warnings += f", with a median lead of {format_duration(statistics.median(self.leads_s))}"
        incidents = f"incidents  {counts['incidents']:,}"
        if counts["incidents"]:
            incidents += f"; {counts['grouped'] / counts['incidents']:.2f} alerts per incident"
        return f"events     {counts['events']:,}\n{warnings}\n{incidents}\nabsences   {counts['absences']:,}"


def replay(events: Iterable[Event], rules: RuleSet, summary: Summary) -> Iterator[list[Alert]]:
    """Yield warnings and absences as they are raised, and incidents as they close, a batch at a time.

    `events` are in time order, each with its end if it had one.
    """
    scorer, remaining = LiveScorer(rules=rules), iter(events)
    while batch := list(islice(remaining, _BATCH_EVENTS)):
        yield _told(scorer.replay(batch), summary)
    last = Update()
    for incident in scorer.incidents:
        scorer.incidents.resolve(incident, incident.open_until, last)
    summary.counts["events"] = scorer.counts["events"]
    yield _told(last, summary)


def _told(update: Update, summary: Summary) -> list[Alert]:
    told: list[Alert] = [alert for alert in update.raised if not isinstance(alert, Incident)]
    absences = sum(isinstance(alert, Absence) for alert in told)
    counts = {"warnings": len(told) - absences, "absences": absences, "grouped": 0, "missed": 0}
    for alert in update.resolved:
        if isinstance(alert, Incident):
            if alert.merged_into is None:
                told.append(alert)
                counts["grouped"] += len(alert.events)
        elif isinstance(alert, Prediction) and alert.resolved_at is not None:
            summary.stated += alert.probability
            if alert.outcome == "came_true":
                summary.leads_s.append(alert.resolved_at - alert.time)
            else:
                counts["missed"] += 1
    summary.counts.update(counts, incidents=len(told) - counts["warnings"] - absences)
    told.sort(key=lambda alert: alert.open_until if isinstance(alert, Incident) else alert.time)
    return told


class _Start(Struct, gc=False):
    time: datetime
    host: str
    event: str


class _WarningLine(Struct, tag_field="kind", tag="warning", gc=False):
    time: datetime
    expected: Item
    probability: float
    by: datetime
    because: list[_Start]


class _IncidentLine(Struct, tag_field="kind", tag="incident", gc=False):
    time: datetime
    cause: Item
    events: list[_Start]


class _AbsenceLine(Struct, tag_field="kind", tag="absence", gc=False):
    time: datetime
    expected: Item
    because: list[_Start]


def json_lines(alerts: Iterable[Alert]) -> bytes:
    return msgspec.json.Encoder().encode_lines(map(_line, alerts))


def _line(alert: Alert) -> _WarningLine | _IncidentLine | _AbsenceLine:
    if isinstance(alert, Incident):
        events = alert.events
        starts = _starts(events if len(events) == 1 else sorted(events, key=_time))
        return _IncidentLine(starts[0].time, Item(host=alert.cause.host, event=alert.cause.event), starts)
    if isinstance(alert, Absence):
        return _AbsenceLine(_moment(alert.time, UTC), alert.expected, _starts(alert.because))
    because, by = _starts(alert.because), _moment(min(alert.by, _LAST_TIME), UTC)
    return _WarningLine(because[-1].time, alert.expected, round(alert.probability, 3), by, because)


def _starts(events: Iterable[Event]) -> list[_Start]:
    return [_Start(_moment(event.time, UTC), event.host, event.event) for event in events]
