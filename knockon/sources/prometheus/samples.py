"""The results of PromQL queries as samples, named as remote write names them."""

import math
from collections import defaultdict
from collections.abc import Sequence

import pyarrow as pa

from knockon.core.errors import InputError
from knockon.core.events import Labels
from knockon.core.names import attribute_name
from knockon.core.times import format_time
from knockon.sources.prometheus.client import Matrix, PrometheusClient
from knockon.sources.prometheus.settings import NAME_LABEL, PrometheusSettings, second_name
from knockon.sources.shapes import TIME

_STEPS_PER_QUERY = 10_000  # Prometheus refuses more than 11,000.


def read_samples(url: str, queries: Sequence[str], since: float, until: float, step_s: float) -> pa.Table:
    """`time`, `host` and a column for each attribute. A result with no metric's name takes its query's."""
    client, settings = PrometheusClient(url), PrometheusSettings()
    rows: defaultdict[tuple[float, str], dict[str, float]] = defaultdict(dict)
    owners: dict[tuple[str, str], Labels] = {}  # by host and attribute
    for query in queries:
        start, answered = since, False
        while start <= until:
            end = min(start + _STEPS_PER_QUERY * step_s, until)
            question = {"query": query, "start": start, "end": end, "step": step_s}
            for series in client.get("query_range", Matrix, question).result:
                answered = True
                labels = settings.identity_of({NAME_LABEL: attribute_name(query)} | series.metric)
                host, name = settings.host_of(labels), settings.attribute_of(labels)
                while (owner := owners.setdefault((host, name), labels)) != labels:
                    name = second_name(name, labels, owner)
                for moment, text in series.values:
                    if math.isfinite(value := float(text)):
                        rows[moment, host][name] = value
            start = end + step_s
        if not answered:
            raise InputError(f"{query!r} gives no series from {format_time(since)} to {format_time(until)}")
    keys = sorted(rows)
    columns = {
        "time": pa.array([round(moment * 1e6) for moment, _ in keys], TIME),
        "host": pa.array([host for _, host in keys], pa.string()),
    }
    for name in sorted({name for _, name in owners}):
        columns[name] = pa.array([rows[key].get(name) for key in keys], pa.float64())
    return pa.table(columns)
