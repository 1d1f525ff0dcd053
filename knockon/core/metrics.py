"""What `/metrics` shows."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Literal, NamedTuple

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"


class Metric(NamedTuple):
    """One value or, with `label`, one for each of that label's values. A counter's name ends in `_total`."""

    name: str
    kind: Literal["counter", "gauge"]
    help: str
    value: float | Mapping[str, float]
    label: str = ""


def render_metrics(metrics: Iterable[Metric]) -> str:
    """The metrics in Prometheus's text format.

    >>> print(render_metrics([Metric("refused_total", "counter", "Refusals.", {"too big": 2}, "reason")]))
    # HELP refused_total Refusals.
    # TYPE refused_total counter
    refused_total{reason="too big"} 2.0
    <BLANKLINE>
    """
    return generate_latest(_Collected(metrics)).decode()


class _Collected(Collector):
    def __init__(self, metrics: Iterable[Metric]) -> None:
        self._metrics = metrics

    def collect(self) -> Iterator[CounterMetricFamily | GaugeMetricFamily]:
        for name, kind, help_text, value, label in self._metrics:
            family = (CounterMetricFamily if kind == "counter" else GaugeMetricFamily)(
                name, help_text, labels=[label]
            )
            if isinstance(value, Mapping):
                for key, each in value.items():
                    family.add_metric([key], each)
            else:
                family.add_metric([], value)
            yield family
