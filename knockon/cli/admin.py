from functools import partial
from pathlib import Path

import click

from knockon.cli._options import broker_options, config_option, state_option


@click.command()
@click.option("--store", metavar="PATH", help="A folder, or s3://BUCKET/PREFIX.")
@broker_options
@click.option(
    "--server",
    metavar="URL",
    multiple=True,
    callback=lambda context, option, urls: urls or None,
    help="The super node; repeat it for standbys. Its token is read from KNOCKON_TOKEN.",
)
@click.option("--name", help="This site's name.", show_default="the hostname")
@click.option("--listen", metavar="HOST:PORT", help="Serve /healthz and /metrics here.")
@state_option("admin", "Where the journal is kept.")
@config_option
def command(config: Path | None, **options: object) -> None:
    """Run an admin node: acknowledge a site's agents, and upload what they send."""
    from knockon.server.runtime import prepare_process

    prepare_process()
    from knockon.aggregator.daemon import run_admin
    from knockon.aggregator.settings import AdminSettings
    from knockon.cli._daemon import settings_from
    from knockon.core.daemon import run_until_signalled

    run_until_signalled(partial(run_admin, settings_from(AdminSettings, config, options)))
