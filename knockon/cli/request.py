import json
from contextlib import suppress
from typing import Any
from urllib.parse import quote

import click

from knockon.cli._api import call_api
from knockon.cli._options import DURATION, format_option
from knockon.core.errors import KnockonError

server_option = click.option(
    "--server",
    metavar="URL",
    default="http://127.0.0.1:8470",
    envvar="KNOCKON_SERVER",
    show_envvar=True,
    help="The super node. Its token is read from KNOCKON_TOKEN.",
)


@click.group()
def command() -> None:
    """Ask hosts for attributes and thresholds, through the super node."""


@command.command()
@click.argument("attributes", nargs=-1, required=True)
@click.option(
    "--host", "hosts", metavar="GLOB", multiple=True, help="Which hosts.", show_default="all of yours"
)
@click.option("--interval", type=DURATION, help="How often to sample.", show_default="each agent's own")
@click.option("--duration", type=DURATION, help="When it ends.", show_default="when cancelled")
@click.option("--above", type=float, help="Start an event when an attribute is above this.")
@click.option("--below", type=float, help="Start an event when an attribute is below this.")
@click.option("--recover", type=float, help="The level at which the event ends.", show_default="the same")
@click.option("--hold", type=DURATION, help="How long the level must be passed first.")
@click.option("--event", help="The event's name.", show_default="ATTRIBUTE_high or _low")
@click.option("--severity", type=click.Choice(["info", "warning", "critical"], False), show_default="info")
@server_option
@format_option
def create(
    attributes: tuple[str, ...],
    hosts: tuple[str, ...],
    interval: float | None,
    duration: float | None,
    recover: float | None,
    server: str,
    output_format: str,
    **threshold: str | float | None,
) -> None:
    """Have hosts send ATTRIBUTES (names or globs), and watch them with a threshold."""
    threshold["recover_above" if threshold["above"] is None else "recover_below"] = recover
    given = {name: value for name, value in threshold.items() if value is not None}
    body = {
        "hosts": hosts or None,
        "attributes": attributes,
        "thresholds": [{"attribute": attribute, **given} for attribute in attributes if given],
        "interval": interval,
        "duration": duration,
    }
    _print([call_api(server, "POST", "requests", body)], output_format)
    with suppress(KnockonError):  # The request is made, even if the store is away.
        for doubt in call_api(server, "POST", "requests/preview", body)["doubts"]:
            click.echo(doubt, err=True)


@command.command("list")
@click.option("--all", "everything", is_flag=True, help="Also those that have ended.")
@server_option
@format_option
def list_(everything: bool, server: str, output_format: str) -> None:
    """List requests, with the hosts that have taken each."""
    state, requests, offset = "all" if everything else "active", [], 0
    while offset is not None:
        page = call_api(server, "GET", f"requests?state={state}&limit=1000&offset={offset}")
        requests += page["items"]
        offset = page["next_offset"]
    _print(requests, output_format)


@command.command()
@click.argument("request_id", metavar="ID")
@server_option
def cancel(request_id: str, server: str) -> None:
    """Cancel a request."""
    call_api(server, "DELETE", f"requests/{quote(request_id, safe='')}")


@command.command()
@server_option
def recall(server: str) -> None:
    """Have agents send the rare events that they hold, and wait until these are stored."""
    if hosts := call_api(server, "POST", "recall")["still_holding"]:
        raise KnockonError(f"{len(hosts)} hosts, such as {hosts[0]!r}, will send theirs when they are back")


def _print(requests: list[dict[str, Any]], output_format: str) -> None:
    if output_format == "json":
        click.echo(json.dumps(requests, indent=1))
        return
    import pyarrow as pa

    from knockon.cli._output import print_rows

    def cell(request: dict[str, Any], name: str) -> str | None:
        value = request[name]
        if name == "thresholds":
            value = [_describe(threshold) for threshold in value]
        elif name == "until" and value:
            value = f"{value[:19]}Z"
        return ", ".join(value) if isinstance(value, list) else None if value is None else str(value)

    names = "id state hosts attributes thresholds interval_s until taken_by waiting_for"
    columns = {
        name: pa.array([cell(request, name) for request in requests], pa.string()) for name in names.split()
    }
    print_rows(pa.table(columns), output_format)


def _describe(threshold: dict[str, Any]) -> str:
    level = f"> {threshold['above']:g}" if "above" in threshold else f"< {threshold['below']:g}"
    return f"{threshold.get('attribute', '*')} {level} ({threshold['severity']})"
