import os
from functools import partial
from pathlib import Path

import click

from knockon.cli._options import broker_options, config_option, state_option


@click.command()
@click.option("--store", metavar="PATH", help="A folder, or s3://BUCKET/PREFIX. It is made if need be.")
@click.option(
    "--listen", metavar="HOST:PORT", help="For the dashboard and API.", show_default="127.0.0.1:8470"
)
@broker_options
@state_option("server", "For users, rules and open alerts.")
@click.option(
    "--database",
    metavar="URL",
    envvar="KNOCKON_DATABASE",
    help="postgresql://USER@HOST/NAME. Servers that share it are one active and its standbys.",
    show_default="SQLite in --state",
)
@config_option
def command(config: Path | None, **options: str | int | None) -> None:
    """Run the super node: live scoring, alerts, the API and the dashboard.

    It embeds an admin node and a broker. KNOCKON_TOKEN, if set, is an administrator's API token.
    SIGHUP reloads the notification settings.
    """
    from knockon.server.runtime import prepare_process

    prepare_process()
    from knockon.cli._daemon import settings_from
    from knockon.core.daemon import run_until_signalled
    from knockon.server.run import serve
    from knockon.server.settings import ServerSettings

    read_settings = partial(settings_from, ServerSettings, config, options)
    run_until_signalled(partial(serve, read_settings, os.environ.get("KNOCKON_TOKEN")))
