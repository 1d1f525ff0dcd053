"""The rules file: what `knockon mine` finds and live scoring applies."""

import math
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Annotated, Literal
from zoneinfo import available_timezones

import msgspec
from msgspec import Meta, Struct

from knockon.core.errors import InputError
from knockon.core.events import Item, Labels, Severity

RULES_VERSION = 2  # version 1 had no labels, `same`, `hold_s` or calendars, so it reads as it is
MAX_SECONDS = 10**9  # of a window, a lag or a period: about 30 years

Share = Annotated[float, Meta(ge=0, le=1)]
Seconds = Annotated[float, Meta(ge=0, le=MAX_SECONDS)]
Period = Annotated[float, Meta(ge=0.001, le=MAX_SECONDS)]
By = Literal["all", "host-event", "event"]  # every level, or only one

_time_zones = cache(available_timezones)


class Lag(Struct, frozen=True):
    p10: Seconds
    p50: Seconds
    p90: Seconds


class LagHistogram(Struct, frozen=True):
    """`counts[i]` consequents came between `edges_s[i]` and `edges_s[i + 1]` after the antecedent."""

    edges_s: list[float]
    counts: list[int]


class Lifetime(Struct, frozen=True):
    first: datetime
    last: datetime


class Example(Struct, frozen=True):
    """The antecedent was complete on `host` at `time`, and the consequent came `lag_s` later."""

    time: datetime
    host: str
    lag_s: Seconds
    neighbour: str | None = None  # where the consequent came, if the rule landed on a neighbour


class Reach(Struct, frozen=True):
    """Where a rule between kinds lands: the chance on the antecedent's host, and on each neighbour of it."""

    same_host: Share
    neighbour: Share


class Rule(Struct, frozen=True, kw_only=True):
    """After the antecedent's items start, the consequent starts within the window.

    A rule that an operator writes needs only its items and a confidence.
    """

    antecedent: Annotated[tuple[Item, ...], Meta(min_length=1)]
    consequent: Item
    same: tuple[str, ...] | None = None  # see `shared`
    count: int = 0
    episodes: int = 0  # of the antecedent within the lifetime; the consequent followed `count` of them
    confidence: Share
    lift: float | None = None
    q_value: float | None = None
    lag_s: Lag | None = None  # from onset to onset
    hold_s: Seconds = 0  # from the consequent's onset to when it fires, usually
    lifetime: Lifetime | None = None
    lag_histogram: LagHistogram | None = None
    probability: Share | None = None  # for the next episode: the confidence, tempered where episodes are few
    reach: Reach | None = None  # only between kinds
    severity: Severity | None = None  # the consequent's usual one
    examples: tuple[Example, ...] = ()

    @property
    def shared(self) -> tuple[str, ...]:
        """The labels whose values both sides must share. "host" stands for the host.

        Without `same`, a rule between bare kinds holds on one host. With `same: []` it joins any two.
        """
        if self.same is not None:
            return self.same
        labelled = any(item.labels for item in (*self.antecedent, self.consequent))
        hosts = {item.host for item in self.antecedent} - {None}
        return ("host",) if self.consequent.host is None and not labelled and len(hosts) <= 1 else ()

    def __str__(self) -> str:
        return f"{' + '.join(map(str, self.antecedent))} → {self.consequent}"


class Schedule(Struct, frozen=True, kw_only=True):
    """An item that comes by the clock: at `phase_s + k * period_s` since the epoch, within `tolerance_s`."""

    host: str | None = None
    event: str
    labels: Labels = {}
    period_s: Period
    phase_s: Seconds | None = None
    tolerance_s: Seconds | None = None
    time_zone: str = "UTC"  # `phase_s`, `days` and `hours` are by its clock
    days: tuple[Annotated[int, Meta(ge=0, le=6)], ...] | None = None  # Monday is 0; None is every day
    hours: tuple[Annotated[int, Meta(ge=0, le=23)], ...] | None = None
    other_zones: tuple[str, ...] | None = None  # whose clock changes the history allows too; None is any
    count: int = 0
    reliability: Share | None = None  # the share of the ticks within its lifetime at which it came
    lifetime: Lifetime | None = None
    severity: Severity | None = None

    def __post_init__(self) -> None:
        zones = {self.time_zone, *(self.other_zones or ())}
        if zones != {"UTC"} and (unknown := zones - _time_zones()):
            raise ValueError(f"there is no time zone {min(unknown)!r}")

    @property
    def item(self) -> Item:
        return Item(host=self.host, event=self.event, labels=self.labels)


class Storm(Struct, frozen=True, kw_only=True):
    """Items that start together across the fleet, with no cause among them."""

    items: tuple[Item, ...]
    count: int = 0
    span_s: Seconds | None = None  # from a storm's first start to its last, usually
    times: tuple[datetime, ...] = ()  # when the latest ones began


class Flapping(Struct, frozen=True, kw_only=True):
    """An item whose repeats come further apart than the usual episode gap."""

    host: str | None = None
    event: str
    labels: Labels = {}
    episode_gap_s: Seconds


class History(Struct, frozen=True):
    """What was mined."""

    first: datetime
    last: datetime
    events: int
    hosts: int
    items: int


class RuleSet(Struct, kw_only=True):
    version: int = RULES_VERSION
    window_s: Period = 600
    rules: list[Rule]
    schedules: list[Schedule] = []
    storms: list[Storm] = []
    by: By = "all"
    episode_gap_s: Seconds = 60  # a start this soon after the item's last is a repeat, not a new episode
    flapping: list[Flapping] = []
    topology: list[tuple[str, str]] = []  # neighbouring hosts, each pair once
    history: History | None = None
    notes: list[str] = []  # what was left out, or why nothing was found and what to try

    def to_json(self) -> str:
        """The rules file, as `knockon mine --format json` prints it."""
        return msgspec.json.format(msgspec.json.encode(self), indent=1).decode()


class _Versioned(Struct):
    version: int = RULES_VERSION


def check_version(version: int) -> None:
    """Refuse rules that a newer knockon wrote."""
    if not 1 <= version <= RULES_VERSION:
        raise InputError(f"its version is {version}, and this knockon reads versions 1 to {RULES_VERSION}")


def read_rules(path: str | Path) -> RuleSet:
    try:
        text = Path(path).read_text(encoding="utf-8-sig")
        check_version(msgspec.json.decode(text, type=_Versioned, strict=False).version)
        rule_set = msgspec.json.decode(text, type=RuleSet, strict=False)
        if not all(math.isfinite(rule.lift or 0) for rule in rule_set.rules):
            raise ValueError("a rule's lift is not a finite number")
        return msgspec.structs.replace(rule_set, version=RULES_VERSION)
    except (InputError, OSError, ValueError, RecursionError, msgspec.DecodeError) as error:
        raise InputError(f"{path}: cannot read the rules: {error}") from error
