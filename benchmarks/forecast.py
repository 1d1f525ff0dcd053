"""`knockon train forecast` on real alarms: each kind within 10 minutes, 70% of the time against the rest.

Average precision is taken twice: every 10 minutes on every host, and at each alarm. The best single rule is
"kind A started on this host in the last 10 minutes", with the A that did best in training; it may be the
kind itself. A host's own history ranks by how lately the kind itself started.
"""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from sklearn.metrics import average_precision_score

from benchmarks._harness import TEST_DATA, print_table
from knockon import load_model
from knockon.learn import Training, train
from knockon.reading import read_events
from knockon.scoring.models.features import MAX_WINDOW_S, Feature
from knockon.scoring.models.history import Histories, HostValues
from knockon.sources.shapes import to_seconds

WITHIN_S = 600.0
Moments = tuple[Histories, HostValues]


def _feature(moments: Moments, feature: Feature, ahead: float = 0) -> np.ndarray:
    hosts, (bounds, times, _) = moments
    return hosts.feature(feature, bounds, times + ahead)


def _started(moments: Moments, kind: str, ahead: float = 0) -> np.ndarray:
    return _feature(moments, Feature("count", kind, WITHIN_S), ahead) > 0


def _precision_of_rule(truth: np.ndarray, fired: np.ndarray) -> float:
    """Average precision, in closed form for a score that is yes or no."""
    hits = np.count_nonzero(truth & fired)
    recall = hits / max(np.count_nonzero(truth), 1)
    return recall * hits / max(np.count_nonzero(fired), 1) + (1 - recall) * truth.mean()


def _compare(models: dict[str, bytes], earlier: Moments, later: Moments) -> list[float]:
    fired = {kind: _started(earlier, kind) for kind in models}
    figures = []
    for kind, pmml in models.items():
        known, truth = _started(earlier, kind, WITHIN_S), _started(later, kind, WITHIN_S)
        if not truth.any():
            continue
        ranked = sorted(models, key=lambda cause: -_precision_of_rule(known, fired[cause]))
        rules = ranked[0], next(cause for cause in ranked if cause != kind)
        model = load_model(pmml)
        inputs = pa.table({field.name: _feature(later, Feature.parse(field.name)) for field in model.inputs})
        figures.append(
            [
                truth.mean(),
                average_precision_score(truth, -_feature(later, Feature("since", kind, MAX_WINDOW_S))),
                *(_precision_of_rule(truth, _started(later, cause)) for cause in reversed(rules)),
                average_precision_score(truth, model.predict_batch(inputs)["probability"]),
            ]
        )
    *others, rule, forecast = np.mean(figures, axis=0)
    return [*others, rule, forecast, forecast / rule]


def _rows(name: str) -> Iterator[list[object]]:
    events = read_events(TEST_DATA / "alarms" / name / "alarms.csv")
    times = to_seconds(events["time"])
    first, cut, last = times[0], times[0] + 0.7 * (times[-1] - times[0]), times[-1]
    past = events.filter(times < cut)
    kinds = [row["values"] for row in past["event"].value_counts().to_pylist() if row["counts"] >= 5]
    models = {kind: train(past, Training("forecast", event=kind, holdout=0)).pmml for kind in kinds}
    hosts, ticks = Histories.of(events), np.arange(first, last, WITHIN_S)
    everywhere = np.tile(ticks, len(hosts))
    is_first = np.diff(hosts.events.times, prepend=0) != 0  # of a host's alarms at one time
    is_first[hosts.events.bounds[:-1]] = True
    for where, every in (
        ("every 10 minutes", HostValues(np.arange(len(hosts) + 1) * len(ticks), everywhere, everywhere)),
        ("at each alarm", hosts.events.where(is_first)),
    ):
        earlier = hosts, every.where(every.times < cut - WITHIN_S)
        later = hosts, every.where((every.times >= cut) & (every.times < last - WITHIN_S))
        yield [name, where, *_compare(models, earlier, later)]


def main() -> None:
    header = ["alarms", "asked", "base rate", "own history", "best rule from another kind", "best rule"]
    print_table(
        "Forecasts, mean average precision",
        [*header, "forecast", "times the best rule"],
        _rows("wireless-18"),
    )


if __name__ == "__main__":
    main()
