from pathlib import Path

import click


@click.command()
@click.option(
    "--broker",
    metavar="URL",
    help="mqtt://HOST:PORT, or mqtts:// for TLS.",
    show_default="mqtt://127.0.0.1:1883",
)
@click.option("--host", metavar="NAME", help="This host's name in the fleet.", show_default="its hostname")
@click.option(
    "--state", metavar="DIR", help="Where the spool is kept.", show_default="~/.local/state/knockon/agent"
)
@click.option(
    "--config", type=click.Path(dir_okay=False, path_type=Path), help="Settings in TOML; options win over it."
)
def command(config: Path | None, **options: str | None) -> None:
    """Watch this host, and send its events and samples to an admin node."""
    from knockon.agent.footprint import import_mqtt_without_http

    import_mqtt_without_http()

    from knockon.agent.node import Agent
    from knockon.agent.settings import AgentSettings
    from knockon.cli._daemon import settings_from
    from knockon.core.daemon import run_until_signalled

    run_until_signalled(Agent(settings_from(AgentSettings, config, options)).run)
