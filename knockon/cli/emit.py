import sys
from pathlib import Path
from typing import Literal

import click


@click.command()
@click.argument("event", required=False)
@click.option(
    "--severity",
    type=click.Choice(["info", "warning", "critical"], case_sensitive=False),
    default="warning",
    help="For events that state none.",
)
@click.option(
    "--state",
    type=click.Path(file_okay=False, path_type=Path),
    help="The agent's state folder.",
    show_default="~/.local/state/knockon/agent",
)
def command(event: str | None, severity: Literal["info", "warning", "critical"], state: Path | None) -> None:
    """Hand the local agent one EVENT, or JSON lines from standard input.

    A line has "event", and may have "time", "severity" and "end". On exit 0 all are on disk, whether or not
    the agent is running; otherwise none is.
    """
    from knockon.agent.emit import Line, emit, read_lines, to_occurrence
    from knockon.agent.spool_file import DOORBELL_FILE
    from knockon.core.folders import default_state

    if event is None and sys.stdin.isatty():
        raise click.UsageError("give an EVENT, or pipe JSON lines in")
    events = (
        read_lines(sys.stdin.buffer, severity) if event is None else [to_occurrence(Line(event), severity)]
    )
    state = state or default_state("agent")
    emit(state, events)
    if not (state / DOORBELL_FILE).exists():
        click.echo(
            f"No agent has run with --state {state} yet; what was emitted waits there for one.", err=True
        )
