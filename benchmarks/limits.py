"""Try each limit of docs/limits.md at its real size, under a cap on memory and time.

A limit's trial is the tests marked `@pytest.mark.limit(ROW)`, where ROW is the first cell of its row. They
run in a process of their own, which is killed, with all that it started, once past a cap.
`python -m benchmarks.limits CSV spool` tries only the rows that contain one of those words.
"""

import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from typing import NamedTuple

import psutil

from benchmarks._harness import print_table
from testbed.limits import stated_limits, trials

CAP_MIB = 3072
CAP_S = 180


class Outcome(NamedTuple):
    verdict: str
    seconds: float
    peak_mib: float


def resident_mib(processes: list[psutil.Process]) -> float:
    total = 0
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            total += process.memory_info().rss
    return total / 2**20


def run_capped(tests: list[str]) -> Outcome:
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryDirectory() as scratch:
        command = [sys.executable, "-m", "pytest", "-q", "-m", "limit", f"--basetemp={scratch}", *tests]
        trial = psutil.Popen(command, stdout=output, stderr=subprocess.STDOUT)
        start, seconds, peak = time.perf_counter(), 0.0, 0.0
        while trial.poll() is None:
            family = [trial, *trial.children(recursive=True)]
            seconds, peak = time.perf_counter() - start, max(peak, resident_mib(family))
            if peak > CAP_MIB or seconds > CAP_S:
                for process in family:
                    with suppress(psutil.NoSuchProcess):
                        process.kill()
                return Outcome("past the cap", seconds, peak)
            time.sleep(0.05)
        output.seek(0)
        report = output.read()
    if trial.returncode or "SKIPPED" in report:
        print(report, file=sys.stderr)
        return Outcome("failed", seconds, peak)
    return Outcome("holds", seconds, peak)


def main(*words: str) -> None:
    tests, outcomes = trials(), []

    def try_limit(row: str) -> tuple[object, ...]:
        outcomes.append(run_capped(tests[row]) if row in tests else Outcome("has no trial", 0, 0))
        return row, *outcomes[-1]

    rows = [row for row in stated_limits() if any(word in row for word in words or [""])]
    title = f"Limits, within {CAP_MIB:,} MiB and {CAP_S} s"
    print_table(title, ["limit", "verdict", "seconds", "peak MiB"], map(try_limit, rows))
    sys.exit(any(outcome.verdict != "holds" for outcome in outcomes))


if __name__ == "__main__":
    main(*sys.argv[1:])
