"""Turns an Alertmanager configuration into a `[notify]` table, and names what has no equivalent."""

import json
from collections.abc import Iterator
from pathlib import Path

import msgspec

from knockon.core.errors import InputError
from knockon.core.settings import convert_settings
from knockon.notify.from_alertmanager.config import TRUE, PeriodConfig, RouteConfig, Table, read_config
from knockon.notify.from_alertmanager.receivers import ConvertedReceivers
from knockon.notify.from_alertmanager.toml_text import toml_lines, without_empty
from knockon.notify.settings import NotifySettings

_TIMES = {"group_wait": "group_wait", "repeat_interval": "repeat_every"}


class Conversion:
    """`notes` say what could not be carried over into `settings`. Raises InputError."""

    def __init__(self, path: str | Path) -> None:
        self._config = file = read_config(path)
        try:
            self._receivers = ConvertedReceivers(file)
            root = self._root()
        except InputError as error:
            raise InputError(f"{path}: {error}") from error
        table = {
            "update_every": file.route.group_interval,
            "receivers": self._receivers.tables,
            "routes": [root],
            "time_intervals": list(self._intervals()),
        }
        self._table = without_empty(table)
        self.settings = convert_settings(self._table, NotifySettings, where=f"{path}, once converted")
        self.notes = self._receivers.notes + self._left_out()

    def as_toml(self) -> str:
        notes = [f"# Not carried over: {json.dumps(note, ensure_ascii=False)[1:-1]}" for note in self.notes]
        return "\n".join([*notes, "", "[notify]", *toml_lines(self._table, "notify")])

    def _root(self) -> Table:
        if not self._config.route.receiver:
            raise InputError("the outermost `route` needs a `receiver`")
        on_severity = (each for each in self._config.route.matchers_within() if each.name == "severity")
        differs = any(each.accepts("") != each.accepts("warning") for each in on_severity)
        defaults = {"min_severity": "info", "assume_warning": False if differs else None}
        return defaults | self._route(self._config.route)

    def _route(self, route: RouteConfig) -> Table:
        if route.receiver and route.receiver not in self._receivers.names:
            raise InputError(f"a route names the receiver {route.receiver!r}, which is not defined")
        return {
            "receivers": self._receivers.names.get(route.receiver),
            "matchers": route.all_matchers().texts(),
            "continue": route.continue_.lower() in TRUE or None,
            **{ours: getattr(route, theirs) for theirs, ours in _TIMES.items()},
            "mute_time_intervals": route.mute_time_intervals,
            "active_time_intervals": route.active_time_intervals,
            "routes": list(map(self._route, route.routes)),
        }

    def _intervals(self) -> Iterator[Table]:
        for named in (*self._config.time_intervals, *self._config.mute_time_intervals):
            for period in named.time_intervals or [PeriodConfig(years=["1"])]:  # With no period, it is never.
                times = [f"{each.get('start_time')}-{each.get('end_time')}" for each in period.times]
                yield {"name": named.name} | msgspec.structs.asdict(period) | {"times": times}

    def _left_out(self) -> list[str]:
        file, routes = self._config, list(self._config.route.walk())
        left_out = {
            "group_by: knockon groups alerts into incidents by itself": any(each.group_by for each in routes),
            "group_interval of inner routes: `update_every` holds for all": any(
                e.group_interval for e in routes[1:]
            ),
            "inhibit_rules: an alert that they would hide is told with its incident": file.inhibit_rules,
            "templates: knockon writes its own messages": file.templates,
            "http_config under global": file.defaults.get("http_config"),
            "alerts of severity info or none: they are routed, but never notify": True,
        }
        return [note for note, applies in left_out.items() if applies]
