import logging
import signal
import sys
from functools import partial
from pathlib import Path
from typing import Any

import click

from knockon.cli._options import DURATION, FILE, cluster_option, format_option
from knockon.cli._progress import show_progress
from knockon.cli._source import source_options
from knockon.core.errors import InputError, KnockonError
from knockon.sources.options import ReadOptions

log = logging.getLogger(__name__)


@click.command()
@click.argument("source")
@click.option("--window", type=DURATION, default="10m", help="How long after its cause an effect may start.")
@click.option(
    "--by",
    type=click.Choice(["all", "host-event", "event"], case_sensitive=False),
    default="all",
    help="Search every level, or only rules between particular hosts' events, or between kinds on a host.",
)
@click.option("--topology", metavar="FILE", help="A CSV of neighbouring hosts, on which a rule may land.")
@click.option("--top", type=int, metavar="K", help="Only the K strongest rules.")
@click.option(
    "--effect", metavar="GLOB", help="Only rules whose effect's event, host, or 'host event' matches."
)
@click.option("--min-count", default=5, help="The fewest times that a rule must have been seen.")
@click.option("--html", type=FILE, help="Also write a report to this file.")
@click.option(
    "--summaries",
    type=click.Path(file_okay=False),
    help="Keep each day's summary here, so that the next run reads only new or changed days.",
)
@click.option(
    "--server", metavar="URL", help="Recall the rare events that agents hold through this super node."
)
@cluster_option
@source_options
@format_option
def command(
    source: str,
    html: Path | None,
    server: str | None,
    read_options: ReadOptions,
    output_format: str,
    **options: Any,
) -> None:
    """Find which events follow which, and which come by the clock or in storms.

    SOURCE is a store, a Prometheus URL, or a CSV, TSV, JSON, JSON Lines or Parquet file of events.
    """
    from knockon.cli._output import print_rows
    from knockon.miner.rules import mine
    from knockon.render.rule_text import rule_table, sentences
    from knockon.render.tables import terminal_safe

    if html and not html.parent.is_dir():
        raise InputError(f"--html: there is no folder {html.parent}")
    if html and html.exists() and Path(source).exists() and html.samefile(source):
        raise InputError(f"--html: the report would overwrite {source}")
    # Leave by way of the clean-up: a large run has summaries in the temporary folder.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    with show_progress() as progress:
        recall = partial(_recall, server) if server else None
        found = mine(source, recall=recall, progress=progress, **options, **vars(read_options))
    if output_format == "json":
        click.echo(found.to_json())
    elif output_format == "csv":
        print_rows(rule_table(found), output_format)
    else:
        for line in sentences(found):
            click.echo(terminal_safe(line))
    for note in found.notes:
        click.echo(terminal_safe(note), err=True)
    if html:
        from knockon.render.report import write_report

        write_report(found, html, Path(source).name)


def _recall(server: str) -> None:
    from knockon.cli.request import recall

    try:
        click.get_current_context().invoke(recall, server=server)
    except InputError:
        raise
    except KnockonError as error:
        log.warning("Mining without some held events: %s", error)
