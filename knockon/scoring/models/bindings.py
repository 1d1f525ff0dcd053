"""How a PMML model is put to work: on which hosts, with which features, and when it raises an event."""

from pathlib import Path

from msgspec import Struct, field, structs

from knockon.core.events import Event, Severity
from knockon.core.settings import Settings
from knockon.core.times import Duration


class Binding(Settings, frozen=True, kw_only=True):
    """A model that `knockon train` made carries its own output, levels and event; these override them."""

    hosts: tuple[str, ...] = ("*",)
    features: dict[str, str] = field(default_factory=dict)  # by input; any other's name is its feature
    output: str | None = None
    above: float | None = None
    below: float | None = None
    recover_below: float | None = None
    recover_above: float | None = None
    hold: Duration = field(default_factory=Duration)
    event: str | None = None
    severity: Severity | None = None


class ModelBinding(Binding, frozen=True, kw_only=True):
    name: str
    file: Path


class Window(Struct, array_like=True):
    """What a model's features keep of one attribute, or one kind of event, of one host."""

    host: str
    of_events: bool
    source: str
    times: list[float]
    values: list[float]


def ended(start: Event, end: float) -> Event:
    """The record that ends a model's event."""
    return structs.replace(start, end=max(end, start.time), lasting=False)
