"""Thresholds inside a query. The agent's own detector decides; SQL only spares it the calm samples."""

from collections.abc import Sequence
from functools import partial

import duckdb
from msgspec.structs import replace

from knockon.core.errors import InputError, did_you_mean
from knockon.core.globs import matches_any
from knockon.core.thresholds import Detector, Threshold
from knockon.sources.duck import identifier, literal


def threshold_events(
    database: duckdb.DuckDBPyConnection, table: str, attributes: list[str], thresholds: Sequence[Threshold]
) -> str:
    """A query for the events that the thresholds find in a table of samples."""
    watches: list[tuple[Threshold, str]] = []
    for threshold in dict.fromkeys(thresholds):
        matches = [name for name in attributes if matches_any(name, [threshold.attribute])]
        if not matches:
            advice = did_you_mean(threshold.attribute, attributes)
            raise InputError(f"no column of numbers matches {threshold.attribute!r}; {advice}")
        watches += [(threshold, name) for name in matches]
    function = f"detect_in_{table}"
    database.create_function(
        function,
        partial(_spans, [threshold for threshold, _ in watches]),
        [duckdb.sqltype(kind) for kind in ("INTEGER", "BIGINT[]", "DOUBLE[]")],
        duckdb.sqltype("BIGINT[][]"),
    )
    return "\nUNION ALL\n".join(_watch(table, function, index, *watch) for index, watch in enumerate(watches))


def _watch(table: str, function: str, index: int, threshold: Threshold, attribute: str) -> str:
    if threshold.above is not None:
        calm = f"value < {_first(threshold.recover_below, threshold.above)!r}::DOUBLE"
    else:
        calm = f"value > {_first(threshold.recover_above, threshold.below)!r}::DOUBLE"
    return f"""SELECT make_timestamptz(span[1]) AS time, host,
  {literal(threshold.event_for(attribute))} AS event, {literal(threshold.severity or "warning")} AS severity,
  make_timestamptz(span[2]) AS "end", make_timestamptz(span[3]) AS onset, true AS lasting
FROM (
  SELECT host, unnest({function}({index}, list(micros ORDER BY micros), list(value ORDER BY micros))) AS span
  FROM (
    FROM (SELECT host, epoch_us(time) AS micros, {identifier(attribute)}::DOUBLE AS value FROM {table})
    WHERE NOT isnan(value) AND micros IS NOT NULL
    QUALIFY NOT ({calm} AND lag({calm}, 1, true) OVER (PARTITION BY host ORDER BY micros))
  ) GROUP BY host
)"""


def _spans(
    thresholds: list[Threshold], index: int, micros: list[int], values: list[float]
) -> list[list[int | None]]:
    """The start, end and onset of each event of one threshold on one host."""
    detector = Detector("", [replace(thresholds[index], attribute="value")])
    spans: list[list[int | None]] = []
    for moment, value in zip(micros, values, strict=True):
        for event in detector.observe(moment / 1e6, {"value": value}):
            if event.end is None:
                spans.append([moment, None, None if event.onset is None else round(event.onset * 1e6)])
            else:
                spans[-1][1] = moment
    return spans


def _first(*levels: float | None) -> float:
    return next(level for level in levels if level is not None)
