"""An explanation as a draft of a post-mortem."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime

import numpy as np

from knockon.analysis.explain import Explanation
from knockon.analysis.explain.departures import Departure
from knockon.core.alerts import LEAST_SURE, Suspect
from knockon.core.events import Event
from knockon.core.times import format_duration
from knockon.render.documents import Section, Sparkline, document_html
from knockon.render.templating import percent

NOTHING = "Nothing stands out."

_MOST_CHARTS, _MOST_ROWS = 12, 200

Told = tuple[float, str, str]
"""When, who, and what they were told."""


def suspects_section(suspects: Sequence[Suspect]) -> Section:
    rows = [(each.name, percent(each.probability), " ".join(each.why)) for each in suspects]
    note = (
        ""
        if suspects and suspects[0].probability >= LEAST_SURE
        else "The evidence is too thin to name a cause."
    )
    return Section("Suspects", note if rows else NOTHING, ("suspect", "#chance", "why"), rows)


def charts(metrics: Iterable[Departure], start: float) -> list[Sparkline]:
    """A small chart of each of the first metrics, marked where the period starts."""
    return [
        Sparkline.of(
            each.host,
            each.name,
            each.level,
            each.peak,
            each.values.tolist(),
            int(np.searchsorted(each.times, start)),
        )
        for each in list(metrics)[:_MOST_CHARTS]
    ]


def postmortem(found: Explanation, told: Sequence[Told] | None = None) -> str:
    """HTML. `told` is None where there is no record of notifications."""
    moved = (
        Event(each.onset, each.host, f"{each.name} {'rose' if each.peak > each.level else 'fell'}", "info")
        for each in found.metrics[:_MOST_CHARTS]
    )
    timeline = sorted([*found.events, *moved], key=lambda each: each.began)
    cut = f"the first {_MOST_ROWS} of {len(timeline):,}, " if len(timeline) > _MOST_ROWS else ""
    nobody = "Nobody was told." if told is not None else "The server's post-mortem of an incident lists this."
    changes = [(_clock(each.time), each.host, each.event, _summary(each)) for each in found.changes]
    sections = [
        suspects_section(found.suspects),
        Section(
            "Changes", "" if changes else "None was reported.", ("time", "to", "change", "summary"), changes
        ),
        Section(
            "Timeline",
            f"{cut}by onset" if timeline else NOTHING,
            ("began", "on", "what", "severity", "lasted", "summary"),
            list(map(_timeline_row, timeline[:_MOST_ROWS])),
        ),
        Section(
            "Who was told",
            "" if told else nobody,
            ("time", "who", "what"),
            [(_clock(time), who, what) for time, who, what in sorted(told or ())],
        ),
        Section("Impact, cause and actions", "For you to write."),
    ]
    named = found.suspects and found.suspects[0].probability >= LEAST_SURE
    period = f"{datetime.fromtimestamp(found.start, UTC):%Y-%m-%d}, {_clock(found.start)}"
    lead = f"{period} UTC, for {format_duration(found.end - found.start)}. Suspects are leads, not findings."
    title = f"Post-mortem draft: {found.suspects[0].name}" if named else "Post-mortem draft"
    return document_html(title, lead, sections, charts(found.metrics, found.start))


def _timeline_row(event: Event) -> tuple[str, ...]:
    lasted = "" if event.end is None else format_duration(event.end - event.began)
    return _clock(event.began), event.host, event.event, event.severity, lasted, _summary(event)


def _summary(event: Event) -> str:
    return event.annotations.get("summary", "")


def _clock(time: float) -> str:
    return f"{datetime.fromtimestamp(time, UTC):%H:%M:%S}"
