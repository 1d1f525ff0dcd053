"""An audit in words and tables."""

from msgspec.structs import astuple

from knockon.analysis.audit import Audit, Pages
from knockon.analysis.audit.noise import FLAP_S, NoisyAlert
from knockon.core.times import format_duration
from knockon.core.words import plural
from knockon.render.documents import Section
from knockon.render.templating import percent

_SHOWN = 10
_WAYS = ("#as they were", "#grouped", "#with knockon")
_HOURS_IN_A_ROW = 3


def lead(found: Audit) -> str:
    """The sentence above the tables."""
    period = f"from {found.first:%Y-%m-%d %H:%M} to {found.last:%Y-%m-%d %H:%M} UTC"
    return f"{plural(found.alerts, 'alert')} {period}. Each {found.paging_severity} one counts as a page."


def sections(found: Audit) -> list[Section]:
    pages, hours = found.pages, found.pages_by_hour
    ways = (
        "as they were",
        f"grouped by {', '.join(found.group_by) or 'nothing'}",
        "with knockon, and rules mined from earlier days",
    )
    totals = [
        (way, f"{count:,}", percent(max(1 - count / pages.as_they_were, 0)))
        for way, count in zip(ways, astuple(pages), strict=True)
    ]
    followers = [
        (each.alertname, f"{each.firings:,}", each.never_without, ", ".join(each.equal))
        for each in found.followers[:_SHOWN]
    ]
    inhibits = "source_matchers" in found.inhibit_rules
    teams = [(team or "no team", *_counts(each)) for team, each in found.pages_by_team.items()]
    by_hour = [
        (f"{hour:02}:00 to {hour + _HOURS_IN_A_ROW:02}:00", *_counts(*hours[hour : hour + _HOURS_IN_A_ROW]))
        for hour in range(0, 24, _HOURS_IN_A_ROW)
    ]
    return [
        Section("Pages", "", ("", "#pages", "#saved"), totals),
        _noise("The noisiest alerts", "", found.noisiest),
        _noise("Flapping", f"firing again within {format_duration(FLAP_S)} of an end", found.flapping),
        Section(
            "Alerts that never fire without another",
            "" if followers else "None.",
            ("alert", "#fired", "never without", "on the same"),
            followers,
        ),
        Section(
            "Inhibit rules worth adding",
            "for alertmanager.yml" if inhibits else "None.",
            code=found.inhibit_rules if inhibits else "",
        ),
        Section("Pages by team", "", ("team", *_WAYS), teams[:_SHOWN]),
        Section("Pages by hour", "in UTC", ("hours", *_WAYS), by_hour),
    ]


def _counts(*parts: Pages) -> tuple[str, ...]:
    return tuple(f"{sum(way):,}" for way in zip(*map(astuple, parts), strict=True))


def _noise(title: str, note: str, alerts: list[NoisyAlert]) -> Section:
    header = ("alert", "#fired", "#pages", "#flaps", "#for", "a longer for")
    rows = [
        (
            each.alertname,
            f"{each.firings:,}",
            f"{each.pages:,}",
            f"{each.flaps:,}",
            _hold(each.for_s),
            _advice(each),
        )
        for each in alerts[:_SHOWN]
    ]
    return Section(title, note if rows else "None.", header, rows)


def _advice(alert: NoisyAlert) -> str:
    if not (hold := alert.suggestion):
        return ""
    quietened = percent(hold.quietened / alert.firings)
    return f"{_hold(hold.for_s)} quietens {quietened}, and delays the rest {format_duration(hold.delay_s)}"


def _hold(seconds: float) -> str:
    """As Prometheus writes it."""
    return f"{round(seconds / 60)}m" if seconds >= 60 else f"{round(seconds)}s"
