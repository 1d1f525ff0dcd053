"""Turns an Alertmanager configuration into a `[notify]` table, and names what has no equivalent."""

import json
import re
import secrets
from base64 import b64encode
from collections.abc import Iterator
from email.utils import formataddr, getaddresses
from pathlib import Path
from typing import Any, TypeGuard

import msgspec
import yaml
from msgspec import Struct, field

from knockon.core.errors import InputError
from knockon.core.matchers import Matcher, Matchers, parse_matchers
from knockon.core.settings import convert_settings
from knockon.notify.settings import NotifySettings

MAX_NODES = 1_000_000
"""In the file, once its aliases are written out."""

Table = dict[str, Any]

_ALERTMANAGER_URL = "http://127.0.0.1:9093"
_TRUE = ("true", "yes", "on", "y")
_TIMES = {"group_wait": "group_wait", "repeat_interval": "repeat_every"}


class _TextLoader(yaml.SafeLoader):
    """Reads scalars as text, as Alertmanager does for labels: `no` and `09:00` are not a boolean and 540."""

    yaml_implicit_resolvers = {  # noqa: RUF012
        first: [each for each in resolvers if each[0].endswith((":merge", ":null"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }


class _Route(Struct, forbid_unknown_fields=True):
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
    routes: list["_Route"] = []

    def walk(self) -> Iterator["_Route"]:
        yield self
        for child in self.routes:
            yield from child.walk()

    def all_matchers(self) -> Matchers:
        equal = (Matcher(name, "=", value) for name, value in self.match.items())
        like = (Matcher(name, "=~", value) for name, value in self.match_re.items())
        return Matchers((*equal, *like, *parse_matchers(self.matchers)))


class _Period(Struct, forbid_unknown_fields=True):
    times: list[dict[str, str]] = []
    weekdays: list[str] = []
    days_of_month: list[str] = []
    months: list[str] = []
    years: list[str] = []
    location: str = ""


class _NamedPeriods(Struct, forbid_unknown_fields=True):
    name: str
    time_intervals: list[_Period] = []


class _File(Struct):
    route: _Route
    receivers: list[Table]
    defaults: Table = field(default_factory=dict, name="global")
    time_intervals: list[_NamedPeriods] = []
    mute_time_intervals: list[_NamedPeriods] = []
    inhibit_rules: list[Any] = []
    templates: list[Any] = []


class _NoEquivalentError(Exception):
    pass


class Conversion:
    """`table` holds the settings, and `notes` what could not be carried over. Raises InputError."""

    def __init__(self, path: str | Path) -> None:
        self._file = file = _read(path)
        self.notes: list[str] = []
        self._receivers: list[Table] = []
        self._names: dict[str, list[str]] = {}  # each integration of a receiver becomes a receiver
        try:
            self._matchers = [matcher for route in file.route.walk() for matcher in route.all_matchers()]
            self._convert_receivers()
            root = self._root()
        except InputError as error:
            raise InputError(f"{path}: {error}") from error
        self.table: Table = {
            "update_every": file.route.group_interval,
            "receivers": self._receivers,
            "routes": [root],
            "time_intervals": list(self._intervals()),
        }
        self.table = _without_empty(self.table)
        self.settings = convert_settings(self.table, NotifySettings, where=f"{path}, once converted")
        self._note_the_rest()

    def as_toml(self) -> str:
        notes = [f"# Not carried over: {json.dumps(note, ensure_ascii=False)[1:-1]}" for note in self.notes]
        return "\n".join([*notes, "", "[notify]", *_toml(self.table, "notify")])

    def _root(self) -> Table:
        if not self._file.route.receiver:
            raise InputError("the outermost `route` needs a `receiver`")
        on_severity = (each for each in self._matchers if each.name == "severity")
        differs = any(each.accepts("") != each.accepts("warning") for each in on_severity)
        return {"min_severity": "info", "assume_warning": False if differs else None} | self._route(
            self._file.route
        )

    def _route(self, route: _Route) -> Table:
        if route.receiver and route.receiver not in self._names:
            raise InputError(f"a route names the receiver {route.receiver!r}, which is not defined")
        return {
            "receivers": self._names.get(route.receiver),
            "matchers": route.all_matchers().texts(),
            "continue": route.continue_.lower() in _TRUE or None,
            **{ours: getattr(route, theirs) for theirs, ours in _TIMES.items()},
            "mute_time_intervals": route.mute_time_intervals,
            "active_time_intervals": route.active_time_intervals,
            "routes": list(map(self._route, route.routes)),
        }

    def _intervals(self) -> Iterator[Table]:
        for named in (*self._file.time_intervals, *self._file.mute_time_intervals):
            for period in named.time_intervals or [_Period(years=["1"])]:  # With no period, it is never.
                times = [f"{each.get('start_time')}-{each.get('end_time')}" for each in period.times]
                yield {"name": named.name} | msgspec.structs.asdict(period) | {"times": times}

    def _convert_receivers(self) -> None:
        used = {route.receiver for route in self._file.route.walk()}
        taken = {str(receiver.get("name")) for receiver in self._file.receivers}
        for receiver in self._file.receivers:
            if (name := str(receiver.get("name"))) not in used:
                self.notes.append(f"the receiver {name}, which no route names")
                continue
            lists = {key: value for key, value in receiver.items() if key != "name"}
            configs = convert_settings(lists, dict[str, list[Table]], where=f"the receiver {name}")
            tables = [self._integration(name, kind, dict(each)) for kind in configs for each in configs[kind]]
            self._names[name] = []
            for table in [each for index, each in enumerate(tables) if each not in tables[:index]] or [
                {"type": "discard"}
            ]:
                unique = f"{name}-{table['type']}" if self._names[name] else name
                while self._names[name] and unique in taken:
                    unique += "+"
                taken.add(unique)
                self._names[name].append(unique)
                self._receivers.append({"name": unique} | table)

    def _integration(self, name: str, kind: str, config: Table) -> Table:
        converters = {
            "webhook_configs": self._webhook,
            "slack_configs": self._slack,
            "pagerduty_configs": self._pagerduty,
            "email_configs": self._email,
        }
        try:
            if kind not in converters:
                raise _NoEquivalentError("knockon has no such receiver")
            table = converters[kind](config)
        except _NoEquivalentError as reason:
            self.notes.append(
                f"{kind} of {name}: {reason}. Its alerts go to Alertmanager at {_ALERTMANAGER_URL}: set that "
                "`url`, and there remove the receivers that knockon now tells itself"
            )
            split_by = sorted({matcher.name for matcher in self._matchers} - {"severity"})
            return {"type": "alertmanager", "url": _ALERTMANAGER_URL, "split_by": split_by}
        if kind == "webhook_configs":
            self.notes.append(f"the body of the webhook {name}: it gets knockon's, signed with a new secret")
        if config.get("send_resolved", "").lower() in _TRUE:
            del config["send_resolved"]
        if config:
            self.notes.append(f"{', '.join(config)} in {kind} of {name}")
        return table

    def _take(self, config: Table, key: str, default_key: str = "", required: bool = True) -> str:
        """Remove a setting from the receiver's, or find it under `global`."""
        value = config.pop(key, None) or self._file.defaults.get(default_key, "")
        if not value and (f"{key}_file" in config or f"{default_key}_file" in self._file.defaults):
            raise _NoEquivalentError(f"its {key} is in a file")
        if not isinstance(value, str) or "{{" in value:
            raise _NoEquivalentError(f"its {key} is a template")
        if required and not value:
            raise _NoEquivalentError(f"it has no {key}")
        return value

    def _webhook(self, config: Table) -> Table:
        if config.get("http_config") or self._file.defaults.get("http_config"):
            raise _NoEquivalentError("it needs an http_config")
        secret = f"whsec_{b64encode(secrets.token_bytes(32)).decode()}"
        return {"type": "webhook", "url": self._take(config, "url"), "secret": secret}

    def _slack(self, config: Table) -> Table:
        url = self._take(config, "api_url", "slack_api_url")
        if url.endswith("/chat.postMessage"):
            raise _NoEquivalentError("it uses a bot's token, which a slack receiver takes as `token`")
        return {"type": "slack", "url": url}

    def _pagerduty(self, config: Table) -> Table:
        url = self._take(config, "url", "pagerduty_url", required=False)
        return {"type": "pagerduty", "routing_key": self._take(config, "routing_key"), "url": url}

    def _email(self, config: Table) -> Table:
        smarthost = re.fullmatch(r"\[?(.+?)\]?:(\d+)", self._take(config, "smarthost", "smtp_smarthost"))
        if not smarthost:
            raise _NoEquivalentError("its smarthost is not a host and a port")
        username, password, require_tls = (
            self._take(config, key, f"smtp_{key}", required=False)
            for key in ("auth_username", "auth_password", "require_tls")
        )
        if username and not password:
            raise _NoEquivalentError("it logs in without a password")
        encrypted = password or (require_tls or "true").lower() in _TRUE
        return {
            "type": "email",
            "host": smarthost[1],
            "port": int(smarthost[2]),
            "security": "tls" if smarthost[2] == "465" else "starttls" if encrypted else "none",
            "username": username,
            "password": username and password,
            "sender": self._take(config, "from", "smtp_from"),
            "to": list(map(formataddr, getaddresses([self._take(config, "to")]))),
        }

    def _note_the_rest(self) -> None:
        file, routes = self._file, list(self._file.route.walk())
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
        self.notes += [note for note, applies in left_out.items() if applies]


def _read(path: str | Path) -> _File:
    try:
        document = yaml.load(Path(path).read_bytes(), _TextLoader)
        return convert_settings(_without_nulls(document, iter(range(MAX_NODES))), _File, where=str(path))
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


def _without_empty(table: Table) -> Table:
    return {
        key: list(map(_without_empty, value)) if _holds_tables(value) else value
        for key, value in table.items()
        if value or value is False
    }


def _holds_tables(value: object) -> TypeGuard[list[Table]]:
    return isinstance(value, list) and any(isinstance(each, dict) for each in value)


def _toml(table: Table, path: str) -> Iterator[str]:
    indent = "  " * max(path.count(".") - 1, 0)
    for key, value in table.items():
        if not _holds_tables(value):
            yield f"{indent}{key} = {_toml_value(value)}"
    for key, value in table.items():
        for inner in value if _holds_tables(value) else ():
            yield f"\n{'  ' * path.count('.')}[[{path}.{key}]]"
            yield from _toml(inner, f"{path}.{key}")


def _toml_value(value: object) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_toml_value, value))}]"
    if isinstance(value, str) and '"' in value and "'" not in value and value.isprintable():
        return f"'{value}'"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", r"\u007f")
