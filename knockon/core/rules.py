"""The rules file: what `knockon mine` finds and live scoring applies."""

from datetime import datetime
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from knockon.core.errors import InputError
from knockon.core.events import Item

RULES_VERSION = 1

Share = Annotated[float, Meta(ge=0, le=1)]
Seconds = Annotated[float, Meta(ge=0)]
Period = Annotated[float, Meta(gt=0)]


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


class Rule(Struct, frozen=True, kw_only=True):
    """After the antecedent's items start, the consequent starts within the window.

    A rule that an operator writes needs only its items and a confidence.
    """

    antecedent: Annotated[tuple[Item, ...], Meta(min_length=1)]
    consequent: Item
    count: int = 0
    episodes: int = 0  # of the antecedent within the lifetime; the consequent followed `count` of them
    confidence: Share
    lift: float | None = None
    q_value: float | None = None
    lag_s: Lag | None = None
    lifetime: Lifetime | None = None
    lag_histogram: LagHistogram | None = None

    def __str__(self) -> str:
        return f"{' + '.join(map(str, self.antecedent))} → {self.consequent}"


class Schedule(Struct, frozen=True, kw_only=True):
    """An item that comes by the clock."""

    host: str | None = None
    event: str
    period_s: Period


class Storm(Struct, frozen=True, kw_only=True):
    """Items that start together across the fleet, with no cause among them."""

    items: tuple[Item, ...]
    count: int = 0


class RuleSet(Struct, kw_only=True):
    version: int = RULES_VERSION
    window_s: Period = 600
    rules: list[Rule]
    schedules: list[Schedule] = []
    storms: list[Storm] = []


class _Versioned(Struct):
    version: int = RULES_VERSION


def read_rules(path: str | Path) -> RuleSet:
    try:
        text = Path(path).read_text(encoding="utf-8-sig")
        if (version := msgspec.json.decode(text, type=_Versioned).version) != RULES_VERSION:
            raise ValueError(f"its version is {version}, and this knockon reads version {RULES_VERSION}")
        return msgspec.json.decode(text, type=RuleSet)
    except (OSError, ValueError, RecursionError, msgspec.DecodeError) as error:
        raise InputError(f"{path}: cannot read the rules: {error}") from error
