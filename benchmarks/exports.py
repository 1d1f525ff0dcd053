"""Reading each tool's export, against a plain CSV file of as many rows. An argument sets the rows."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks._harness import KNOCKON, print_table
from knockon.sources.duck import connect

# Problems, repeats and recoveries of 6 kinds on 500 hosts.
ROWS = """CREATE TABLE rows AS SELECT range AS n, to_timestamp(1794276663 + range * 2) AS moment,
  'host-' || hash(range // 2) % 500 AS host, 'Trouble' || 'ABCDEF'[1 + (hash(-range // 2) % 6)::INT] AS kind,
  range % 2 = 1 AS over, strftime(moment, '%Y-%m-%dT%H:%M:%SZ') AS iso, epoch(moment)::BIGINT AS seconds,
  strftime(moment, '%-m/%-d/%Y %-I:%M:%S %p') AS american, strftime(moment, '%Y-%m-%d %I:%M:%S %p') AS twelve,
  'request ' || n || ' took ' || n % 977 || ' ms' AS text FROM range({})"""
LINES = "FORMAT csv, HEADER false, QUOTE '', DELIMITER '\t'"
FILES = {
    "plain.csv": "iso AS time, iso AS end, host, kind AS event, 'warning' AS severity",
    "zabbix.csv": "'High' AS Severity, twelve AS Time, twelve AS \"Recovery time\", 'RESOLVED' AS Status, "
    "host AS Host, kind AS Problem, 'class: os, scope: availability' AS Tags",
    "status-log.csv": "iso AS Timestamp, host AS Host, kind AS Check, if(over, 'OK', 'PROBLEM') AS Status",
    "pagerduty.csv": "n AS incident_number, kind AS description, host AS service_name, iso AS created_on, "
    "iso AS resolved_on, 'high' AS urgency",
    "opsgenie.csv": "n AS TinyID, kind AS Message, seconds * 1000 AS CreatedAt, iso AS CreatedAtDate, "
    "'platform' AS Teams",
    "windows.csv": "7000 AS EventID, host AS MachineName, 'Error' AS EntryType, text AS Message, "
    "kind AS Source, american AS TimeGenerated",
    "nagios.log": "format('[{}] SERVICE ALERT: {};{};{};HARD;3;{}', seconds, host, kind, "
    "if(over, 'OK', 'CRITICAL'), text)",
    "syslog.log": "format('{} {} {}[7]: {}', strftime(moment, '%b %d %H:%M:%S'), host, kind, text)",
    "journal.jsonl": "(seconds * 1000000)::TEXT AS __REALTIME_TIMESTAMP, host AS _HOSTNAME, '3' AS PRIORITY, "
    "kind AS SYSLOG_IDENTIFIER, text AS MESSAGE",
    "webhooks.jsonl": "'4' AS version, [{status: 'resolved', startsAt: iso, endsAt: iso, "
    "labels: {alertname: kind, instance: host || ':9100'}, annotations: {summary: kind}}] AS alerts",
    "kubernetes.json": "list({firstTimestamp: iso, reason: kind, type: 'Warning', message: text, "
    "involvedObject: {kind: 'Pod', name: host, namespace: 'shop'}} ORDER BY n) AS items",
    "cloudwatch.json": "list({AlarmName: host || kind, Timestamp: iso, HistoryItemType: 'StateUpdate', "
    "HistorySummary: if(over, 'Alarm updated from ALARM to OK', 'Alarm updated from OK to ALARM')} "
    "ORDER BY n DESC) AS AlarmHistoryItems",
}


def cpu_seconds(path: Path) -> float:
    command = [*KNOCKON, "query", "SELECT count(*) FROM events", "--file", str(path)]
    command += ["--year", "2026"] * (path.stem == "syslog")
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{path.name} was not read")
    return usage.ru_utime + usage.ru_stime


def readings(folder: Path, rows: int) -> Iterator[tuple[object, ...]]:
    database, plain = connect(), 0.0
    database.execute(ROWS.format(rows))
    for name, columns in FILES.items():
        path = folder / name
        form = {".csv": "FORMAT csv", ".log": LINES}.get(path.suffix, "FORMAT json")
        database.execute(f"COPY (SELECT {columns} FROM rows) TO '{path}' ({form})")
        seconds = cpu_seconds(path)
        plain = plain or seconds
        yield name, path.stat().st_size >> 20, seconds, seconds / plain
        path.unlink()


def main() -> None:
    rows = int(sys.argv[1]) if sys.argv[1:] else 1_000_000
    with tempfile.TemporaryDirectory() as scratch:
        header = ["file", "MiB", "CPU, s", "times the plain CSV's"]
        print_table(f"`knockon query --file` on {rows:,} rows", header, readings(Path(scratch), rows))


if __name__ == "__main__":
    main()
