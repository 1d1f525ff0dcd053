import socket
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import click

from knockon.cli._options import state_option

if TYPE_CHECKING:
    from knockon.core.events import Event


def _pairs(context: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for text in texts:
        name, equals, value = text.partition("=")
        if not (name and equals):
            raise click.BadParameter(f"write NAME=VALUE, not {text[:60]!r}")
        if pairs.setdefault(name, value) != value:
            raise click.BadParameter(f"{name[:60]!r} is given two values")
    return pairs


@click.command()
@click.argument("event", required=False)
@click.option(
    "--severity",
    type=click.Choice(["change", "info", "warning", "critical"], case_sensitive=False),
    default="warning",
    help="A change, such as a deploy, never notifies but can be the cause of an incident.",
)
@click.option(
    "--label",
    "labels",
    metavar="NAME=VALUE",
    multiple=True,
    callback=_pairs,
    help="Such as service=checkout.",
)
@click.option(
    "--annotation",
    "annotations",
    metavar="NAME=TEXT",
    multiple=True,
    callback=_pairs,
    help="Such as summary, description or runbook_url.",
)
@click.option("--time", metavar="TIME", help="When it happened.", show_default="now")
@click.option("--onset", metavar="TIME", help="When its condition began, if that was earlier.")
@click.option("--end", metavar="TIME", help="When it ended.")
@state_option("agent", "The agent's state folder.")
@click.option(
    "--server", metavar="URL", help="Post to this server, with the token in KNOCKON_TOKEN, and use no agent."
)
@click.option(
    "--host",
    metavar="NAME",
    help="With --server: what the event is about.",
    show_default="what its labels name, or this machine",
)
def command(event: str | None, state: str | None, server: str | None, **fields: Any) -> None:
    """Report one EVENT, or JSON lines from standard input, to the local agent or to a server.

    A line has "event", and may have "time", "onset", "end", "severity", "labels" and "annotations"; the
    options fill in what it lacks. On exit 0 all are on disk, whether or not the agent is running.
    """
    from knockon.agent.event_lines import Line, read_lines, to_event

    if event is None and sys.stdin.isatty():
        raise click.UsageError("give an EVENT, or pipe JSON lines in")
    if server is not None and state:
        raise click.UsageError("give --state for the local agent or --server, not both")
    if fields["host"] and server is None:
        raise click.UsageError("--host needs --server: an agent reports only for its own host")
    options = Line(event or "", **fields)
    events = read_lines(sys.stdin.buffer, options) if event is None else [to_event(options)]
    if server is None:
        _hand_to_agent(state, events)
    else:
        _post(server, events)


def _hand_to_agent(state: str | None, events: Iterable["Event"]) -> None:
    from knockon.agent.emit import emit
    from knockon.agent.wakeup import PIPE_FILE
    from knockon.core.folders import state_folder
    from knockon.core.wire import Occurrence

    folder = state_folder("agent", state)
    emit(folder, map(Occurrence.of, events))
    if not (folder / PIPE_FILE).exists():
        click.echo(
            f"No agent has run with --state {folder} yet; what was emitted waits there for one. "
            "On a machine without an agent, use --server.",
            err=True,
        )


def _post(server: str, events: Iterable["Event"]) -> None:
    import msgspec

    from knockon.cli._api import call_api
    from knockon.core.labels import FLEET, host_of

    def host(event: "Event") -> str:
        return event.host or (socket.gethostname() if (named := host_of(event.labels)) == FLEET else named)

    call_api(server, "POST", "events", [msgspec.to_builtins(each) | {"host": host(each)} for each in events])
