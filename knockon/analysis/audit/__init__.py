"""What a history of alerts cost in pages, and what would save some."""

from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
from msgspec import Struct

from knockon.analysis.audit.firings import Firings
from knockon.analysis.audit.followers import Follower, followers, inhibit_rules
from knockon.analysis.audit.noise import NoisyAlert, noisy_alerts
from knockon.analysis.audit.pages import grouped_pages, knockon_pages
from knockon.core.errors import InputError
from knockon.core.events import SEVERITIES, Severity
from knockon.core.things import Topology
from knockon.engine.arrays import Integers

MOST_LISTED = 50
TEAM_LABELS = ("team", "owner", "squad")


class Pages(Struct):
    as_they_were: int = 0  # one for each alert
    grouped: int = 0  # by the given labels
    with_knockon: int = 0


class Audit(Struct, kw_only=True):
    first: datetime
    last: datetime
    alerts: int
    paging_severity: Severity
    group_by: list[str]
    pages: Pages
    pages_by_team: dict[str, Pages]  # the busiest first; "" is no team
    pages_by_hour: list[Pages]  # of the day, in UTC
    noisiest: list[NoisyAlert]
    flapping: list[NoisyAlert]
    followers: list[Follower]
    inhibit_rules: str  # YAML


def audit(events: pa.Table, group_by: Sequence[str], topology: Topology | None = None) -> Audit:
    """`events` are as `read_events` gives them."""
    if not len(firings := Firings(events)):
        raise InputError("there are no warning or critical alerts in this period")
    team_label = next((name for name in TEAM_LABELS if name in firings.label_names), TEAM_LABELS[0])
    teams, team_names = firings.label(team_label)

    def times_and_teams(rows: Integers) -> list[tuple[float, str]]:
        names = [team_names[team] for team in teams[rows].tolist()]
        return list(zip(firings.time[rows].tolist(), names, strict=True))

    severity = SEVERITIES[firings.severity.max()]
    with ThreadPoolExecutor(1) as beside:  # The replay can use only one core.
        search = beside.submit(followers, firings)
        replayed = list(knockon_pages(events, severity, topology))
    ways = (
        times_and_teams(np.flatnonzero(firings.pages)),
        times_and_teams(grouped_pages(firings, group_by)),
        [(event.time, event.labels.get(team_label, "")) for event in replayed],
    )
    by_team = [Counter(team for _, team in way) for way in ways]
    by_hour = [Counter(int(time // 3600 % 24) for time, _ in way) for way in ways]
    following = search.result()
    kinds = noisy_alerts(firings, {each.never_without for each in following if each.inhibited})
    return Audit(
        first=datetime.fromtimestamp(firings.time.min(), UTC),
        last=datetime.fromtimestamp(firings.time.max(), UTC),
        alerts=len(firings),
        paging_severity=severity,
        group_by=list(group_by),
        pages=Pages(*map(len, ways)),
        pages_by_team={team: Pages(*(way[team] for way in by_team)) for team, _ in by_team[0].most_common()},
        pages_by_hour=[Pages(*(way[hour] for way in by_hour)) for hour in range(24)],
        noisiest=kinds[:MOST_LISTED],
        flapping=sorted((each for each in kinds if each.flaps), key=lambda each: -each.flaps)[:MOST_LISTED],
        followers=following,
        inhibit_rules=inhibit_rules(following),
    )
