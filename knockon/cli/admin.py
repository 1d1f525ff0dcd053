from functools import partial
from pathlib import Path

import click


@click.command()
@click.option("--store", metavar="PATH", help="A folder, or s3://BUCKET/PREFIX.")
@click.option("--broker", metavar="URL", help="mqtt://HOST:PORT or mqtts://.", show_default="an embedded one")
@click.option("--mqtt-port", type=int, help="The embedded broker's port, on loopback.", show_default="1883")
@click.option(
    "--server",
    metavar="URL",
    multiple=True,
    callback=lambda context, option, urls: urls or None,
    help="The super node; repeat it for standbys. Its token is read from KNOCKON_TOKEN.",
)
@click.option("--name", help="This site's name.", show_default="the hostname")
@click.option("--listen", metavar="HOST:PORT", help="Serve /healthz and /metrics here.")
@click.option(
    "--state", metavar="DIR", help="Where the journal is kept.", show_default="~/.local/state/knockon/admin"
)
@click.option(
    "--config", type=click.Path(dir_okay=False, path_type=Path), help="Settings in TOML; options win over it."
)
def command(config: Path | None, **options: object) -> None:
    """Run an admin node: acknowledge a site's agents, and upload what they send."""
    from knockon.aggregator.daemon import run_admin
    from knockon.aggregator.settings import AdminSettings
    from knockon.cli._daemon import settings_from
    from knockon.core.daemon import run_until_signalled

    run_until_signalled(partial(run_admin, settings_from(AdminSettings, config, options)))
