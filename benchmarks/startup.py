"""The commands whose input has no size."""

from collections.abc import Iterator
from contextlib import chdir
from pathlib import Path

from benchmarks._harness import run_parts, time_command

COMMANDS = ("--help", "--version", "mine --help", "notify --config server.toml")
RECEIVER = '[[notify.receivers]]\ntype = "pagerduty"\nname = "on-call"\nrouting_key = "only-listed"\n'


def startup(folder: str) -> Iterator[tuple[object, ...]]:
    with chdir(folder):
        Path("server.toml").write_text(RECEIVER)
        for command in COMMANDS:
            yield f"`knockon {command}`", min(time_command(*command.split())[0] for _ in range(3))
        yield "`knockon demo`", time_command("demo")[0]


if __name__ == "__main__":
    run_parts({startup: ("Start-up", ["command", "seconds"])})
