"""Which of a file's columns holds the time, the host and the event."""

import re
from collections.abc import Iterable, Mapping, Sequence

from knockon.core.errors import InputError, did_you_mean

# The likeliest first, in lower case and without punctuation.
_USUAL = {
    "time": "time timestamp starttimestamp starttime startsat startedat start eventtime alarmtime alerttime "
    "datetime ts timeutc timestamputc firstoccurrence occurredat createdat activeat epoch unixtime date",
    "host": "host hostname node nodename instance device devicename server servername machine hostid nodeid "
    "deviceid instanceid serverid machineid computer",
    "event": "event eventname alertname alarm alarmname alert eventtype alarmtype alerttype alarmid "
    "alarmcode eventcode eventid alertid",
    "end": "end endtimestamp endtime endsat endedat resolvedat clearedat cleartime",
    "severity": "severity level",
    "onset": "onset",
}
LABEL_NAMES = frozenset(
    [
        "service",
        "node",
        "pod",
        "namespace",
        "cluster",
        "env",
        "environment",
        "team",
        "job",
        "instance",
        "container",
        "deployment",
        "statefulset",
        "daemonset",
        "region",
        "zone",
        "datacenter",
        "dc",
        "rack",
        "tenant",
        "app",
        "application",
        "component",
        "mountpoint",
    ]
)
ANNOTATION_NAMES = frozenset(("summary", "description", "runbook_url", "source_url"))
USUAL_NAMES = {role: names.split() for role, names in _USUAL.items()}
# These also name other things, so they don't make a file one of events.
VAGUE_EVENT_NAMES = ["kind", "type", "name", "message", "problem"]
# In a table to learn from, these are as likely to be features.
VAGUE_TIME_NAMES = ["start", "epoch"]
# Beside a lone `value`, these say which attribute it is.
ATTRIBUTE_NAMES = ["metric", "metricname", "attribute", "field", "measurement"]
# These may as well describe the host.
VAGUE_ATTRIBUTE_NAMES = ["name", "key"]

_CODE = re.compile(r"(?i:column1|table|severity|p?id|.*[\W_]id)|.*[a-z]I[dD]")


def plain(name: str) -> str:
    return re.sub(r"[\W_]+", "", name).lower()


def is_usual(name: str) -> bool:
    return any(plain(name) in names for names in USUAL_NAMES.values())


def is_a_code(name: str) -> bool:
    """Whether a column's numbers only count or label the rows.

    >>> [name for name in ("ID", "record_id", "EventId", "column1", "humid", "cpu") if is_a_code(name)]
    ['ID', 'record_id', 'EventId', 'column1']
    """
    return bool(_CODE.fullmatch(name))


def find_column(wanted: Sequence[str], names: Sequence[str]) -> str | None:
    """The first of the wanted names that is there, at the top or nested as in `labels.alertname`."""
    nested = {plain(name.rpartition(".")[2]): name for name in reversed(names)}
    top = {plain(name): name for name in reversed(names)}
    return next((level[name] for level in (top, nested) for name in wanted if name in level), None)


def find_roles(names: Sequence[str], chosen: Mapping[str, str], where: str) -> dict[str, str]:
    """The column for each role that has one: the user's choice, or else a usual name."""
    roles = {}
    for role, name in chosen.items():
        found = name if name in names else find_column([plain(name)], names)
        if found is None:
            raise InputError(f"{where}: there is no column {name!r}; {did_you_mean(name, names)}")
        roles[role] = found
    free = [name for name in names if name not in roles.values()]
    for role, usual in USUAL_NAMES.items():
        if role not in roles and (found := find_column(usual, free)):
            roles[role] = found
    # Zabbix's export has both. Elsewhere a recovery time is as likely to be a duration.
    if find_column(["problem"], names) and (end := find_column(["recoverytime"], names)):
        roles.setdefault("end", end)
    return roles


def refuse_case_twins(names: Iterable[str], where: str = "") -> None:
    """SQL and the store would fold `rx` and `RX` into one column, with only one of a row's two values."""
    spellings: dict[str, str] = {}
    for name in names:
        if (twin := spellings.setdefault(name.lower(), name)) != name:
            cause = f"the columns {twin!r} and {name!r} differ only in letter case; rename one"
            raise InputError(f"{where}: {cause}" if where else cause)


def distinct_names(names: list[str]) -> list[str]:
    """
    >>> distinct_names(["host", "time", "host"])
    ['host', 'time', 'host_2']
    """
    return [
        f"{name}_{seen + 1}" if (seen := names[:at].count(name)) else name for at, name in enumerate(names)
    ]
