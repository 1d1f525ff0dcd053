"""What a job is asked to do, and what its process and the super node tell each other."""

import re
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from msgspec import Meta, Struct, field

from knockon.core.errors import InputError
from knockon.core.names import EventName
from knockon.core.rules import By
from knockon.core.settings import Settings
from knockon.core.times import Duration
from knockon.sources.options import ReadOptions

if TYPE_CHECKING:
    from knockon.learn.settings import Training

RULES_FILE, MODEL_FILE = "rules.json", "model.pmml"

Moment = Annotated[str | None, Meta(description="A date, or how long ago, such as 14d.")]
MinCount = Annotated[int, Meta(ge=2, le=1_000_000)]
Report = dict[str, str | int | float]


def ten_minutes() -> Duration:
    """A factory, since msgspec cannot put a `Duration` in a schema as a default."""
    return Duration(600)


def in_parameters(message: str) -> str:
    """A message of the command line, with the API's parameters in place of its options.

    >>> in_parameters("give --date-order")
    'give `date_order`'
    """
    return re.sub(r"(?<![\w-])--([a-z][a-z-]+)", lambda found: f"`{found[1].replace('-', '_')}`", message)


class _Task(Settings, frozen=True, kw_only=True, tag_field="kind"):
    since: Moment = None
    until: Moment = None


class MineTask(_Task, frozen=True, kw_only=True, tag="mine"):
    window: Duration = field(default_factory=ten_minutes)
    by: By = "all"
    min_count: MinCount = 5

    def __post_init__(self) -> None:
        if not self.window:
            raise InputError("the window must be longer than 0 s")


class AnomalyTask(_Task, frozen=True, kw_only=True, tag="anomaly"):
    false_alarms: Annotated[float, Meta(gt=0, lt=1)] = 0.001


class ForecastTask(_Task, frozen=True, kw_only=True, tag="forecast"):
    event: EventName
    within: Duration = field(default_factory=ten_minutes)


def training_of(task: AnomalyTask | ForecastTask) -> "Training":
    from knockon.learn.settings import Training  # Its package loads numba.

    if isinstance(task, AnomalyTask):
        return Training(learner="anomaly", false_alarms=task.false_alarms)
    return Training(learner="forecast", event=task.event, within=task.within)


Task = MineTask | AnomalyTask | ForecastTask


class Upload(Struct, frozen=True):
    """A file to mine, and how to read it."""

    name: str
    columns: dict[str, str]
    timezone: str
    options: dict[str, Any] = {}  # the others of `ReadOptions.typed`

    def read_options(self, task: Task) -> ReadOptions:
        typed = ReadOptions.typed(timezone=self.timezone, since=task.since, until=task.until, **self.options)
        return replace(typed, columns={**typed.columns, **self.columns})


class Order(Struct, frozen=True, kw_only=True):
    """The first line of a job's standard input. Paths and addresses come from the server, never a caller."""

    task: Task
    source: str
    folder: Path
    hosts: tuple[str, ...] | None = None  # a project's patterns, or the whole fleet
    upload: Upload | None = None  # or the source is the store
    cluster: str | None = None
    topology: Path | None = None
    summaries: Path | None = None


class JobProgress(Struct, frozen=True, tag="Step"):
    stage: str
    done: int = 0
    total: int = 0  # 0 when unknown


class HasRead(Struct, frozen=True, tag=True):
    """An upload was read, and this is what was understood of it."""

    understood: str


class Recall(Struct, frozen=True, tag=True):
    """The run needs what agents hold. It waits for a line on its standard input."""


class Finished(Struct, frozen=True, tag=True):
    report: Report
    notes: list[str] = []


class Failed(Struct, frozen=True, tag=True):
    reason: str
    bad_input: bool
