"""An agent's settings. configs/agent.toml explains each."""

import socket
from itertools import chain
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from msgspec import Meta, field

from knockon.agent.spool_file import DEFAULT_SPOOL_MIB
from knockon.core.errors import InputError
from knockon.core.events import Labels
from knockon.core.folders import default_state
from knockon.core.labels import check_labels
from knockon.core.mqtt import MqttSettings, parse_broker_url
from knockon.core.names import check_host_name
from knockon.core.requests import check_interval
from knockon.core.settings import Settings
from knockon.core.thresholds import Threshold
from knockon.core.times import Duration
from knockon.core.wire import LAST_TIME

SystemCollector = Literal["cpu", "memory", "load", "pressure", "disks", "network"]
Name = Annotated[str, Meta(min_length=1, max_length=60)]


class FilterSettings(Settings, frozen=True, kw_only=True):
    min_count: Annotated[int, Meta(ge=1, le=100)] = 5
    slot: Duration = Duration(60)
    horizon: Duration = Duration(30 * 86400)

    def __post_init__(self) -> None:
        if not 1 <= self.slot <= self.horizon <= LAST_TIME:
            raise InputError("`slot` must be at least 1 s, and `horizon` between that and a century")


class ProcessSettings(Settings, frozen=True, kw_only=True):
    name: Name
    match: str | None = None  # a glob over process names; by default `name`


class CustomSettings(Settings, frozen=True, kw_only=True):
    name: Name
    every: Duration = Duration(0)  # by default with each sample
    timeout: Duration = Duration(10)


class CommandSettings(CustomSettings, frozen=True, kw_only=True):
    run: Annotated[tuple[str, ...], Meta(min_length=1)]
    every: Duration = Duration(30)
    timeout: Duration = Duration(30)  # Plugins give up after 10 or 15 s, and then say why.
    alert: bool = True


class FileSettings(CustomSettings, frozen=True, kw_only=True):
    path: Path


class EndpointSettings(CustomSettings, frozen=True, kw_only=True):
    url: str
    metrics: tuple[str, ...] = ("*",)


class LogSettings(CustomSettings, frozen=True, kw_only=True):
    path: Path
    pattern: str


class PluginSettings(CustomSettings, frozen=True, kw_only=True):
    options: dict[str, Any] = field(default_factory=dict)


class AgentSettings(Settings, frozen=True, kw_only=True):
    host: str = field(default_factory=socket.gethostname)
    labels: Labels = field(default_factory=dict)
    broker: str = "mqtt://127.0.0.1:1883"
    state: Path = field(default_factory=lambda: default_state("agent"))
    interval: Duration = Duration(5)
    send_every: Duration = Duration(5)
    heartbeat: Duration = Duration(10)
    samples: Literal["all", "requested", "none"] = "all"
    spool_mib: Annotated[int, Meta(ge=1)] = DEFAULT_SPOOL_MIB
    collectors: tuple[SystemCollector, ...] = get_args(SystemCollector)
    default_thresholds: bool = True
    mqtt: MqttSettings = MqttSettings()
    filter: FilterSettings = FilterSettings()
    thresholds: tuple[Threshold, ...] = field(default=(), name="threshold")
    processes: tuple[ProcessSettings, ...] = field(default=(), name="process")
    commands: tuple[CommandSettings, ...] = field(default=(), name="command")
    files: tuple[FileSettings, ...] = field(default=(), name="file")
    endpoints: tuple[EndpointSettings, ...] = field(default=(), name="prometheus")
    logs: tuple[LogSettings, ...] = field(default=(), name="log")
    plugins: tuple[PluginSettings, ...] = field(default=(), name="plugin")

    def __post_init__(self) -> None:
        check_host_name(self.host)
        check_labels(self.labels)
        parse_broker_url(self.broker)
        check_interval(min(self.interval, self.send_every))
        if not 0.1 <= self.heartbeat <= 86400:
            raise InputError("`heartbeat` must be between 0.1 s and a day")
        if any(threshold.attribute in ("", "*") for threshold in self.thresholds):
            raise InputError("each threshold needs an `attribute`")
        globs = [each.attribute for each in self.thresholds] + [each.match or "" for each in self.processes]
        for glob in chain(globs, *(each.metrics for each in self.endpoints)):
            if "[" in glob:  # It would match nothing, in silence.
                raise InputError(f"{glob!r}: a glob has only * and ?, and no [sets]")
