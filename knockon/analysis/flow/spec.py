"""What a flow file may say."""

import re
from dataclasses import fields
from pathlib import Path
from typing import Any, Literal

from msgspec import field
from msgspec.structs import replace

from knockon.core.errors import InputError
from knockon.core.rules import By
from knockon.core.settings import Settings, load_settings
from knockon.core.thresholds import Threshold
from knockon.core.times import Duration
from knockon.sources.options import ReadOptions
from knockon.sources.spellings import DateOrder

FLOW_VERSION = 1


def the_one(table: Settings, keys: tuple[str, ...]) -> str:
    """Which of the keys a table has; it must have exactly one."""
    given = [key for key in keys if getattr(table, key) is not None]
    if len(given) != 1:
        found = f"has {' and '.join(given)}" if given else "has none"
        raise InputError(f"needs exactly one of {', '.join(keys)}, and {found}")
    return given[0]


class Source(Settings, frozen=True):
    file: str | None = None  # a path or a glob
    store: str | None = None
    read: Literal["rows", "events", "samples"] | None = None  # by default a file's rows, or a store's events
    patterns: dict[str, str] = field(default_factory=dict)  # makes the file a log
    columns: dict[str, str] = field(default_factory=dict)
    timezone: str = "UTC"
    date_order: DateOrder | None = None
    skip_bad_rows: bool = False
    since: Any = None
    until: Any = None
    labels: tuple[str, ...] | None = None
    severity_map: dict[str, str] = field(default_factory=dict)
    pattern: str | None = None
    encoding: str | None = None
    year: int | None = None

    def __post_init__(self) -> None:
        the_one(self, ("file", "store"))
        if self.file and self.read != "events" and (self.labels or self.severity_map):
            raise InputError('`labels` and `severity_map` need read = "events"')
        if self.patterns and (self.store or self.read):
            raise InputError("`patterns` go with a log `file`, and without `read`")
        if self.store and self.read == "rows":
            raise InputError("a store has `events` and `samples`")
        if self.file and self.read in (None, "rows") and (self.columns or self.since or self.until):
            raise InputError('`columns`, `since` and `until` need read = "events" or read = "samples"')

    @property
    def options(self) -> ReadOptions:
        since, until = (moment and str(moment) for moment in (self.since, self.until))  # TOML has dates
        given = {each.name: getattr(self, each.name) for each in fields(ReadOptions)}
        given.update(since=since, until=until)
        return ReadOptions(**given)


class Replace(Settings, frozen=True):
    column: str
    values: dict[str, str | int | float] | None = None
    pattern: str | None = None
    replacement: str = field(name="with", default="")

    def __post_init__(self) -> None:
        the_one(self, ("values", "pattern"))


class Cleanse(Settings, frozen=True):
    """Applied in the order of its fields."""

    ranges: dict[str, tuple[float, float]] = field(default_factory=dict)
    carry: tuple[str, ...] = ()
    fill: dict[str, str | int | float] = field(default_factory=dict)
    required: tuple[str, ...] = ()
    duplicates: bool | tuple[str, ...] = False


class MergeStep(Settings, frozen=True):
    source: Source
    on: tuple[str, ...] = ()
    how: Literal["left", "inner", "latest", "append"] = "left"

    def __post_init__(self) -> None:
        if bool(self.on) == (self.how == "append"):
            raise InputError('a merge needs `on`, unless it has how = "append"')


class Aggregate(Settings, frozen=True):
    values: dict[str, str]
    by: tuple[str, ...] = ()


class Resample(Settings, frozen=True):
    every: Duration
    values: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.every < 0.001:
            raise InputError("`every` is at least 1ms")


class FlowStep(Settings, frozen=True):
    name: str = ""
    select: tuple[str, ...] | None = None
    filter: str | None = None
    derive: dict[str, str] | None = None
    replace: Replace | None = None
    cleanse: Cleanse | None = None
    merge: MergeStep | None = None
    aggregate: Aggregate | None = None
    resample: Resample | None = None
    thresholds: tuple[Threshold, ...] | None = None

    def __post_init__(self) -> None:
        if not getattr(self, self.kind):
            raise InputError(f"`{self.kind}` is empty")

    @property
    def kind(self) -> str:
        return the_one(self, self.__struct_fields__[1:])


class Chart(Settings, frozen=True):
    kind: str = "series"
    x: str | None = None
    y: str | None = None
    by: str | None = None


class Mine(Settings, frozen=True):
    window: Duration = Duration(600)
    by: By = "all"
    topology: Path | None = None
    top: int | None = None


class Sink(Settings, frozen=True):
    """A store or a file. The file holds the rows, unless it is for a `chart`, `mine` or `train`."""

    file: Path | None = None
    store: str | None = None
    site: str = ""
    chart: Chart | None = None
    mine: Mine | None = None
    train: dict[str, Any] | None = None

    def __post_init__(self) -> None:
        the_one(self, ("file", "store"))
        if any(table is not None for table in (self.chart, self.mine, self.train)):
            the_one(self, ("store", "chart", "mine", "train"))


class Flow(Settings, frozen=True):
    source: Source
    steps: tuple[FlowStep, ...] = field(name="step", default=())
    sinks: tuple[Sink, ...] = field(name="sink", default=())
    version: int = FLOW_VERSION

    def __post_init__(self) -> None:
        if self.version > FLOW_VERSION:
            raise InputError(f"its version is {self.version}, and this knockon reads version {FLOW_VERSION}")
        if sum(sink.store is not None for sink in self.sinks) > 1:
            raise InputError("a flow writes to one store at most, since only one commit can be its last")


def load_flow(path: str | Path, source: str | None = None) -> Flow:
    """The flow in a file, reading `source` if that is given."""
    try:
        flow = load_settings(path, Flow)
    except InputError as error:
        raise InputError(
            re.sub(r"`(step|sink)\[(\d+)\]\.?([^`]*)`", _counted_from_one, str(error))
        ) from error
    if source:
        return replace(
            flow, source=replace(flow.source, **{"store" if flow.source.store else "file": source})
        )
    return flow


def _counted_from_one(place: re.Match[str]) -> str:
    table = f"{place[1]} {int(place[2]) + 1}"
    return f"`{place[3]}` in {table}" if place[3] else table
