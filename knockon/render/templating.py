"""The template environment that the report and the dashboard share, and how it writes values."""

from collections.abc import Iterable
from datetime import datetime
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from knockon.core.matchers import labels_of
from knockon.core.rules import History, Lifetime, Rule
from knockon.core.times import format_duration
from knockon.core.words import plural
from knockon.render import figures
from knockon.render.figures import utc
from knockon.render.rule_text import level

STATIC = Path(__file__).parent / "static"
TEMPLATES = Path(__file__).parent / "templates"


def environment(*more_templates: Path) -> Environment:
    views = Environment(
        loader=FileSystemLoader([*more_templates, TEMPLATES]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    views.filters.update(duration=format_duration, percent=percent, number=number, plural=plural, time=time)
    views.filters.update(level=level, labels_of=labels_of)
    views.globals.update(figures=figures)
    return views


def period_of(rules: Iterable[Rule], history: History | None) -> Lifetime | None:
    """The stretch of time against which lifetimes are drawn."""
    spans = [span for span in (history, *(rule.lifetime for rule in rules)) if span]
    if not spans:
        return None
    return Lifetime(min(utc(span.first) for span in spans), max(utc(span.last) for span in spans))


def percent(share: float) -> str:
    """Rounding never turns "nearly always" into "always", or "seldom" into "never".

    >>> [percent(share) for share in (0, 0.001, 0.82, 0.999, 1)]
    ['0%', '<1%', '82%', '>99%', '100%']
    """
    return "<1%" if 0 < share < 0.005 else ">99%" if 0.995 <= share < 1 else f"{share:.0%}"


def number(value: float) -> str:
    """
    >>> [number(value) for value in (3, 0.12345, 63.04, 12345.6, 1e300)]
    ['3', '0.123', '63', '12,346', '1e+300']
    """
    return f"{value:,.0f}" if 100 <= abs(value) < 1e15 else f"{value:.3g}"


def time(moment: datetime | float, style: str = "full") -> Markup:
    """A time in UTC, which times.js rewrites in the reader's zone. Styles: full, day, clock, relative."""
    at = utc(moment)
    text = f"{at:%Y-%m-%d}" if style == "day" else f"{at:%Y-%m-%d %H:%M:%S} UTC"
    return Markup(f'<time datetime="{at.isoformat(timespec="milliseconds")}" data-as="{style}">{text}</time>')
