"""What live scoring would have said about a history."""

import math
import statistics
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from operator import attrgetter

import msgspec
from msgspec import Struct

from knockon.core.alerts import Absence, Alert, Incident, KnownCause, Prediction
from knockon.core.events import Event, Item, Labels
from knockon.core.rules import RuleSet
from knockon.core.things import Topology
from knockon.core.times import format_duration
from knockon.scoring.known_causes import PendingCauses
from knockon.scoring.scorer import LiveScorer
from knockon.scoring.settings import LiveSettings
from knockon.scoring.update import Update

_BATCH_EVENTS = 2000
_LAST_TIME = datetime(9999, 12, 31, 23, 59, 59, tzinfo=UTC).timestamp()

_onset = attrgetter("began", "time")
_moment = datetime.fromtimestamp


class Summary:
    """How the replay went. A warning that was still pending when the history ended has no outcome."""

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
        lines = [f"events     {counts['events']:,}", warnings, incidents, f"pages      {counts['pages']:,}"]
        lines.append(f"absences   {counts['absences']:,}")
        if known := counts["causes"]:
            first, three = counts["first"] / known, counts["among three"] / known
            lines.append(f"causes     {known:,}; {first:.0%} were the first suspect, {three:.0%} among three")
        if quiet := counts["given"] - known:
            lines.append(f"left out   {quiet:,} of the causes, whose periods had no alert; check --timezone")
        return "\n".join(lines)


def replay(
    events: Iterable[Event],
    rules: RuleSet | None,
    summary: Summary,
    topology: Topology | None = None,
    causes: Iterable[KnownCause] = (),
    settings: LiveSettings | None = None,
) -> Iterator[list[Alert]]:
    """Yield warnings and absences as they are raised, and incidents as they close, a batch at a time.

    `events` are in time order, each with its end if it had one. Each of `causes` is confirmed, as a person
    would, once both its period and its incident are over.
    """
    scorer, pending = LiveScorer(settings, rules, topology), PendingCauses(causes)
    for batch in _batches(events, pending):
        update = scorer.replay(batch)
        pending.learn(update, scorer, batch[-1].time)
        yield _told(update, summary)
    last = Update()
    scorer.incidents.finish(last)
    pending.learn(last, scorer, math.inf)
    summary.counts.update(pending.counts, events=scorer.counts["events"])
    yield _told(last, summary)


def _batches(events: Iterable[Event], pending: PendingCauses) -> Iterator[list[Event]]:
    """Events of one moment stay together. Batches are short while a cause waits to be learned."""
    batch: list[Event] = []
    time = -math.inf
    for event in events:
        if event.time != time and (len(batch) >= _BATCH_EVENTS or time > pending.due) and batch:
            yield batch
            batch = []
        batch.append(event)
        time = event.time
    if batch:
        yield batch


def _told(update: Update, summary: Summary) -> list[Alert]:
    told: list[Alert] = [alert for alert in update.raised if not isinstance(alert, Incident)]
    absences = sum(isinstance(alert, Absence) for alert in told)
    counts = {"warnings": len(told) - absences, "absences": absences, "grouped": 0, "missed": 0, "pages": 0}
    for alert in update.resolved:
        if isinstance(alert, Incident):
            told.append(alert)
            counts["grouped"] += len(alert.events)
            counts["pages"] += alert.pages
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
    onset: datetime
    host: str
    event: str
    labels: Labels


class _SuspectLine(Struct, gc=False):
    name: str
    labels: Labels
    probability: float
    why: tuple[str, ...]


class _WarningLine(Struct, tag_field="kind", tag="warning", gc=False):
    time: datetime
    expected: Item
    probability: float
    by: datetime
    because: list[_Start]


class _IncidentLine(Struct, tag_field="kind", tag="incident", gc=False):
    time: datetime
    title: str
    severity: str
    pages: int
    flapping: bool
    cause: Item
    suspects: list[_SuspectLine]
    changes: list[_Start]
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
        starts = _starts(events if len(events) == 1 else sorted(events, key=_onset))
        suspects = [
            _SuspectLine(each.name, each.labels, each.probability, each.why) for each in alert.suspects
        ]
        changes = _starts(alert.changes) if alert.changes else []
        return _IncidentLine(
            starts[0].onset,
            alert.title,
            alert.severity,
            alert.pages,
            alert.flapping,
            alert.cause.item,
            suspects,
            changes,
            starts,
        )
    if isinstance(alert, Absence):
        return _AbsenceLine(_moment(alert.time, UTC), alert.expected, _starts(alert.because))
    because, by = _starts(alert.because), _moment(min(alert.by, _LAST_TIME), UTC)
    return _WarningLine(_moment(alert.time, UTC), alert.expected, round(alert.probability, 3), by, because)


def _starts(events: Iterable[Event]) -> list[_Start]:
    starts = []
    for event in events:
        time = _moment(event.time, UTC)
        onset = time if event.onset is None else _moment(event.onset, UTC)
        starts.append(_Start(time, onset, event.host, event.event, event.labels))
    return starts
