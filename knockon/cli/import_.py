from typing import TYPE_CHECKING

import click

from knockon.cli._progress import show_progress
from knockon.cli._source import source_options
from knockon.sources.options import ReadOptions

if TYPE_CHECKING:
    from knockon.reading import Kind


@click.command("import")
@click.argument("source")
@click.option(
    "--store", required=True, metavar="PATH", help="A folder or s3://BUCKET/PREFIX; made if need be."
)
@click.option("--site", default="", help="The site that the hosts belong to.")
@click.option(
    "--as",
    "kind",
    type=click.Choice(["events", "samples"], case_sensitive=False),
    help="What SOURCE holds; by default, events if a column names them.",
)
@source_options
def command(source: str, store: str, site: str, kind: "Kind | None", read_options: ReadOptions) -> None:
    """Add events or samples to a store.

    SOURCE is a CSV, JSON, Parquet or Excel file, a log, another store, or a Prometheus URL. Samples have
    a time, a host and a column for each attribute. Importing the same rows again adds nothing.
    """
    from knockon.reading.importing import import_source

    with show_progress() as progress:
        imported = import_source(source, store, read_options, site, kind, progress)
    click.echo(imported)
