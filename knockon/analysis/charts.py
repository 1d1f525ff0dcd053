"""Charts as plotly figures. DuckDB reduces the rows first, so a chart is small however large its table."""

import html
import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import duckdb
import pyarrow as pa

from knockon.analysis.syntax import sql_errors
from knockon.core.errors import InputError, did_you_mean
from knockon.render.tables import json_rows, json_values
from knockon.sources.cells import is_number, is_text
from knockon.sources.columns import distinct_names
from knockon.sources.duck import connect, identifier

CHART_KINDS = ("series", "histogram", "scatter", "heatmap")

MAX_GROUPS = 20
MAX_HEATMAP_HOSTS = 100
SERIES_BUCKETS = 1000
COUNT_BUCKETS = 120
HISTOGRAM_BINS = 40
SCATTER_POINTS = 5000

_TIME_STEPS_S = (1, 5, 15, 30, 60, 300, 900, 1800, 3600, 10800, 21600, 43200, 86400, 604800)

Figure = dict[str, Any]


def chart_figure(
    rows: pa.Table | duckdb.DuckDBPyRelation,
    kind: str,
    x: str | None = None,
    y: str | None = None,
    by: str | None = None,
) -> Figure:
    """A figure in plain JSON. Columns that are not named are guessed from their types."""
    if isinstance(rows, pa.Table):
        rows = connect().from_arrow(rows.rename_columns(distinct_names(rows.column_names)))
    with sql_errors("chart"):
        axes = choose_axes(rows.limit(0).to_arrow_table().schema, kind, x, y, by)
        points = _Points(rows, axes, MAX_HEATMAP_HOSTS if kind == "heatmap" else MAX_GROUPS)
        traces = _DRAWINGS[kind](points) if points.count else []
    if axes.x_is_time:  # plotly would read bare numbers in the browser's own zone
        for trace in traces:
            trace["x"] = json_values(pa.array(map(round, trace["x"]), pa.timestamp("ms")))
    vertical = None if kind == "heatmap" else axes.y or "count"
    layout: Figure = {
        "xaxis": {
            "title": {"text": _safe(axes.x) + " (UTC)" * axes.x_is_time},
            "type": "date" if axes.x_is_time else "-",
        },
        "yaxis": {"title": {"text": _safe(vertical)}, "automargin": True},
        "title": {"text": points.note, "font": {"size": 13}},
        "showlegend": kind != "heatmap" and axes.by is not None,
        "barmode": "stack",
        "bargap": 0.05,
        "margin": {"t": 40},
    }
    if kind == "heatmap":
        layout["yaxis"] |= {"type": "category", "autorange": "reversed"}
    return {"data": traces, "layout": layout}


def chart_page(figure: Figure) -> str:
    """One HTML file that needs no network."""
    import plotly.io

    page: str = plotly.io.to_html(
        figure, config={"displaylogo": False}, default_height="95vh", validate=False
    )
    return page


@dataclass(frozen=True)
class ChartAxes:
    x: str
    y: str | None  # None counts the rows
    by: str | None
    x_is_time: bool


def choose_axes(schema: pa.Schema, kind: str, x: str | None, y: str | None, by: str | None) -> ChartAxes:
    """Check the columns that are named, and guess the others from their types."""
    if kind not in CHART_KINDS:
        raise InputError(f"there is no {kind!r} chart; {did_you_mean(kind, CHART_KINDS)}")
    x, y, by = (_column(schema, name) for name in (x, y, by))
    times = [f.name for f in schema if pa.types.is_timestamp(f.type) or pa.types.is_date(f.type)]
    numbers = [field.name for field in schema if is_number(field.type)]
    texts = sorted((field.name for field in schema if is_text(field.type)), key=lambda name: name != "host")
    over_time = kind in ("series", "heatmap")
    x = x or next((name for name in (times + numbers if over_time else numbers + times) if name != y), None)
    y = None if kind == "histogram" else y or next((name for name in numbers if name not in (x, by)), None)
    if by is None and texts and (over_time or kind == "scatter"):
        by = texts[0]
    if x is None or x not in times + numbers:
        raise InputError(
            f"a {kind} chart needs a time or a number for x" + (f", which {x} is not" if x else "")
        )
    if (y is None and kind == "scatter") or (y and y not in numbers):
        raise InputError(f"a {kind} chart needs a number for y" + (f", which {y} is not" if y else ""))
    if by is None and kind == "heatmap":
        raise InputError("a heatmap needs a column such as host for its rows")
    return ChartAxes(x, y, by, x in times)


