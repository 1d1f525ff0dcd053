import json
import os
from typing import Any
from urllib.parse import quote

import click

from knockon.cli._options import DURATION, format_option
from knockon.core.errors import InputError, KnockonError

_ANSWER_WAIT_S = 120  # a recall waits for agents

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
    _print([_call(server, "POST", "requests", body)], output_format)


@command.command("list")
@click.option("--all", "everything", is_flag=True, help="Also those that have ended.")
@server_option
@format_option
def list_(everything: bool, server: str, output_format: str) -> None:
    """List requests, with the hosts that have taken each."""
    state, requests, offset = "all" if everything else "active", [], 0
    while offset is not None:
        page = _call(server, "GET", f"requests?state={state}&limit=1000&offset={offset}")
        requests += page["items"]
        offset = page["next_offset"]
    _print(requests, output_format)


@command.command()
@click.argument("request_id", metavar="ID")
@server_option
def cancel(request_id: str, server: str) -> None:
    """Cancel a request."""
    _call(server, "DELETE", f"requests/{quote(request_id, safe='')}")


@command.command()
@server_option
def recall(server: str) -> None:
    """Have agents send the rare events that they hold, and wait until these are stored."""
    if hosts := _call(server, "POST", "recall")["still_holding"]:
        raise KnockonError(f"{len(hosts)} hosts, such as {hosts[0]!r}, will send theirs when they are back")


def _call(server: str, method: str, path: str, body: object = None) -> Any:
    import urllib.error
    import urllib.request
    from http.client import HTTPException

    if not (token := os.environ.get("KNOCKON_TOKEN", "").strip()):
        raise InputError("set KNOCKON_TOKEN to an API token")
    if not server.startswith(("http://", "https://")):
        raise InputError(f"{server!r} is not a super node's address: write https://HOST:PORT")
    data = None if body is None else json.dumps(body).encode()
    try:
        request = urllib.request.Request(f"{server.rstrip('/')}/api/v1/{path}", data, method=method)
        request.add_unredirected_header("Authorization", f"Bearer {token}")
        request.add_header("Content-Type", "application/json")
        with urllib.request.urlopen(request, timeout=_ANSWER_WAIT_S) as response:
            return json.loads(response.read() or "null")
    except urllib.error.HTTPError as error:
        is_ours = error.headers.get_content_type() == "application/problem+json"
        detail = json.load(error)["detail"] if is_ours else f"{server} answered {error}"
        detail = detail.removeprefix("the body: ").partition(" - at `")[0]  # The user wrote no JSON.
        raise (InputError if error.code in (400, 404) else KnockonError)(detail) from error
    except (OSError, ValueError, HTTPException) as error:
        raise KnockonError(f"no super node answers at {server}: {getattr(error, 'reason', error)}") from error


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

    names = (
        "id",
        "state",
        "hosts",
        "attributes",
        "thresholds",
        "interval_s",
        "until",
        "taken_by",
        "waiting_for",
    )
    columns = {name: pa.array([cell(request, name) for request in requests], pa.string()) for name in names}
    print_rows(pa.table(columns), output_format)


def _describe(threshold: dict[str, Any]) -> str:
    level = f"> {threshold['above']:g}" if "above" in threshold else f"< {threshold['below']:g}"
    return f"{threshold.get('attribute', '*')} {level} ({threshold['severity']})"
