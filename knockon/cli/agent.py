from pathlib import Path

import click

from knockon.cli._options import config_option, state_option


@click.command()
@click.option(
    "--broker",
    metavar="URL",
    help="mqtt://HOST:PORT, or mqtts:// for TLS.",
    show_default="mqtt://127.0.0.1:1883",
)
@click.option("--host", metavar="NAME", help="This host's name in the fleet.", show_default="its hostname")
@state_option("agent", "Where the spool is kept.")
@config_option
def command(config: Path | None, **options: str | None) -> None:
    """Watch this host, and send its events and samples to an admin node."""
    from knockon.agent.footprint import import_mqtt_without_http

    import_mqtt_without_http()

    from knockon.agent.node import Agent
    from knockon.agent.settings import AgentSettings
    from knockon.cli._daemon import settings_from
    from knockon.core.daemon import run_until_signalled

    run_until_signalled(Agent(settings_from(AgentSettings, config, options)).run)
