"""The ready job that learns the chance that an event is coming on a host."""

import logging
from collections.abc import Collection
from dataclasses import dataclass, replace

from knockon.core.errors import InputError, did_you_mean
from knockon.core.progress import Progress
from knockon.core.times import format_duration
from knockon.engine import Engine, Partitions
from knockon.learn.dataset import find_cut, time_span
from knockon.learn.document import Document
from knockon.learn.forecast.examples import Examples, ForecastGoal, count_examples, draw_examples
from knockon.learn.forecast.hazard import HazardModel, fit_forecast
from knockon.learn.forecast.pmml import alert_kind, write_forecast
from knockon.learn.forecast.quality import Quality, measure
from knockon.learn.forecast.reading import (
    event_times,
    fleet_counts,
    read_fleet,
    record_ends,
    unless_split_shows_few,
)
from knockon.learn.forecast.screening import choose_terms
from knockon.learn.learner import Report
from knockon.learn.rows import add
from knockon.learn.schema import excluded, find_column, plain_label
from knockon.learn.settings import Training
from knockon.reading import Source
from knockon.scoring.models.history import Histories
from knockon.sources.options import ReadOptions

MIN_OCCURRENCES = 5

log = logging.getLogger(__name__)


def train_forecast(
    source: Source,
    options: ReadOptions | None,
    training: Training,
    engine: Engine,
    progress: Progress,
) -> tuple[Document, Report]:
    progress("reading", 0, 0)
    hosts = read_fleet(source, options, training, engine)
    found = hosts.reduce(fleet_counts, add)
    event = _event_kind(str(training.event), found.kinds)
    if found.kinds[event] < MIN_OCCURRENCES:
        raise InputError(
            f"{event!r} came {found.kinds[event]} times: it takes {MIN_OCCURRENCES} to learn from"
        )
    # An earlier forecast's alerts are stored like any event, and would vanish with that model.
    unwanted = (excluded(training.exclude, [*found.kinds, *found.attributes]) | {alert_kind(event)}) - {event}
    hosts = hosts.map(Histories.without_kinds, unwanted)
    job = _ForecastJob(hosts, set(found.attributes) - unwanted, training, progress)

    spans = [span for span in hosts.stream(time_span, record_ends) if span]
    first, last = min(span[0] for span in spans), max(span[1] for span in spans)
    # The answer is not yet known for the last window.
    goal = ForecastGoal(event, float(training.within), first, last - training.within)
    if not (examples := job.examples(goal)):
        raise InputError(f"the history is too short to look {format_duration(training.within)} ahead")
    forecast = job.fit(examples, goal)
    held_out = job.held_out(goal)
    # The threshold must be above the chance on a quiet host, or every host would alert for ever.
    threshold = max((held_out or measure(examples, forecast, goal)).threshold, min(2 * forecast.base, 0.999))

    document = write_forecast(forecast, event, goal.within, threshold)
    report: Report = {"event": event, "within_s": goal.within, "occurrences": found.kinds[event]}
    report |= {"hosts": found.hosts, "features": len(document.inputs), "threshold": threshold}
    return document, report | (held_out.report() if held_out else {})


@dataclass(frozen=True)
class _ForecastJob:
    hosts: Partitions[Histories]
    attributes: set[str]
    training: Training
    progress: Progress

    def examples(self, goal: ForecastGoal) -> Partitions[Examples] | None:
        """A sample of the goal's period; None if the event never comes in it."""
        counts = self.hosts.reduce(count_examples, add, goal)
        return self.hosts.map(draw_examples, goal, counts, self.training.seed) if counts[0] else None

    def fit(self, examples: Partitions[Examples], goal: ForecastGoal) -> HazardModel:
        self.progress("computing features", 0, 0)
        terms = choose_terms(examples, goal, self.attributes)
        return fit_forecast(examples, terms, self.training, self.progress)

    def held_out(self, goal: ForecastGoal) -> Quality | None:
        """The quality, on the latest events, of a forecast that was learnt from those before."""
        if not self.training.holdout:
            return None
        cut = find_cut(self.hosts, event_times, 1 - self.training.holdout)
        before = goal._replace(stop=cut - goal.within)
        job = self
        if self.training.federated:
            job = replace(self, hosts=self.hosts.map(unless_split_shows_few, goal.event, cut))
        earlier, later = job.examples(before), job.examples(goal._replace(start=cut))
        if not earlier or not later:
            log.warning(
                f"Quality is not measured: {goal.event!r} is not in both the earlier and later period."
            )
            return None
        return measure(later, self.fit(earlier, before), goal)


def _event_kind(wanted: str, kinds: Collection[str]) -> str:
    if not kinds:
        raise InputError("there are no events to learn from")
    if not (kind := find_column(wanted, kinds)):
        raise InputError(f"there is no event {wanted!r}; {did_you_mean(wanted, kinds)}")
    for other in kinds:
        if other != kind and plain_label(other).strip(".") == plain_label(kind):
            log.warning(f"{other!r} is another kind of event than {kind!r}, and is not forecast.")
    return kind
