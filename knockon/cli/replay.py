"""knockon replay"""

import gc

import click

from knockon.cli._source import source_options
from knockon.sources.options import ReadOptions


@click.command()
@click.argument("source")
@click.option(
    "--rules", "rules_file", required=True, metavar="FILE", help="From `knockon mine --format json`."
)
@source_options
def command(source: str, rules_file: str, read_options: ReadOptions) -> None:
    """Show what live scoring would have said about past events.

    Prints warnings, incidents and absences as JSON lines, then a summary on standard error.
    """
    from knockon.core.rules import read_rules
    from knockon.scoring.replay import Summary, json_lines, replay
    from knockon.sources.shapes import iter_events
    from knockon.store import read_events

    rules, summary = read_rules(rules_file), Summary()
    gc.disable()  # The scorer leaves no cycles behind, and looking for them is a fifth of the work.
    for alerts in replay(iter_events(read_events(source, read_options)), rules, summary):
        click.echo(json_lines(alerts), nl=False)
    click.echo(summary, err=True)
