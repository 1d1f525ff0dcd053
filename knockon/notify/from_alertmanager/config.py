"""Reads an alertmanager.yml."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml
from msgspec import Struct, field

from knockon.core.errors import InputError
from knockon.core.matchers import Matcher, Matchers, parse_matchers
from knockon.core.settings import convert_settings

MAX_NODES = 1_000_000
"""In the file, once its aliases are written out."""

Table = dict[str, Any]

TRUE = ("true", "yes", "on", "y")


class _TextLoader(yaml.SafeLoader):
    """Reads scalars as text, as Alertmanager does for labels: `no` and `09:00` are not a boolean and 540."""

    yaml_implicit_resolvers = {  # noqa: RUF012
        first: [each for each in resolvers if each[0].endswith((":merge", ":null"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }


class RouteConfig(Struct, forbid_unknown_fields=True):
    receiver: str = ""
    match: dict[str, str] = {}
    match_re: dict[str, str] = {}
    matchers: list[str] = []
    continue_: str = field(default="false", name="continue")
    group_by: list[str] = []
    group_wait: str = ""
    group_interval: str = ""
    repeat_interval: str = ""
    mute_time_intervals: list[str] = []
    active_time_intervals: list[str] = []
    routes: list["RouteConfig"] = []

    def walk(self) -> Iterator["RouteConfig"]:
        yield self
        for child in self.routes:
            yield from child.walk()

    def all_matchers(self) -> Matchers:
        equal = (Matcher(name, "=", value) for name, value in self.match.items())
        like = (Matcher(name, "=~", value) for name, value in self.match_re.items())
        return Matchers((*equal, *like, *parse_matchers(self.matchers)))

    def matchers_within(self) -> list[Matcher]:
        return [matcher for route in self.walk() for matcher in route.all_matchers()]


class PeriodConfig(Struct, forbid_unknown_fields=True):
    times: list[dict[str, str]] = []
    weekdays: list[str] = []
    days_of_month: list[str] = []
    months: list[str] = []
    years: list[str] = []
    location: str = ""


class _NamedPeriods(Struct, forbid_unknown_fields=True):
    name: str
    time_intervals: list[PeriodConfig] = []


class AlertmanagerConfig(Struct):
    route: RouteConfig
    receivers: list[Table]
    defaults: Table = field(default_factory=dict, name="global")
    time_intervals: list[_NamedPeriods] = []
    mute_time_intervals: list[_NamedPeriods] = []
    inhibit_rules: list[Any] = []
    templates: list[Any] = []


def read_config(path: str | Path) -> AlertmanagerConfig:
    try:
        document = yaml.load(Path(path).read_bytes(), _TextLoader)
        return convert_settings(
            _without_nulls(document, iter(range(MAX_NODES))), AlertmanagerConfig, where=str(path)
        )
    except (OSError, yaml.YAMLError) as error:
        raise InputError(f"{path}: {' '.join(str(error).split())}") from error
    except RecursionError:
        raise InputError(f"{path}: it is nested too deeply, or an alias contains itself") from None


def _without_nulls(node: Any, budget: Iterator[int], keep_as_text: bool = False) -> Any:
    """A key with no value is as good as left out, but in `match` it asks for a missing label."""
    if next(budget, None) is None:
        raise InputError(f"the file has more than {MAX_NODES:,} values, with its aliases written out")
    if isinstance(node, dict):
        kept = (
            (key, "" if value is None else value)
            for key, value in node.items()
            if value is not None or keep_as_text
        )
        return {key: _without_nulls(value, budget, key in ("match", "match_re")) for key, value in kept}
    return [_without_nulls(each, budget) for each in node] if isinstance(node, list) else node
