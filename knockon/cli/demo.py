import logging
from pathlib import Path

import click

from knockon.cli._options import FILE


@click.command()
@click.option("--stay", is_flag=True, help="Keep the fleet and the dashboard up until Ctrl-C.")
@click.option(
    "--html", type=FILE, default="knockon-demo.html", help="Where to write the report of the mined rules."
)
def command(stay: bool, html: Path) -> None:
    """Run the whole loop on this machine: group, detect, store, mine, warn.

    It listens on free loopback ports, and leaves only the report behind.
    """
    from knockon.core.daemon import race, run_until_signalled
    from knockon.server.demo import run_demo

    logging.getLogger("knockon").setLevel(logging.WARNING)
    run_until_signalled(lambda stop: race(run_demo(html, stay, click.echo), stop.wait()))
