"""Which of a file's columns holds the time, the host and the event."""

import re
from collections.abc import Mapping, Sequence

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
}
USUAL_NAMES = {role: names.split() for role, names in _USUAL.items()}
# These also name other things, so they don't make a file one of events.
VAGUE_EVENT_NAMES = ["kind", "type", "name", "message"]
# In a table to learn from, these are as likely to be features.
VAGUE_TIME_NAMES = ["start", "epoch"]


def plain(name: str) -> str:
    return re.sub(r"[\W_]+", "", name).lower()


def is_usual(name: str) -> bool:
    return any(plain(name) in names for names in USUAL_NAMES.values())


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
    return roles
