"""Prometheus's text format, for `/metrics`."""

from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"


class Metric(NamedTuple):
    """One value or, with `label`, one for each of that label's values. A counter's name ends in `_total`."""

    name: str
    kind: Literal["counter", "gauge"]
    help: str
    value: float | Mapping[str, float]
    label: str = ""


def render_metrics(metrics: Iterable[Metric]) -> str:
    """
    >>> print(render_metrics([Metric("refused_total", "counter", "Refusals.", {"too big": 2}, "reason")]))
    # HELP refused_total Refusals.
    # TYPE refused_total counter
    refused_total{reason="too big"} 2.0
    <BLANKLINE>
    """
    lines = []
    for name, kind, help_text, value, label in metrics:
        lines += [f"# HELP {name} {help_text}", f"# TYPE {name} {kind}"]
        if isinstance(value, Mapping):
            lines += [f'{name}{{{label}="{_escape(key)}"}} {float(each)}' for key, each in value.items()]
        else:
            lines.append(f"{name} {float(value)}")
    return "".join(f"{line}\n" for line in lines)


def _escape(text: str) -> str:
    return text.replace("\\", r"\\").replace('"', r"\"").replace("\n", r"\n")