class _Points:
    """The rows as (x, y, label), with times in milliseconds, for the labels with the most rows."""

    def __init__(self, rows: duckdb.DuckDBPyRelation, axes: ChartAxes, max_labels: int) -> None:
        self.axes = axes
        x = f"epoch_ms({identifier(axes.x)}::TIMESTAMP)" if axes.x_is_time else identifier(axes.x)
        y = identifier(axes.y) if axes.y else "1"
        label = f"coalesce({identifier(axes.by)}::VARCHAR, '')" if axes.by else "''"
        self._rows = rows.project(f"{x}::DOUBLE AS x, {y}::DOUBLE AS y, {label} AS label")
        self._rows = self._rows.filter("isfinite(x) AND isfinite(y)")
        found = self._rows.aggregate("label, count(*) AS n, min(x), max(x)").order("n DESC, label").fetchall()
        shown = found[:max_labels]
        self.note = "" if found else "No rows to draw"
        if len(found) > max_labels:
            self.note = f"The {max_labels} of {len(found):,} values of {_safe(axes.by)} with the most rows"
            labels = (duckdb.ConstantExpression(row[0]) for row in shown)
            self._rows = self._rows.filter(duckdb.ColumnExpression("label").isin(*labels))
        self.count = sum(row[1] for row in shown)
        self.low, self.high = (
            min((row[2] for row in shown), default=0),
            max((row[3] for row in shown), default=0),
        )

    def step(self, buckets: int) -> float:
        """A round width that cuts the range into at most about this many buckets."""
        least = self.high / buckets - self.low / buckets or 1
        if self.axes.x_is_time and least <= _TIME_STEPS_S[-1] * 1000:
            return next(seconds * 1000 for seconds in _TIME_STEPS_S if seconds * 1000 >= least)
        power = 10.0 ** math.floor(math.log10(least))
        return next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least)

    def select(self, sql: str) -> dict[str, tuple[list[Any], list[Any]]]:
        """Each label's x and y from a query over `points`."""
        result = self._rows.query("points", f"FROM ({sql}) ORDER BY label, x")
        assert result is not None  # only a statement gives none
        rows = json_rows(result.to_arrow_table())
        groups = ((label, list(group)) for label, group in groupby(rows, lambda row: row["label"]))
        return {
            _safe(name): ([row["x"] for row in group], [row["y"] for row in group]) for name, group in groups
        }

    def buckets(self, step: float, value: str) -> dict[str, tuple[list[Any], list[Any]]]:
        middle = f"(floor(x / {step!r}::DOUBLE + 1e-9) + 0.5) * {step!r}::DOUBLE"
        return self.select(f"SELECT label, {middle} AS x, {value} AS y FROM points GROUP BY 1, 2")


def _series(points: _Points) -> list[Figure]:
    if points.axes.y is None:
        return _bars(points, COUNT_BUCKETS)
    # Each bucket's lowest and highest point, so that no spike is lost.
    step = points.high / SERIES_BUCKETS - points.low / SERIES_BUCKETS or 1
    lines = points.select(
        "SELECT DISTINCT label, unnest([arg_min(x, y), arg_max(x, y)]) AS x, unnest([min(y), max(y)]) AS y "
        f"FROM points GROUP BY label, floor(points.x / {step!r}::DOUBLE)"
    )
    return [
        {"type": "scatter", "mode": "lines" if len(x) > 30 else "lines+markers", "name": name, "x": x, "y": y}
        for name, (x, y) in lines.items()
    ]


def _bars(points: _Points, bins: int = HISTOGRAM_BINS) -> list[Figure]:
    step = points.step(bins)
    bars = points.buckets(step, "count(*)")
    return [
        {"type": "bar", "name": name, "x": x, "y": y, "width": 0.95 * step} for name, (x, y) in bars.items()
    ]


def _scatter(points: _Points) -> list[Figure]:
    if points.count > SCATTER_POINTS:
        points.note = ". ".join(filter(None, [points.note, f"{SCATTER_POINTS:,} of {points.count:,} points"]))
    dots = points.select(f"FROM (FROM points) USING SAMPLE reservoir({SCATTER_POINTS} ROWS) REPEATABLE (1)")
    style = {"type": "scatter", "mode": "markers", "marker": {"size": 5, "opacity": 0.6}}
    return [{**style, "name": name, "x": x, "y": y} for name, (x, y) in dots.items()]


def _heatmap(points: _Points) -> list[Figure]:
    step = points.step(COUNT_BUCKETS)
    cells = points.buckets(step, "avg(y)" if points.axes.y else "count(*)")
    by_bucket = [
        {math.floor(at / step): value for at, value in zip(x, y, strict=True)} for x, y in cells.values()
    ]
    buckets = range(min(map(min, by_bucket)), max(map(max, by_bucket)) + 1)
    return [
        {
            "type": "heatmap",
            "x": [(bucket + 0.5) * step for bucket in buckets],
            "y": list(cells),
            "z": [[row.get(bucket) for bucket in buckets] for row in by_bucket],
            "colorscale": "Viridis",
            "hoverongaps": False,
            "colorbar": {"title": {"text": _safe(points.axes.y or "count")}},
        }
    ]


_DRAWINGS: dict[str, Callable[[_Points], list[Figure]]] = dict(
    zip(CHART_KINDS, (_series, _bars, _scatter, _heatmap), strict=True)
)


def _column(schema: pa.Schema, name: str | None) -> str | None:
    names = {column.lower(): column for column in schema.names}
    if name and name.lower() not in names:
        raise InputError(f"there is no column {name!r} to chart; {did_you_mean(name, schema.names)}")
    return names[name.lower()] if name else None


def _safe(text: str | None) -> str:
    """plotly reads tags and links in any text."""
    return html.escape(text or "", quote=False)
