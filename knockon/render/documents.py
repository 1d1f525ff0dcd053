"""A report as titled tables and small charts, which a terminal, an HTML file and the dashboard all show."""

import math
from collections.abc import Iterable, Sequence

from msgspec import Struct

from knockon.render.report import standalone_page


class Section(Struct):
    title: str
    note: str = ""
    header: tuple[str, ...] = ()  # the name of a column of numbers begins with #
    rows: Sequence[tuple[str, ...]] = ()
    code: str = ""


class Sparkline(Struct):
    """A metric around a period, drawn in a box of 100 by 100."""

    host: str
    attribute: str
    level: float
    peak: float
    path: str  # SVG path data, broken where samples are missing
    period_from: float  # where along it the period begins

    @classmethod
    def of(
        cls, host: str, attribute: str, level: float, peak: float, values: Sequence[float], before: int
    ) -> "Sparkline":
        """
        >>> Sparkline.of("db1", "cpu", 1, 3, [1, math.nan, 1, 3, 2], 2).path
        'M0,95h0M50,95h0L75,5L100,50'
        """
        known = [value for value in values if not math.isnan(value)]
        low, height, step = min(known), max(known) - min(known) or 1, 100 / max(len(values) - 1, 1)
        path, drawing = [], False
        for at, value in enumerate(values):
            if not math.isnan(value):
                point = f"{at * step:.3g},{95 - 90 * (value - low) / height:.3g}"
                path.append(f"L{point}" if drawing else f"M{point}h0")
            drawing = not math.isnan(value)
        return cls(host, attribute, level, peak, "".join(path), round(before * step, 1))


def document_html(
    title: str, lead: str, sections: Iterable[Section], charts: Sequence[Sparkline] = ()
) -> str:
    """One file that needs no server and no network."""
    context = {"title": title, "lead": lead, "sections": list(sections), "charts": charts}
    return standalone_page("document.html", ["knockon.css", "documents.css"], [], **context)
