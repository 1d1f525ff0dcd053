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
}
USUAL_NAMES = {role: names.split() for role, names in _USUAL.items()}

# In a file of events there are more candidates, in tiers. Past the first, a column's cells must fit too.
_TIERS = {
    "time": (
        _USUAL["time"],
        "createdon created creationtime openedat opened opentime raisedat raised raisedtime raisetime "
        "firedat triggeredat triggertime occurred occurtime occurredon firsttimestamp firstseen "
        "startdatetime startdate started timegenerated timecreated dateandtime eventdate datehappened "
        "detectedat clock",
    ),
    "end": (
        _USUAL["end"],
        "resolvedon resolved resolvedtime resolutiontime recoverytime recoveredat cleared clearedtime "
        "clearedon closedat closedon closed closetime enddatetime enddate ended",
    ),
    "onset": ("onset",),
    "severity": (
        "severity level",
        "sev perceivedseverity alarmseverity alertseverity loglevel priority urgency",
    ),
    "status": (
        "status state newstate currentstate alertstate alarmstate alertstatus alarmstatus eventstatus",
        "action eventaction transition notificationtype eventtype type event severity level",
    ),
    "host": (
        _USUAL["host"],
        "machinename computername resource resourcename ci cmdbci configurationitem ne nename networkelement "
        "parent managedobject entity entityname asset system target object source ip ipaddress",
    ),
    "event": (
        "event eventname alertname alarm alarmname alert",
        "check checkname servicedescription trigger triggername problem rulename alertrule monitor "
        "monitorname conditionname sensor eventtemplate signature searchname",
        "eventtype alarmtype alerttype",
        "alarmid alarmcode eventcode eventid alertid",
        "kind type name reason rule probablecause",
        "title summary subject shortdescription message msg description text content",
        "category class",
    ),
}
EVENT_NAMES = {role: [names.split() for names in tiers] for role, tiers in _TIERS.items()}
# Columns of free text, whose numbers may differ within one kind of event.
MESSAGE_NAMES = ["problem", *EVENT_NAMES["event"][5]]

_LABELS = (
    "service node pod namespace cluster env environment team job instance container deployment statefulset "
    "daemonset region zone datacenter dc rack tenant app application component mountpoint interface"
)
LABEL_NAMES = {name: name for name in _LABELS.split()} | {"servicename": "service", "teamname": "team"}
ANNOTATION_NAMES = {
    name.replace("_", ""): name for name in ("summary", "description", "runbook_url", "source_url")
}
# In a table to learn from, these are as likely to be features.
VAGUE_TIME_NAMES = ["start", "epoch"]
# Beside a lone `value`, these say which attribute it is.
ATTRIBUTE_NAMES = ["metric", "metricname", "attribute", "field", "measurement"]
# These may as well describe the host.
VAGUE_ATTRIBUTE_NAMES = ["name", "key"]

_CODE = re.compile(r"(?i:column1|table|severity|p?id|.*[\W_]id)|.*[a-z]I[dD]")


def plain(name: str) -> str:
    """In lower case, and with only its letters and digits."""
    return re.sub(r"[\W_]+", "", name).lower()


def last_part(name: str) -> str:
    """What a nested column is called, in lower case and with only its letters and digits.

    >>> [last_part(name) for name in ("tags.Env", "_source.host.name", "check.metadata.name")]
    ['env', 'hostname', 'checkname']
    """
    return plain(re.sub(r"(\.metadata)?\.name$", "name", name).rpartition(".")[2])


def is_usual(name: str) -> bool:
    """Whether a column of this name could hold some part of an event."""
    return any(plain(name) in names for tiers in EVENT_NAMES.values() for names in tiers)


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


def column_named(name: str, names: Sequence[str], where: str) -> str:
    """The column that a user means by a name."""
    if found := name if name in names else find_column([plain(name)], names):
        return found
    raise InputError(f"{where}: there is no column {name!r}; {did_you_mean(name, names)}")


def no_such_role(roles: Sequence[str], names: Sequence[str], where: str) -> InputError:
    return InputError(
        f"{where}: no {' or '.join(roles)} column among {listed(names)}; "
        f"name yours with --columns {','.join(f'{role}=NAME' for role in roles)}, or give a log a --pattern"
    )


def listed(names: Sequence[str]) -> str:
    """The first few names, for a message."""
    return ", ".join(repr(name[:40]) for name in names[:20])


def find_roles(names: Sequence[str], chosen: Mapping[str, str], where: str) -> dict[str, str]:
    """The column for each role that has one: the user's choice, or else a usual name."""
    roles = {role: column_named(name, names, where) for role, name in chosen.items() if name}
    free = [name for name in names if name not in roles.values()]
    for role, usual in USUAL_NAMES.items():
        if role not in chosen and (found := find_column(usual, free)):
            roles[role] = found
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
