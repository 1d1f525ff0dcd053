"""The layouts of well-known tools' exports. Each only declares where the one reader finds things.

To add one, list an `Export` in `EXPORTS`.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from knockon.core.events import Severity


@dataclass(frozen=True)
class Export:
    """In `columns`, each value is SQL over text, and `{name}` is a column: null if the file lacks it."""

    name: str
    needs: tuple[str, ...]  # the columns by which it is known; `a|b` is either
    columns: Mapping[str, str]  # for a role, `labels` as `a=b,c=d`, `labels.NAME` or `annotations.NAME`
    severities: Mapping[str, Severity] = field(default_factory=dict)  # where it differs from the one table
    mask_numbers: Literal["always", "if needed", "never"] = "never"  # in the kind, where that is a message
    lines: tuple[str, ...] = ()  # for a log: patterns whose groups are the columns


def _windows_time(column: str) -> str:
    """PowerShell 5 writes a time in JSON as /Date(1700000000000)/."""
    return f"CASE WHEN {column} ^@ '/Date(' THEN {column}[7:19] ELSE {column} END"


_SYSLOG_TIME = r"\w{3} [ \d]?\d \d\d:\d\d:\d\d(?:\.\d+)?|\d{4}-\d\d-\d\dT\S+"
_WINDOWS_AUDITS: dict[str, Severity] = {
    **dict.fromkeys(("successaudit", "audit success", "8", "0", "4"), "info"),
    **dict.fromkeys(("failureaudit", "audit failure", "16"), "warning"),
}

EXPORTS = (
    Export(
        "Zabbix problems",
        ("Problem", "Recovery time", "Time"),
        {
            "time": "{Time}",
            "end": "{Recovery time}",
            "host": "{Host}",
            "event": "{Problem}",
            "severity": "{Severity}",
            "labels": "{Tags}",
        },
        {"not classified": "info"},
        "if needed",
    ),
    Export(
        "Zabbix's API",  # problem.get has `r_clock`, and event.get has `value`
        ("eventid", "clock", "name", "severity"),
        {
            "time": "{clock}",
            "end": "{r_clock}",
            "host": "try({hosts}->>'$[0].host')",
            "event": "{name}",
            "severity": "{severity}",
            "status": "CASE {value} WHEN '0' THEN 'ok' ELSE 'firing' END",
        },
        {"0": "info", "1": "info", "2": "warning", "3": "warning", "4": "critical", "5": "critical"},
        "if needed",
    ),
    Export(
        "a Nagios or Icinga log",
        ("time", "entry", "host", "service", "state", "state_type"),
        {
            "time": "{time}",
            "host": "{host}",
            "event": "coalesce({service}, 'HostDown')",
            "severity": "{state}",
            # CURRENT lines restate every state at midnight, so they start nothing.
            "status": "CASE WHEN {entry} IS NULL THEN 'noted' WHEN {state} IN ('OK', 'UP') THEN 'ok' "
            "WHEN {entry} ^@ 'CURRENT' THEN 'noted' "
            "WHEN {state_type} = 'SOFT' THEN 'pending' ELSE 'firing' END",
            "annotations.summary": "{output}",
        },
        lines=(
            r"^\[(?P<time>[^\]]+)\] (?P<entry>SERVICE ALERT|CURRENT SERVICE STATE): "
            r"(?P<host>[^;]*);(?P<service>[^;]*);(?P<state>\w+);(?P<state_type>\w+);\d+;?(?P<output>.*)",
            r"^\[(?P<time>[^\]]+)\] (?P<entry>HOST ALERT|CURRENT HOST STATE): "
            r"(?P<host>[^;]*);(?P<state>\w+);(?P<state_type>\w+);\d+;?(?P<output>.*)",
            r"^\[(?P<time>\d{10})\] ",
        ),
    ),
    Export(
        "Icinga 2's own log",  # at the level `notice`
        ("time", "facility", "host", "service", "state", "state_type"),
        {
            "time": "{time}",
            "host": "{host}",
            "event": "coalesce({service}, 'HostDown')",
            "severity": "{state}",
            "status": "CASE WHEN {state} IS NULL THEN 'noted' WHEN {state} IN ('OK', 'UP') THEN 'ok' "
            "WHEN {state_type} = 'soft' THEN 'pending' ELSE 'firing' END",
        },
        lines=(
            r"^\[(?P<time>\d{4}-[^\]]+)\] (?:debug|notice|information|warning|critical)/(?P<facility>\w+): "
            r"(?:State Change: Checkable '?(?P<host>[^!']+?)(?:!(?P<service>.+?))?'? "
            r"(?P<state_type>hard|soft) state change from \w+ to (?P<state>\w+))?",
        ),
    ),
    Export(
        "Nagios's or Icinga's state history",  # from Livestatus or a database, where a state is a number
        ("host_name", "service_description", "state", "state_time|event_time|time"),
        {
            "time": "coalesce({state_time}, {event_time}, {time})",
            "host": "{host_name}",
            "event": "coalesce({service_description}, 'HostDown')",
            "severity": "{state}",
            "status": "CASE WHEN upper({state}) IN ('0', 'OK', 'UP') THEN 'ok' "
            "WHEN upper({state_type}) IN ('0', 'SOFT') THEN 'pending' ELSE 'firing' END",
            "annotations.summary": "coalesce({output}, {plugin_output})",
        },
        {"1": "warning", "3": "warning"},
    ),
    Export(
        "Netcool alerts",
        ("FirstOccurrence", "Node", "Summary", "Severity"),
        {"time": "{FirstOccurrence}", "host": "{Node}", "event": "{Summary}", "severity": "{Severity}"},
        {"0": "info", "1": "warning", "2": "warning", "3": "warning", "4": "critical", "5": "critical"},
        "if needed",
    ),
    Export(
        "Datadog events",
        ("date_happened", "title", "alert_type"),
        {
            "time": "{date_happened}",
            "host": "{host}",
            "event": r"regexp_replace({title}, '^(\[[^\]]*\] +)+', '')",
            "severity": "{alert_type}",
            "status": "CASE WHEN contains({title}, '[Recovered') THEN 'ok' "
            r"WHEN regexp_matches({title}, '\[(Re-)?(Triggered|Warn)') THEN 'firing' ELSE 'once' END",
            "labels": "{tags}",
        },
        {"success": "info"},
        "if needed",
    ),
    Export(
        "Prometheus's active alerts",
        ("activeAt", "labels.alertname", "state"),
        {
            "time": "{activeAt}",
            "event": "{labels.alertname}",
            "severity": "{labels.severity}",
            "status": "CASE {state} WHEN 'pending' THEN 'noted' ELSE 'once' END",
        },
    ),
    Export(
        "PagerDuty incidents",
        ("incident_number", "urgency|service_name|service.summary", "created_on|created_at"),
        {
            "time": "coalesce({created_on}, {created_at})",
            "end": "coalesce({resolved_on}, {resolved_at}, "
            "CASE {status} WHEN 'resolved' THEN {last_status_change_at} END)",
            # Alertmanager begins a title with the count of its alerts.
            "event": r"regexp_replace(coalesce({title}, {description}), '^\[FIRING:\d+\] +', '')",
            "severity": "{urgency}",
            "labels.service": "coalesce({service_name}, {service.summary})",
            "labels.team": "{team_name}",
        },
        mask_numbers="if needed",
    ),
    Export(
        "Opsgenie alerts",
        ("TinyID", "Message", "CreatedAt|CreatedAtDate"),
        {
            "time": "coalesce({CreatedAt}, {CreatedAtDate})",
            "host": "{Entity}",
            "event": r"regexp_replace({Message}, '\[FIRING:\d+\] +', '')",
            "severity": "{Priority}",
            "labels": "{Tags}",
            "labels.team": "CASE WHEN {Teams}[1] != '[' THEN {Teams} END",
        },
        mask_numbers="if needed",
    ),
    Export(
        "Kubernetes events",
        ("reason", "involvedObject.name|regarding.name"),
        {
            "time": "coalesce({firstTimestamp}, {eventTime}, {deprecatedFirstTimestamp}, {lastTimestamp}, "
            "{metadata.creationTimestamp})",
            "host": "coalesce({involvedObject.name}, {regarding.name})",
            "event": "coalesce({reason}, 'Unknown')",
            "severity": "{type}",
            "labels": "lower(coalesce({involvedObject.kind}, {regarding.kind})) || '=' || "
            "coalesce({involvedObject.name}, {regarding.name})",
            "labels.namespace": "coalesce({involvedObject.namespace}, {regarding.namespace})",
            "annotations.summary": "coalesce({message}, {note})",
        },
    ),
    Export(
        "Alertmanager's alerts",
        ("startsAt", "labels.alertname", "status|status.state"),
        {
            "time": "{startsAt}",
            # The end of an alert that still fires is only when it would expire.
            "end": "CASE {status} WHEN 'resolved' THEN {endsAt} END",
            "event": "{labels.alertname}",
            "severity": "{labels.severity}",
            "annotations.source_url": "{generatorURL}",
        },
    ),
    Export(
        "CloudWatch alarm history",
        ("AlarmName", "Timestamp", "HistoryData|HistorySummary"),
        {
            "time": "{Timestamp}",
            "event": "{AlarmName}",
            "status": "CASE WHEN {HistoryItemType} != 'StateUpdate' THEN 'noted' WHEN coalesce("
            "{HistorySummary} LIKE '% to ALARM', try({HistoryData}->>'$.newState.stateValue') = 'ALARM') "
            "THEN 'firing' ELSE 'ok' END",
        },
    ),
    Export(
        "the systemd journal",
        ("__REALTIME_TIMESTAMP", "MESSAGE"),
        {
            "time": "{__REALTIME_TIMESTAMP}",
            "host": "{_HOSTNAME}",
            "event": "concat_ws(': ', coalesce({SYSLOG_IDENTIFIER}, {_COMM}, 'journal'), {MESSAGE})",
            "severity": "coalesce({PRIORITY}, '6')",
            "annotations.summary": "{MESSAGE}",
        },
        mask_numbers="always",
    ),
    Export(
        "syslog",
        ("stamp", "hostname", "program", "text", "pri"),
        {
            "time": "{stamp}",
            "host": "{hostname}",
            "event": "coalesce({program} || ': ' || {text}, {text}, {program}, 'syslog')",
            "severity": "({pri}::INTEGER % 8)::VARCHAR",
            "annotations.summary": "{text}",
        },
        mask_numbers="always",
        lines=(
            rf"^(?:<(?P<pri>\d{{1,3}})>)?(?P<stamp>{_SYSLOG_TIME}) (?P<hostname>[\w.:-]+) "
            r"(?P<program>[^\s\[:]+)(?:\[\d+\])?: ?(?P<text>.*)",
            r"^<(?P<pri>\d{1,3})>1 (?P<stamp>\S+) (?P<hostname>\S+) (?P<program>\S+) \S+ \S+ "
            r"(?:-|(?:\[(?:\\.|[^\]\\])*\])+) ?(?P<text>.*)",
        ),
    ),
    Export(
        "a Windows event log",  # from Get-EventLog
        ("TimeGenerated", "Source", "EventID|InstanceId", "EntryType"),
        {
            "time": _windows_time("{TimeGenerated}"),
            "host": "{MachineName}",
            "event": "concat_ws(' ', {Source}, coalesce({EventID}, {InstanceId}))",
            "severity": "{EntryType}",
            "annotations.summary": "{Message}",
        },
        {**_WINDOWS_AUDITS, "2": "warning"},
    ),
    Export(
        "a Windows event log",  # from Get-WinEvent or the Event Viewer
        (
            "TimeCreated|Date and Time",
            "ProviderName|Source",
            "Id|Event ID",
            "Level|LevelDisplayName|Keywords",
        ),
        {
            "time": "coalesce(" + _windows_time("{TimeCreated}") + ", {Date and Time})",
            "host": "coalesce({MachineName}, {Computer})",
            "event": "concat_ws(' ', coalesce({ProviderName}, {Source}), coalesce({Event ID}, {Id}))",
            "severity": "coalesce({Level}, {LevelDisplayName}, {Keywords})",
            "annotations.summary": "{Message}",
        },
        {**_WINDOWS_AUDITS, "3": "warning"},
    ),
)

UNNAMED_LAST_COLUMN = {"Task Category": "Message"}
"""After a header's last name, a column that it leaves out. The Windows Event Viewer's CSV has one."""


def log_patterns(start: str) -> dict[str, str]:
    """The patterns of the known log that begins with this text; none if it is no such log."""
    lines = start.strip().splitlines()[:3]
    for export in EXPORTS:
        if any(re.match(pattern, line) for pattern in export.lines for line in lines):
            return {f"{export.name} {number}": pattern for number, pattern in enumerate(export.lines)}
    return {}
