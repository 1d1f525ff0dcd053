"""The geometry of small charts. Positions are percentages, so a chart takes the size of its box."""

from datetime import UTC, datetime
from typing import NamedTuple

from knockon.core.rules import LagHistogram, Lifetime
from knockon.core.times import format_duration

_MAX_LABELS = 7
_THINNEST_MARK = 1.5


class Bar(NamedTuple):
    x: float
    width: float
    height: float
    lags: int
    start: str
    stop: str
    labelled: bool


def lag_bars(histogram: LagHistogram) -> list[Bar]:
    """Bins are drawn equally wide. They double in length, so the axis is logarithmic."""
    edges = [format_duration(edge) for edge in histogram.edges_s]
    bins = list(zip(histogram.counts, edges, edges[1:], strict=False))
    tallest, label_every = max([1, *histogram.counts]), 1 + len(bins) // _MAX_LABELS
    return [
        Bar(
            x=round(100 * place / len(bins), 2),
            width=round(100 / len(bins), 2),
            height=round(100 * count / tallest, 1),
            lags=count,
            start=start,
            stop=stop,
            labelled=place % label_every == 0,
        )
        for place, (count, start, stop) in enumerate(bins)
    ]


def lag_outline(histogram: LagHistogram) -> str:
    """The same bars as one SVG path, ten units to a bin and twenty high: thousands of these fit a page."""
    tallest = max([1, *histogram.counts])
    return "".join(
        f"M{10 * place + 1} 20v-{max(1, round(20 * count / tallest))}h8V20"
        for place, count in enumerate(histogram.counts)
        if count > 0
    )


def place_in(period: Lifetime, moment: datetime | float) -> float:
    first, last = utc(period.first), utc(period.last)
    share = (utc(moment) - first) / (last - first) if last > first else 0
    return round(100 * min(1, max(0, share)), 2)


def stretch_of(period: Lifetime, first: datetime | float, last: datetime | float) -> tuple[float, float]:
    """The left edge and the width of a stretch of time, wide enough to see."""
    left = min(place_in(period, first), 100 - _THINNEST_MARK)
    return left, round(max(_THINNEST_MARK, place_in(period, last) - left), 2)


def utc(moment: datetime | float) -> datetime:
    if not isinstance(moment, datetime):
        return datetime.fromtimestamp(moment, UTC)
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
