"""Timing and printing, the same for every benchmark."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path

TEST_DATA = Path(os.environ.get("KNOCKON_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
KNOCKON = [sys.executable, "-m", "knockon"]

Part = Callable[[str], Iterable[Sequence[object]]]  # given a scratch folder, it yields the rows of a table


def best_seconds(work: Callable[[], object], repeats: int = 5, budget_s: float = 3) -> float:
    """The fastest of `repeats` runs, or of as many as start within the budget."""
    times: list[float] = []
    while len(times) < repeats and sum(times) < budget_s:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def time_command(*args: object) -> tuple[float, float]:
    """Seconds and peak MiB of one whole knockon command."""
    start = time.perf_counter()
    process = subprocess.Popen([*KNOCKON, *map(str, args)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"knockon {args} failed")
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Markdown, a row as soon as it is measured."""
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n|{' --- |' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(_cell, row))} |", flush=True)


def run_parts(parts: Mapping[Part, tuple[str, Sequence[str]]], only_if_named: Collection[Part] = ()) -> None:
    """Print the parts named on the command line, or else the usual ones, under their titles and headers."""
    by_name = {part.__name__: part for part in parts}
    if unknown := set(sys.argv[1:]) - set(by_name):
        sys.exit(f"There is no part {min(unknown)}. The parts are {', '.join(by_name)}.")
    chosen = [by_name[name] for name in sys.argv[1:]] or [part for part in parts if part not in only_if_named]
    with tempfile.TemporaryDirectory() as folder:
        for part in chosen:
            print_table(*parts[part], part(folder))


def _cell(value: object) -> str:
    if isinstance(value, float) and abs(value) < 1000:
        return f"{value:.3g}"
    return f"{value:,.0f}" if isinstance(value, int | float) else str(value)
